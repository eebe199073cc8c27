package launch

import (
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/pb"
)

// killFrozen ends children that live but take no part, so that they are replaced. A worker gets longer
// to wake and rejoin than a server or a coordinator, because the job goes on without it.
// Time is counted in ticks, so that a supervisor that was frozen itself blames no one.
func (s *supervisor) killFrozen() {
	s.noteKills()
	leader := s.coordinator()
	if leader == nil {
		return
	}
	present := map[int]bool{}
	for _, n := range s.status.Nodes {
		present[n.PID] = true
	}
	lostAfter := max(s.config.Cluster.LostAfter, 4*reportEvery)
	for _, member := range s.members {
		c, limit := member.child, 2*lostAfter
		switch {
		case c == nil:
			continue
		case c != leader && (present[c.cmd.Process.Pid] || !leader.joined):
			c.unseen = 0
			continue
		case c != leader && leader.unseen > int(2*reportEvery/supervisorTick):
			// An old status says nothing of who is there now.
			continue
		case c == leader && !c.joined && s.poller.outage:
			// The coordinator is waiting for the store, as its successor would.
			continue
		case !c.joined:
			// A program may have much to do before it calls Main.
			limit = max(limit, s.config.Cluster.JoinTimeout/2)
		case member.role == pb.RoleWorker:
			limit = 6 * lostAfter
		case member.role == pb.RoleServer:
			limit = lostAfter
		}
		c.unseen++
		if c.unseen == int(limit/supervisorTick) {
			s.log.Warn("ending a node that has stopped taking part", zap.String("node", member.name), zap.Duration("after", limit))
			c.signal(syscall.SIGKILL)
		}
	}
}
