package dashboard

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/observe/tensorboard"
)

// storePatience bounds a load or a write.
const storePatience = 30 * time.Second

// keeper is the state of the goroutine that reads and writes a recorder's files.
type keeper struct {
	*Recorder
	events *tensorboard.Writer
	// outdated are earlier generations' files, which go once this one has its own.
	outdated        []string
	failing, warned bool
}

func (r *Recorder) keep(ctx context.Context) {
	defer close(r.done)
	k := keeper{Recorder: r, events: tensorboard.NewWriter(r.config.Store, r.config.Generation)}
	k.load(ctx)
	// However many urgent events come, writes are a tenth of the usual time apart.
	for rest, last := time.Duration(0), false; !last; rest = r.config.Every / 10 {
		select {
		case <-time.After(rest):
		case <-r.closing:
		}
		select {
		case <-time.After(r.config.Every - rest):
		case <-r.hurry:
		case <-r.closing:
			last = true
		}
		if ctx.Err() != nil {
			return
		}
		// Only this goroutine sets loaded.
		if !k.loaded {
			k.load(ctx)
		}
		if k.loaded {
			k.write(ctx)
		}
	}
}

// load adopts nothing while the store fails: a history that began anew would hide the stored one for good.
func (k *keeper) load(ctx context.Context) {
	var h History
	var err error
	if k.config.Generation > 1 {
		bounded, cancel := context.WithTimeout(ctx, storePatience)
		defer cancel()
		h, k.outdated, err = loadBefore(bounded, k.config.Store, k.config.Generation)
	}
	if _, final := errors.AsType[unusable](err); final {
		k.config.Log.Warn("the dashboard's history cannot be read, so it begins anew", zap.Error(err))
	} else if err != nil {
		if !k.failing && ctx.Err() == nil {
			k.config.Log.Warn("the dashboard's history cannot be read yet; the job goes on", zap.Error(err))
		}
		k.failing = true
		return
	}
	k.adopt(h)
}

func (k *keeper) write(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	// A store that cannot be read is no sign of a successor.
	if superseded, _ := k.config.Superseded(bounded); superseded {
		return
	}
	k.mu.Lock()
	scalars, dropped := k.unwritten, k.dropped
	k.unwritten = nil
	k.mu.Unlock()

	var eventsErr error
	var writing sync.WaitGroup
	writing.Go(func() { scalars, eventsErr = k.events.Write(bounded, scalars) })
	err := save(bounded, k.config.Store, k.config.Generation, k.History(), k.outdated)
	if err == nil {
		k.outdated = nil
	}
	writing.Wait()
	if err = errors.Join(err, eventsErr); err != nil && !k.failing && ctx.Err() == nil {
		k.config.Log.Warn("the dashboard's history or the event files cannot be written; the job goes on", zap.Error(err))
	}
	k.failing = err != nil
	if dropped && !k.warned {
		k.warned = true
		k.config.Log.Warn("some scalars were dropped: they have too many names, or come faster than they can be written",
			zap.Int("most_names", maxSeries), zap.Int("most_waiting", maxWaiting))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	scalars = append(scalars, k.unwritten...)
	k.unwritten = scalars[:min(len(scalars), maxWaiting)]
}

// Close writes what is left, and gives up on that after the time given. With none it writes nothing more.
func (r *Recorder) Close(patience time.Duration) {
	defer r.abort()
	if patience == 0 {
		r.abort()
	}
	close(r.closing)
	select {
	case <-r.done:
	case <-time.After(patience):
	}
}
