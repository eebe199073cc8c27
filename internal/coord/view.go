package coord

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

const noWorkers = "waiting for a worker: there is none that can reach the servers"

// View is what the status shows of the coordinator.
type View struct {
	Nodes []Node
	// Waiting says what the job cannot go on without.
	Waiting                     string
	Checkpoint, CheckpointError string
	Fallbacks                   int64
	Spent                       Spent
	// Single counts the partitions that have one copy, and Moving says that the map is not final.
	Partitions, Single int
	Moving             bool
	// MoveError says that the moves have stopped for lack of memory.
	MoveError string
	// Mark is 0 until the servers hold the job. It differs from an earlier generation's only if some progress has lasted.
	Mark uint64
}

// Spent is the time of all workers' closures in this generation.
type Spent struct{ Reading, Pulling, Computing, Pushing time.Duration }

// add counts what a worker has done between two reports.
func (s *Spent) add(was, is *pb.Usage) {
	s.Reading += time.Duration(max(is.ReadingNanos-was.GetReadingNanos(), 0))
	s.Pulling += time.Duration(max(is.PullingNanos-was.GetPullingNanos(), 0))
	s.Computing += time.Duration(max(is.ComputingNanos-was.GetComputingNanos(), 0))
	s.Pushing += time.Duration(max(is.PushingNanos-was.GetPushingNanos(), 0))
}

// Node is a live worker or server.
type Node struct {
	fault.Node
	PID    int
	Labels map[string]string
	HTTP   string
	Usage  *pb.Usage
	// Traffic is the bytes that a server has had pulled and pushed.
	Traffic uint64
	// Partitions is how many copies it holds.
	Partitions int
}

// View returns the coordinator's present state.
func (c *Coordinator) View() View {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := View{
		Checkpoint: c.checkpoint, CheckpointError: c.checkpointError, Fallbacks: c.fallbacks.count,
		Spent: c.spent, Mark: c.mark, Moving: !c.balanced, MoveError: c.moveError,
	}
	traffic := map[fault.Node]uint64{}
	for _, server := range c.cluster.Health() {
		traffic[server.Node] = server.Traffic
	}
	held := map[*server]int{}
	for _, partition := range c.placed.GetPartitions() {
		for _, place := range partition.Copies {
			held[c.servers[place]]++
		}
		v.Partitions++
		if len(partition.Copies) == 1 {
			v.Single++
		}
	}
	for _, session := range slices.Sorted(maps.Keys(c.members)) {
		m := c.members[session]
		v.Moving = v.Moving || m.server != nil && m.server.Waiting
		v.Nodes = append(v.Nodes, Node{m.node, int(m.hello.Pid), m.hello.Labels, m.hello.Http, m.usage, traffic[m.node], held[m.server]})
	}
	if len(c.servers) == 0 {
		v.Waiting = fmt.Sprintf("waiting for servers: %d of %d have joined", len(c.candidates()), c.config.Servers)
	} else if c.sched.Slots() == 0 && c.sched.Waiting() {
		v.Waiting = noWorkers
	} else {
		v.Waiting = c.feedsWaiting()
	}
	return v
}

// Capacity returns how many workers take closures, and how many long ones they run at once.
func (c *Coordinator) Capacity() (workers, slots int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.worker != nil {
			workers++
		}
	}
	return workers, c.sched.Slots()
}
