package coord

import (
	"time"

	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

// joinMargin is what a node that has ended its longest pause gets to connect and to say hello.
const joinMargin = time.Second

// joinPatience is how long a new coordinator waits for enough servers. It outlasts the pause of one that has backed off.
func (c Config) joinPatience(resumes bool) time.Duration {
	if c.NewServers || c.Supervised {
		return c.JoinTimeout
	}
	patience := max(c.JoinTimeout, node.LongestPause+joinMargin)
	if resumes {
		// With a long cluster.lost_after, servers stay this much longer with a coordinator that has vanished.
		patience += rpc.TimeoutsFor(c.LostAfter).Answer - rpc.TimeoutsFor(0).Answer
	}
	return patience
}

// returnPatience is how long a new coordinator gives the last generation's servers before others take their place.
// The absence is the longest that a returning node has reported, or 0 if none has returned, when it may be of any length.
func (c Config) returnPatience(absence time.Duration) time.Duration {
	moment := c.LostAfter / 10
	switch {
	case c.Supervised:
		return moment
	case absence == 0:
		return max(moment, node.LongestPause+moment/2)
	}
	return max(moment, node.PauseAfter(absence)+moment/2)
}
