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

// unsettle has the map looked at again.
func (h *Hub) unsettle() {
	h.settled = false
	h.moveError = ""
	h.replace.Ring()
	h.config.Changed()
}

// keepPlaced has copies take over at once, and moves partitions one by one while the roster calls for it.
func (h *Hub) keepPlaced() {
	pace := rpc.Pace(h.ctx, 100*time.Millisecond, 10*time.Second)
	for {
		var again <-chan time.Time
		switch delay, err := h.placeOnce(); {
		case fault.HasReason(err, fault.OutOfMemory):
			h.log.Warn("partitions stay where they are for now", zap.Error(err))
			again = time.After(retryRefusedMove)
		case err != nil:
			h.log.Warn("partitions cannot be moved; trying again", zap.Error(err))
			again = time.After(pace.NextBackOff())
		case delay >= 0:
			again = time.After(delay)
		default:
			pace.Reset()
		}
		select {
		case <-again:
		case <-h.replace:
		case <-h.ctx.Done():
			return
		}
	}
}

// placeOnce returns how soon it should be called again, or -1 for not until something changes.
func (h *Hub) placeOnce() (time.Duration, error) {
	err := h.steward.Heal(h.ctx)
	delay := h.lull()
	if err == nil && delay == 0 {
		var stepped bool
		if stepped, err = h.steward.Rebalance(h.ctx); !stepped && err == nil {
			h.releaseLeaving()
			delay = -1
		} else if fault.HasReason(err, fault.OutOfMemory) {
			// No other server has room, so one that is leaving gets a checkpoint instead.
			h.releaseLeaving()
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost != nil || h.stopping {
		return -1, nil
	}
	h.moveError = ""
	// If the roster has changed meanwhile, the refusal may be out of date.
	if fault.HasReason(err, fault.OutOfMemory) && len(h.replace) == 0 {
		h.moveError = err.Error()
		h.config.Changed()
	}
	if delay < 0 && len(h.replace) == 0 {
		h.settled = true
		h.config.Changed()
	}
	return delay, err
}

// lull returns how long to wait for more servers to come or go, so that no partition moves twice.
// When the whole job is being stopped, the coordinator's own signal comes in this time too.
func (h *Hub) lull() (delay time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping || h.lost != nil {
		return -1
	}
	for _, s := range h.servers {
		if s.Lost != nil {
			continue
		}
		delay = max(delay, time.Until(s.since.Add(h.config.LostAfter/10)))
		// A server that has no session is probably dead. Its replacement must not look like growth to the next coordinator.
		if h.members[s.member.session] == nil {
			delay = max(delay, h.config.LostAfter/10)
		}
	}
	return delay
}

// releaseLeaving lets go of the servers whose partitions have nowhere to go, after a checkpoint.
func (h *Hub) releaseLeaving() {
	h.mu.Lock()
	leaving, stuck := h.leavingServers(), false
	for _, s := range leaving {
		if s.since.Add(h.config.LostAfter / 10).After(time.Now()) {
			// It asked only after the steward had looked, and has rung again.
			h.mu.Unlock()
			return
		}
		stuck = stuck || placement.IsMember(h.placed, s.place)
	}
	h.mu.Unlock()
	if stuck {
		h.checkpointUnasked()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range leaving {
		if !h.stopping && s.Lost == nil {
			h.loseServer(s, "the server was told to stop")
		}
	}
}
