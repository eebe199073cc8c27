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
	"github.com/muster/muster/internal/storage/jobdir"
)

// These are how long the last status waits for a store that is out, after a stop and after any other end.
const lastStatusWaitIfStopped, lastStatusWait = 5 * time.Second, 30 * time.Second

// keepPublishing writes the status file until ctx ends, and then returns nil.
// It returns an error as soon as the folder is no longer this coordinator's.
func (l *leader) keepPublishing(ctx context.Context, askToStop func()) error {
	m := mediumOf(l.config.Out)
	ticker := time.NewTicker(m.statusEvery)
	defer ticker.Stop()
	for {
		started := time.Now()
		if err := l.publishOnce(ctx, askToStop); err != nil {
			return err
		}
		// Changes that come together share one write. The status of a large cluster is slow to write, so there the pause is longer.
		pause := min(max(m.statusGap, 10*time.Since(started)), m.statusEvery)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		select {
		case <-ticker.C:
		case <-l.changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// publishOnce writes the status. With no supervisor to do so, it also looks for a request to stop.
func (l *leader) publishOnce(ctx context.Context, askToStop func()) (displaced error) {
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	l.reportDue.Ring()
	status := l.report().Status
	if displaced := l.publish(ctx, func() error { return status.writeWithin(ctx, l.owned) }); displaced != nil {
		return displaced
	}
	if l.parent == nil {
		if _, asked := takeRequest(ctx, l.owned, jobdir.StopFile); asked {
			askToStop()
		}
	}
	return nil
}

func (l *leader) report() report {
	s, mark := l.snapshot()
	if s.Time != (TimeSpent{}) {
		l.acted()
	}
	caughtUp := l.programWaits() || mark != 0 && l.cluster.CaughtUp()
	return report{Joined: true, Status: &s, Mark: mark, Stage: l.reached(), Proof: l.owned.Proof(), CaughtUp: caughtUp}
}

// programWaits reports whether the program has said for a second that it waits. One that crashes as soon as it looks does not count.
func (l *leader) programWaits() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.waitingSince.IsZero() && time.Since(l.waitingSince) >= time.Second
}

// keepReporting sends reports to the supervisor, if there is one, until stop is called. It has a goroutine of its own because
// a write of the status can wait out an outage of S3, and the supervisor kills a coordinator that stays silent.
// On a disk each report waits for its turn to write, so a coordinator that is stuck there is replaced.
func (l *leader) keepReporting() (stop func()) {
	if l.parent == nil {
		return func() {}
	}
	quit := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for {
			var overdue <-chan time.Time
			if mediumOf(l.config.Out).stalls {
				overdue = time.After(reportEvery)
			}
			select {
			case <-l.reportDue:
			case <-overdue:
			case <-quit:
				return
			}
			l.parent.send(l.report())
		}
	})
	return func() {
		close(quit)
		reporting.Wait()
	}
}

// record writes the job's last status, or puts back the earlier run's. It returns the error with which the process ends.
func (l *leader) record(err error) error {
	patience := lastStatusWait
	if _, wasStopped := errors.AsType[stopped](err); wasStopped {
		patience = lastStatusWaitIfStopped
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r := l.report()
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Origin.Role == pb.RoleWorker && !l.checking.Load() {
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
	stopReporting := l.keepReporting()
	displaced := l.publish(ctx, write)
	stopReporting()
	if displaced != nil {
		return displaced
	}
	if l.parent != nil {
		// The supervisor must hear that the job has ended before the other nodes exit, or it would replace them.
		l.parent.sendLast(r, err)
	}
	return err
}

// publish calls write if the folder is still this coordinator's, and otherwise returns why it is not. It only logs any other error.
func (l *leader) publish(ctx context.Context, write func() error) (displaced error) {
	superseded, err := l.folder.Superseded(ctx)
	// A claim that cannot be read is no sign of a successor. In an outage, though, the write would only wait in vain too.
	if !superseded && (err == nil || !mediumOf(l.config.Out).stalls) {
		err = write()
	} else if lost := l.owned.Verify(ctx); isFolderLost(lost) {
		// A newer claim in such a folder is another job's.
		return lost
	}
	if superseded {
		return errFenced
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
