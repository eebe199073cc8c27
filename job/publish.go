package job

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
)

const (
	loopback = "127.0.0.1:0"
	// Changes that come together share one write of the status. In a large cluster, whose status is slow to write, more do.
	statusGap = 20 * time.Millisecond
)

// Report lets a program edit the Progress, Metrics, ConfigError and Trials of its
// status. It needs the context that the program was given, and does nothing with any other.
func Report(ctx context.Context, edit func(*Status)) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.edit(func(s *Status) {
			edited := *s
			edit(&edited)
			s.Progress, s.Metrics, s.ConfigError, s.Trials = edited.Progress, edited.Metrics, edited.ConfigError, edited.Trials
		})
	}
}

// Reconfigure applies the live keys of config to the running job, all together
// or not at all. It ignores the others. It needs the context that the program was given.
func Reconfigure(ctx context.Context, config Config) error {
	l, ok := ctx.Value(leaderKey{}).(*leader)
	if !ok {
		return errors.New("job.Reconfigure needs the context that the program was given")
	}
	next := l.config
	next.Cluster.LogLevel, next.Checkpoint.Every, next.Scheduling = config.Cluster.LogLevel, config.Checkpoint.Every, config.Scheduling
	if err := next.Validate(); err != nil {
		return err
	}
	l.hub.Reconfigure(next.live())
	return l.level.UnmarshalText([]byte(next.Cluster.LogLevel))
}

func self(addr net.Addr) Node {
	return Node{Role: fault.Coordinator, PID: os.Getpid(), Addr: addr.String()}
}

func (l *leader) edit(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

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

func (l *leader) snapshot() (s Status, mark uint64) {
	l.edit(func(current *Status) { s = current.stamped() })
	if l.hub == nil {
		return s, 0
	}
	view := l.hub.View()
	s.Waiting, s.Checkpoint, s.CheckpointError, s.Fallbacks = view.Waiting, view.Checkpoint, view.CheckpointError, view.Fallbacks
	if view.Partitions > 0 {
		s.Partitions = &Partitions{Total: view.Partitions, Replicas: l.config.Cluster.Replicas, SingleCopy: view.Single, Moving: view.Moving}
	}
	s.Nodes = slices.Grow(s.Nodes, len(view.Nodes))
	for _, n := range view.Nodes {
		s.Nodes = append(s.Nodes, Node{Role: n.Role, PID: n.PID, Addr: n.Addr, Labels: n.Labels, Traffic: n.Traffic, Partitions: n.Partitions})
	}
	return s, view.Mark
}
