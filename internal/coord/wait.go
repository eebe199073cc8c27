package coord

import (
	"time"

	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

// joinMargin is the time that a node gets to connect and say hello after its longest pause.
const joinMargin = time.Second

// joinWait is how long the coordinator waits for enough servers. It outlasts the pause of a server that has backed off.
func (c Config) joinWait(resumes bool) time.Duration {
	if c.NewServers || c.Supervised {
		return c.JoinTimeout
	}
	wait := max(c.JoinTimeout, node.LongestPause+joinMargin)
	if resumes {
		// With a long cluster.lost_after, servers stay this much longer with a coordinator that has vanished.
		wait += rpc.TimeoutsFor(c.LostAfter).Answer - rpc.TimeoutsFor(0).Answer
	}
	return wait
}

// returnWait is how long the coordinator waits for the last generation's servers before others take their place.
// The absence is the longest time without a coordinator that a returning node has reported.
// It is 0 if no node has returned, and then the nodes may be in their longest pause.
func (c Config) returnWait(absence time.Duration) time.Duration {
	moment := c.LostAfter / 10
	switch {
	case c.Supervised:
		return moment
	case absence == 0:
		return max(moment, node.LongestPause+moment/2)
	}
	return max(moment, node.PauseAfter(absence)+moment/2)
}
