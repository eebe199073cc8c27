package dashboard

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/observe/tensorboard"
)

// storeTimeout bounds a load or a write.
const storeTimeout = 30 * time.Second

// writer is the state of the goroutine that reads and writes a recorder's files.
type writer struct {
	*Recorder
	events *tensorboard.Writer
	// outdated lists earlier generations' files, which are deleted once this generation has written its own.
	outdated        []string
	failing, warned bool
}

func (r *Recorder) writeLoop(ctx context.Context) {
	defer close(r.done)
	w := writer{Recorder: r, events: tensorboard.NewWriter(r.config.Store, r.config.Generation)}
	w.load(ctx)
	// Writes are at least a tenth of the usual interval apart, however many urgent events come.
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
		if !w.loaded {
			w.load(ctx)
		}
		if w.loaded {
			w.write(ctx)
		}
	}
}

// load reads the earlier generations' history. If the store fails it leaves the recorder unloaded, because a history
// that began anew would hide the stored one for good.
func (w *writer) load(ctx context.Context) {
	var h History
	var err error
	if w.config.Generation > 1 {
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		h, w.outdated, err = loadBefore(bounded, w.config.Store, w.config.Generation)
	}
	if _, final := errors.AsType[unusable](err); final {
		w.config.Log.Warn("the dashboard's history cannot be read, so it begins anew", zap.Error(err))
	} else if err != nil {
		if !w.failing && ctx.Err() == nil {
			w.config.Log.Warn("the dashboard's history cannot be read yet; the job goes on", zap.Error(err))
		}
		w.failing = true
		return
	}
	w.adopt(h)
}

func (w *writer) write(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// A failure to read the store does not mean that a newer coordinator has taken over.
	if superseded, _ := w.config.Superseded(bounded); superseded {
		return
	}
	w.mu.Lock()
	scalars, dropped := w.unwritten, w.dropped
	w.unwritten = nil
	w.mu.Unlock()

	var eventsErr error
	var writing sync.WaitGroup
	writing.Go(func() { scalars, eventsErr = w.events.Write(bounded, scalars) })
	err := save(bounded, w.config.Store, w.config.Generation, w.History(), w.outdated)
	if err == nil {
		w.outdated = nil
	}
	writing.Wait()
	if err = errors.Join(err, eventsErr); err != nil && !w.failing && ctx.Err() == nil {
		w.config.Log.Warn("the dashboard's history or the event files cannot be written; the job goes on", zap.Error(err))
	}
	w.failing = err != nil
	if dropped && !w.warned {
		w.warned = true
		w.config.Log.Warn("some scalars were dropped: they have too many names, or come faster than they can be written",
			zap.Int("most_names", maxSeries), zap.Int("most_waiting", maxWaiting))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	scalars = append(scalars, w.unwritten...)
	w.unwritten = scalars[:min(len(scalars), maxWaiting)]
}

// Close writes what is left, and gives up after the timeout. With a timeout of zero it writes nothing more.
func (r *Recorder) Close(timeout time.Duration) {
	defer r.abort()
	if timeout == 0 {
		r.abort()
	}
	close(r.closing)
	select {
	case <-r.done:
	case <-time.After(timeout):
	}
}
