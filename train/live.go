package train

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
)

// Live is the model of a job's folder, which moves to each new version as the job publishes it. It needs no cluster, and is safe for
// concurrent use.
type Live struct {
	// current is nil until there is a model, and after Close. Requests take no lock that the watcher holds.
	current atomic.Pointer[liveVersion]
	state   atomic.Pointer[LiveState]
	// pool runs the modules of all versions. It starts no process for any other model.
	pool *interpreters

	// life ends with Close.
	life    context.Context
	stop    context.CancelFunc
	closed  atomic.Bool
	running sync.WaitGroup
}

// WatchOptions say which versions a [Live] uses.
type WatchOptions struct {
	// Version pins one, unless it is 0.
	Version int64
	// Log gets a line for each version that is passed over. It may be nil.
	Log *zap.Logger
}

// ErrNoVersion is what a [Live] returns until its folder has a model.
var ErrNoVersion = errors.New("the job has published no version yet")

// Watch opens the model of a finished job, or the latest good version of one that follows a stream, and then watches for later ones.
// Only the opening is bounded by ctx.
//
// A server may start before its job, so it is no error if the folder has no model yet, does not exist or cannot be reached.
// [LiveState.Problem] then says so. A finished model that cannot be used is an error, and so is a pinned version.
func Watch(ctx context.Context, dir string, options WatchOptions) (*Live, error) {
	if err := storage.Check(dir); err != nil {
		return nil, setting.Invalid("the model's folder: %v", err)
	}
	if options.Version < 0 {
		return nil, setting.Invalid("--version: versions count from 1, so there is no version %d", options.Version)
	}
	log := cmp.Or(options.Log, zap.NewNop())
	l := &Live{pool: newLiveInterpreters(log)}
	l.life, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.state.Store(&LiveState{})
	w := newWatcher(l, dir, log)
	if err := w.start(ctx, options.Version); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.running.Go(func() { l.replaceInterpreters(l.life, log) })
	if options.Version == 0 {
		l.running.Go(func() { w.run(l.life) })
	}
	return l, nil
}

// Close ends the watch, and frees the weights once no request uses them.
func (l *Live) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	l.stop()
	l.running.Wait()
	if v := l.current.Swap(nil); v != nil {
		v.release()
	}
	l.pool.close()
	return nil
}

// acquire returns the current version, which the caller must release.
func (l *Live) acquire() (*liveVersion, error) {
	for {
		v := l.current.Load()
		switch {
		case v == nil && l.closed.Load():
			return nil, fault.New(codes.Unavailable, "the model is closed")
		case v == nil:
			return nil, ErrNoVersion
		case v.users.join():
			return v, nil
		}
		// The version was replaced and freed since it was loaded.
	}
}

// LiveState says what a [Live] serves.
type LiveState struct {
	// Version is 0 until there is a model. That of a finished job is 1, and otherwise it is the number that the job gave.
	// It never stays or falls when the model changes: if the folder is trained anew, the numbers go on from the last one served.
	Version int64
	// At is when the version was cut, and Examples is how many it has learned from at least. A finished job has neither.
	At       time.Time
	Examples int64
	// Problem says why a later version is not in use, or why the folder cannot be read.
	Problem string
	// Loaded and Refused count the versions that were moved to, and those that were passed over.
	Loaded, Refused int64
	// Inputs and Outputs have only names and kinds. Inputs are the columns that the model reads, and one of lists has Ends that are empty
	// but not nil. A model of libsvm or libffm data reads the column "features", whose cells are entries such as "3:1 12:0.5".
	Inputs, Outputs []Column
	// Ranks says that the model can give top items.
	Ranks bool
}

// State is quick enough for each request. Its slices must not be changed.
func (l *Live) State() LiveState { return *l.state.Load() }
