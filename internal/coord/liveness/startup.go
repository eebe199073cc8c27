package liveness

import (
	"time"

	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

// joinMargin is the time that a node gets to connect and say hello after its longest pause.
const joinMargin = time.Second

// Startup is what a new coordinator knows when it begins to wait for servers.
type Startup struct {
	LostAfter, JoinTimeout time.Duration
	// NewServers says that none of the last generation's servers can still be alive.
	NewServers bool
	// Supervised says that a supervisor holds the port between coordinators, so nodes wait there and do not back off.
	Supervised bool
}

// JoinWait is how long the coordinator waits for enough servers. It outlasts the pause of a server that has backed off.
func (s Startup) JoinWait(resumes bool) time.Duration {
	if s.NewServers || s.Supervised {
		return s.JoinTimeout
	}
	wait := max(s.JoinTimeout, node.LongestPause+joinMargin)
	if resumes {
		// With a long cluster.lost_after, servers stay this much longer with a coordinator that has vanished.
		wait += rpc.TimeoutsFor(s.LostAfter).Answer - rpc.TimeoutsFor(0).Answer
	}
	return wait
}

// ReturnWait is how long the coordinator waits for the last generation's servers before others take their place.
// The absence is the longest time without a coordinator that a returning node has reported.
// It is 0 if no node has returned, and then the nodes may be in their longest pause.
func (s Startup) ReturnWait(absence time.Duration) time.Duration {
	moment := s.LostAfter / 10
	switch {
	case s.Supervised:
		return moment
	case absence == 0:
		return max(moment, node.LongestPause+moment/2)
	}
	return max(moment, node.PauseAfter(absence)+moment/2)
}
