package launch

import (
	"cmp"
	"math"
	"net"
	"os"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/node"
)

func (l *leader) self(listening net.Addr) Node {
	addr := l.network.Advertised(listening.(*net.TCPAddr), nil)
	return Node{Role: pb.RoleCoordinator, PID: os.Getpid(), Addr: addr, HTTP: node.Beside(addr, l.httpAddr)}
}

func (n Node) using(usage *pb.Usage) Node {
	n.Cores, n.Memory = int(usage.GetCores()), usage.GetMemoryBytes()
	if usage.GetLoad() > 0 {
		n.Load = math.Round(min(float64(usage.Load), 1e6)*100) / 100
	}
	return n
}

func (l *leader) edit(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

// snapshot returns the status as it is now, and the mark by which a supervisor sees lasting progress.
func (l *leader) snapshot() (s Status, mark uint64) {
	early := false
	l.edit(func(current *Status) { s, early = current.stamped(), l.cluster == nil })
	if early {
		return s, 0
	}
	view := l.cluster.View()
	s.Waiting = cmp.Or(view.Waiting, s.Waiting)
	s.Checkpoint, s.CheckpointError, s.Fallbacks = view.Checkpoint, view.CheckpointError, view.Fallbacks
	if view.Partitions > 0 {
		s.Partitions = &Partitions{
			Total: view.Partitions, Replicas: l.config.Cluster.Replicas, SingleCopy: view.Single,
			Moving: view.Moving, MoveError: view.MoveError,
		}
	}
	spent := view.Spent
	s.Time = TimeSpent{spent.Reading.Seconds(), spent.Pulling.Seconds(), spent.Computing.Seconds(), spent.Pushing.Seconds()}
	own, _ := l.meter.Usage()
	s.Nodes[0] = s.Nodes[0].using(own)
	s.Nodes = slices.Grow(s.Nodes, len(view.Nodes))
	for _, n := range view.Nodes {
		shown := Node{Role: n.Role, PID: n.PID, Addr: n.Addr, Labels: n.Labels, HTTP: n.HTTP, Traffic: n.Traffic, Partitions: n.Partitions}
		s.Nodes = append(s.Nodes, shown.using(n.Usage))
	}
	return s, view.Mark
}
