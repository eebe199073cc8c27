package coord

import (
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/coord/liveness"
	"github.com/muster/muster/internal/transport/node"
)

const schedulerTick = 50 * time.Millisecond

// now is the time as the scheduler and the failure detector are told it.
func (h *Hub) now() time.Duration { return time.Since(h.started) }

// watch drives the scheduler and the failure detector, which have no clock of their own.
// A ticker drops the ticks that it could not deliver, as the detector requires.
func (h *Hub) watch() {
	ticks, beats := time.NewTicker(schedulerTick), time.NewTicker(h.config.LostAfter/node.Beats)
	defer ticks.Stop()
	defer beats.Stop()
	for {
		var act func()
		select {
		case <-ticks.C:
			act = func() { h.sched.Tick(h.now()) }
		case <-beats.C:
			act = h.beat
		case <-h.recheck:
			act = func() { h.carryOut(h.liveness.Check(h.now(), h.cluster.Health())) }
		case <-h.ctx.Done():
			return
		}
		h.mu.Lock()
		if h.dismissal == nil {
			act()
		}
		h.mu.Unlock()
	}
}

func (h *Hub) beat() {
	h.cluster.Tick()
	h.cluster.Probe()
	h.carryOut(h.liveness.Beat(h.now(), h.cluster.Health()))
	h.extendGrace()
	h.noteKills()
	if h.sched.Slots() > 0 || !h.sched.Waiting() {
		h.starved = 0
		return
	}
	h.starved++
	if h.starved == node.Beats/5 {
		h.log.Warn(noWorkers)
	}
}

func (h *Hub) carryOut(verdicts []liveness.Verdict) {
	for _, v := range verdicts {
		switch v.Kind {
		case liveness.EndSession:
			h.drop(h.members[v.Session], v.Why, v.Blame)
		case liveness.LoseServer:
			h.loseServer(h.servers[v.Place], v.Why)
		case liveness.AdmitServer:
			s := h.servers[v.Place]
			s.Waiting, s.since = false, time.Now()
			h.unsettle()
		case liveness.WarnOfServer:
			h.log.Warn("a server has joined but cannot be reached: check its --listen and the firewall",
				zap.Stringer("node", h.servers[v.Place].member.node), zap.String("why", v.Why))
		case liveness.WarnOfWorker:
			h.log.Warn("a worker gets no closures, as it cannot reach a server: check that server's --advertise and the firewall",
				zap.Stringer("node", h.members[v.Session].node), zap.String("server", h.servers[v.Place].Addr))
		}
	}
}
