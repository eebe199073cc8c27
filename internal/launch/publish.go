package launch

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

const (
	// Changes that come together share one write of the status. In a large cluster, whose status is slow to write, more do.
	statusGap = 20 * time.Millisecond
	// How long the last status waits for a store that is out, after a stop and after any other end.
	lastWordIfStopped, lastWord = 5 * time.Second, 30 * time.Second
)

// keepPublishing writes the status until quit closes. It also looks for a request to stop, and says
// on displaced why the folder is no longer this coordinator's.
func (l *leader) keepPublishing(quit <-chan struct{}, displaced chan<- error, askToStop func()) {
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
		if err := l.publishOnce(ctx, askToStop); err != nil {
			displaced <- err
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

func (l *leader) publishOnce(ctx context.Context, askToStop func()) (displaced error) {
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	r := l.report()
	if displaced := l.publish(ctx, func() error { return r.Status.writeWithin(ctx, l.owned) }); displaced != nil {
		return displaced
	}
	if l.parent == nil {
		if _, asked := takeRequest(ctx, l.owned, stopFile); asked {
			askToStop()
		}
	} else if !storage.Remote(l.config.Out) {
		l.parent.send(r)
	}
	return nil
}

func (l *leader) report() report {
	s, mark := l.snapshot()
	if s.Time != (TimeSpent{}) {
		l.reach(jobChanged)
	}
	return report{Joined: true, Status: &s, Mark: mark, Stage: l.reached(), Proof: l.owned.Proof()}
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
			l.parent.send(l.report())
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
	r := l.report()
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Origin.Role == pb.RoleWorker {
		// A closure has run, though its worker may not have reported its time yet.
		r.Stage = jobChanged
	}
	r.Status.end(err)
	*r.Status = r.Status.stamped()
	write := func() error { return l.earlier.restore(ctx, l.owned) }
	if !l.earlier.outlives(err, r.Stage) {
		l.reach(jobChanged)
		r.Stage = jobChanged
		write = func() error { return r.Status.writeWithin(ctx, l.owned) }
	}
	stopTelling := l.keepTelling()
	displaced := l.publish(ctx, write)
	stopTelling()
	if displaced != nil {
		return displaced
	}
	if l.parent != nil {
		// The supervisor must hear that the job has ended before the other nodes exit, or it would replace them.
		l.parent.sendLast(r, err)
	}
	return err
}

// publish writes the status, unless a newer coordinator has claimed the folder or it is no longer the job's. Then it says which.
func (l *leader) publish(ctx context.Context, write func() error) (displaced error) {
	// A folder that cannot be read is no sign of a successor.
	superseded, err := l.folder.Superseded(ctx)
	if superseded {
		// The claim may be another job's.
		if err := l.owned.Verify(ctx); isFolderLost(err) {
			return err
		}
		return errFenced
	}
	if err == nil || !storage.Remote(l.config.Out) {
		err = write()
	}
	if isFolderLost(err) {
		return err
	}
	if !errors.Is(err, context.Canceled) {
		if err != nil && !l.statusFailing {
			l.log.Warn("the status cannot be written", zap.Error(err))
		}
		l.statusFailing = err != nil
	}
	return nil
}
