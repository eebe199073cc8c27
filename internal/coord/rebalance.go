package coord

import (
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/transport/rpc"
)

// A move that was refused for lack of memory is tried again this seldom, as asking for room holds up the servers.
const retryRefusedMove = time.Minute

// requestRebalance has keepPlaced compare the map with the roster again.
func (c *Coordinator) requestRebalance() {
	c.balanced = false
	c.moveError = ""
	c.replace.Ring()
	c.config.Changed()
}

// keepPlaced has copies take over at once, and moves partitions one by one while the roster calls for it.
func (c *Coordinator) keepPlaced() {
	pace := rpc.Pace(c.ctx, 100*time.Millisecond, 10*time.Second)
	for {
		var again <-chan time.Time
		switch delay, err := c.placeOnce(); {
		case fault.HasReason(err, fault.OutOfMemory):
			c.log.Warn("partitions stay where they are for now", zap.Error(err))
			again = time.After(retryRefusedMove)
		case err != nil:
			c.log.Warn("partitions cannot be moved; trying again", zap.Error(err))
			again = time.After(pace.NextBackOff())
		case delay >= 0:
			again = time.After(delay)
		default:
			pace.Reset()
		}
		select {
		case <-again:
		case <-c.replace:
		case <-c.ctx.Done():
			return
		}
	}
}

// placeOnce heals the map and makes at most one move. It returns how soon to call it again, or -1 to wait for a change.
func (c *Coordinator) placeOnce() (time.Duration, error) {
	err := c.manager.Heal(c.ctx)
	delay := c.rebalanceDelay()
	if err == nil && delay == 0 {
		var stepped bool
		if stepped, err = c.manager.Rebalance(c.ctx); !stepped && err == nil {
			c.releaseLeaving()
			delay = -1
		} else if fault.HasReason(err, fault.OutOfMemory) {
			// No other server has room, so one that is leaving gets a checkpoint instead.
			c.releaseLeaving()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost != nil || c.stopping {
		return -1, nil
	}
	c.moveError = ""
	// If the roster has changed meanwhile, the refusal may be out of date.
	if fault.HasReason(err, fault.OutOfMemory) && len(c.replace) == 0 {
		c.moveError = err.Error()
		c.config.Changed()
	}
	if delay < 0 && len(c.replace) == 0 {
		c.balanced = true
		c.config.Changed()
	}
	return delay, err
}

// rebalanceDelay returns how long to wait for more servers to come or go, so that no partition moves twice.
// If the whole job is being stopped, the wait also gives the coordinator's own signal time to arrive.
func (c *Coordinator) rebalanceDelay() (delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping || c.lost != nil {
		return -1
	}
	for _, s := range c.servers {
		if s.Lost != nil {
			continue
		}
		delay = max(delay, time.Until(s.since.Add(c.config.LostAfter/10)))
		// A server that has no session is probably dead. Its replacement must not look like growth to the next coordinator.
		if c.members[s.member.session] == nil {
			delay = max(delay, c.config.LostAfter/10)
		}
	}
	return delay
}

// releaseLeaving lets leaving servers go when their partitions cannot be moved. It takes a checkpoint first.
func (c *Coordinator) releaseLeaving() {
	c.mu.Lock()
	leaving, stuck := c.leavingServers(), false
	for _, s := range leaving {
		if s.since.Add(c.config.LostAfter / 10).After(time.Now()) {
			// This server asked to leave after Rebalance had read the roster, and keepPlaced will run again for it.
			c.mu.Unlock()
			return
		}
		stuck = stuck || placement.IsMember(c.placed, s.place)
	}
	c.mu.Unlock()
	if stuck {
		c.checkpointUnasked()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range leaving {
		if !c.stopping && s.Lost == nil {
			c.loseServer(s, "the server was told to stop")
		}
	}
}
