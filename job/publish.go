package job

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/storage"
)

const (
	// Changes that come together share one write of the status. In a large cluster, whose status is slow to write, more do.
	statusGap = 20 * time.Millisecond
	// How long the last status waits for a store that is out, after a stop and after any other end.
	lastWordIfStopped, lastWord = 5 * time.Second, 30 * time.Second
)

// keepPublishing writes the status until quit closes. It also looks for a request to stop, and for a successor.
func (l *leader) keepPublishing(quit <-chan struct{}, fenced chan<- struct{}, askToStop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	every, gap, changed := statusEvery, statusGap, l.changed
	if storage.Remote(l.config.Out) {
		every, gap, changed = remoteStatusEvery, remoteStatusEvery/2, nil
		defer l.keepTelling()()
		go func() {
			defer cancel()
			select {
			case <-quit:
			case <-ctx.Done():
			}
		}()
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		started := time.Now()
		if !l.publishOnce(ctx, askToStop) {
			close(fenced)
			return
		}
		select {
		case <-time.After(min(max(gap, 10*time.Since(started)), every)):
		case <-quit:
			return
		}
		select {
		case <-ticker.C:
		case <-changed:
		case <-quit:
			return
		}
	}
}

func (l *leader) publishOnce(ctx context.Context, askToStop func()) (owned bool) {
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	r, owned := l.publish(ctx, func(*Status) {})
	switch {
	case !owned:
	case l.parent == nil:
		if _, asked := takeRequest(ctx, l.config.Out, stopFile); asked {
			askToStop()
		}
	case !storage.Remote(l.config.Out):
		l.parent.tell(r)
	}
	return owned
}

// keepTelling reports to the supervisor apart from the writes to S3. It would take a coordinator that waits for those for frozen.
func (l *leader) keepTelling() (stop func()) {
	if l.parent == nil || !storage.Remote(l.config.Out) {
		return func() {}
	}
	quit := make(chan struct{})
	var telling sync.WaitGroup
	telling.Go(func() {
		for ticks := time.Tick(statusEvery); ; {
			s, mark := l.snapshot()
			l.parent.tell(report{Joined: true, Status: &s, Mark: mark})
			select {
			case <-ticks:
			case <-quit:
				return
			}
		}
	})
	return func() {
		close(quit)
		telling.Wait()
	}
}

// record gives the job its last state, and returns how the process ends.
func (l *leader) record(err error) error {
	patience := lastWord
	if _, wasStopped := errors.AsType[stopped](err); wasStopped {
		patience = lastWordIfStopped
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	stopTelling := l.keepTelling()
	r, owned := l.publish(ctx, func(s *Status) { s.end(err) })
	if stopTelling(); !owned {
		return errFenced
	}
	if l.parent != nil {
		l.parent.tell(r)
	}
	return err
}

// publish writes the status, unless a newer coordinator has claimed the folder.
func (l *leader) publish(ctx context.Context, amend func(*Status)) (_ report, owned bool) {
	// A folder that cannot be read is no sign of a successor.
	superseded, err := l.folder.Superseded(ctx)
	if superseded {
		return report{}, false
	}
	s, mark := l.snapshot()
	amend(&s)
	s = s.stamped()
	if err == nil || !storage.Remote(l.config.Out) {
		err = s.writeWithin(ctx, l.config.Out)
	}
	if !errors.Is(err, context.Canceled) {
		if err != nil && !l.statusFailing {
			l.log.Warn("the status cannot be written", zap.Error(err))
		}
		l.statusFailing = err != nil
	}
	return report{Joined: true, Status: &s, Mark: mark}, true
}
