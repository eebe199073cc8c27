package job

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// Changes that come together share one write of the status. In a large cluster, whose status is slow to write, more do.
const statusGap = 20 * time.Millisecond

// keepPublishing writes the status until quit closes. It also looks for a request to stop, and for a successor.
func (l *leader) keepPublishing(quit <-chan struct{}, fenced chan<- struct{}, askToStop func()) {
	ticker := time.NewTicker(statusEvery)
	defer ticker.Stop()
	for started := time.Now(); l.publish(func(*Status) {}); started = time.Now() {
		if l.parent == nil && takeStopRequest(l.config.Out) {
			askToStop()
		}
		select {
		case <-time.After(min(max(statusGap, 10*time.Since(started)), statusEvery)):
		case <-quit:
			return
		}
		select {
		case <-ticker.C:
		case <-l.changed:
		case <-quit:
			return
		}
	}
	close(fenced)
}

// record gives the job its last state, and returns how the process ends.
func (l *leader) record(err error) error {
	if !l.publish(func(s *Status) { s.end(err) }) {
		return errFenced
	}
	return err
}

// publish writes the status, unless a newer coordinator has claimed the folder.
func (l *leader) publish(amend func(*Status)) (owned bool) {
	// A folder that cannot be read is no sign of a successor.
	if superseded, _ := l.folder.Superseded(context.Background()); superseded {
		return false
	}
	s, mark := l.snapshot()
	amend(&s)
	s = s.stamped()
	err := s.write(l.config.Out)
	if err != nil && !l.statusFailing {
		l.log.Warn("the status cannot be written", zap.Error(err))
	}
	l.statusFailing = err != nil
	if l.parent != nil {
		l.parent.tell(report{Joined: true, Status: &s, Mark: mark})
	}
	return true
}
