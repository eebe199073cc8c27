package job

import (
	"context"
	"errors"
	"math"
	"net"
	"os"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/pb"
)

// Folder returns the job's folder, as an absolute path or a URL. It needs the
// context that the program was given, and returns "" with any other.
func Folder(ctx context.Context) string {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		return l.config.Out
	}
	return ""
}

// Report lets a program edit the Progress, Metrics, ConfigError and Trials of its
// status. Metrics is never nil, and edits to other fields are dropped. It needs the
// context that the program was given, and does nothing with any other.
func Report(ctx context.Context, edit func(*Status)) {
	if l, ok := ctx.Value(leaderKey{}).(*leader); ok {
		l.edit(func(s *Status) {
			edited := *s
			if edited.Metrics == nil {
				edited.Metrics = map[string]float64{}
			}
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

func (l *leader) self(listening net.Addr) Node {
	addr := l.network.Advertised(listening.(*net.TCPAddr), nil)
	return Node{Role: fault.Coordinator, PID: os.Getpid(), Addr: addr, HTTP: node.Beside(addr, l.httpAddr)}
}

func (n Node) using(usage *pb.Usage) Node {
	if n.Cores, n.Memory = int(usage.GetCores()), usage.GetMemoryBytes(); usage.GetLoad() > 0 {
		n.Load = math.Round(min(float64(usage.Load), 1e6)*100) / 100
	}
	return n
}

func (l *leader) edit(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

func (l *leader) snapshot() (s Status, mark uint64) {
	early := false
	l.edit(func(current *Status) { s, early = current.stamped(), l.hub == nil })
	if early {
		return s, 0
	}
	view := l.hub.View()
	s.Waiting, s.Checkpoint, s.CheckpointError, s.Fallbacks = view.Waiting, view.Checkpoint, view.CheckpointError, view.Fallbacks
	if view.Partitions > 0 {
		s.Partitions = &Partitions{Total: view.Partitions, Replicas: l.config.Cluster.Replicas, SingleCopy: view.Single, Moving: view.Moving}
	}
	spent := view.Spent
	s.Time = TimeSpent{spent.Reading.Seconds(), spent.Pulling.Seconds(), spent.Computing.Seconds(), spent.Pushing.Seconds()}
	own, _ := l.meter.Usage()
	s.Nodes[0] = s.Nodes[0].using(own)
	s.Nodes = slices.Grow(s.Nodes, len(view.Nodes))
	for _, n := range view.Nodes {
		s.Nodes = append(s.Nodes, Node{Role: n.Role, PID: n.PID, Addr: n.Addr, Labels: n.Labels, HTTP: n.HTTP, Traffic: n.Traffic, Partitions: n.Partitions}.using(n.Usage))
	}
	return s, view.Mark
}
