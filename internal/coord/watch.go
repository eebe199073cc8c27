package coord

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/node"
)

// Silence is counted in beats and not in time, so a coordinator that was frozen itself blames no one when it wakes.
const (
	// A node that gossip calls dead must also have been silent this long: a heartbeat overrules a rumour.
	silentIfDead = node.Beats / 2
	// A node that gossip still vouches for is lost after this much silence, as when only its link to the coordinator is cut.
	silentAtMost = node.Beats * 8 / 5
	// A server's pings may fail outright for this long before it is more than a blip.
	refusedAtMost = node.Beats / 5

	schedulerTick = 50 * time.Millisecond
)

// watch is the hub's clock.
func (h *Hub) watch() {
	started := time.Now()
	ticks, beats := time.NewTicker(schedulerTick), time.NewTicker(h.config.LostAfter/node.Beats)
	defer ticks.Stop()
	defer beats.Stop()
	for {
		var act func()
		select {
		case <-ticks.C:
			act = func() { h.sched.Tick(time.Since(started)) }
		case <-beats.C:
			act = h.beat
		case <-h.recheck:
			act = func() { h.judgeServers(false) }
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
	for _, m := range h.members {
		m.gossiped = m.gossiped || h.gossip.Alive(m.session)
		if m.node.Role == pb.RoleWorker {
			m.silent++
			if why := h.silence(m, m.silent); why != "" {
				h.drop(m, why, true)
			}
		} else if m.server == nil && h.rumouredDead(m) {
			h.drop(m, "gossip says that it is dead", false)
		}
	}
	h.cluster.Tick()
	h.cluster.Probe()
	h.judgeServers(true)
	h.detainLeaving()
	h.noteKills()
	if h.sched.Slots() > 0 || !h.sched.Waiting() {
		h.starved = 0
	} else if h.starved++; h.starved == node.Beats/5 {
		h.log.Warn(noWorkers)
	}
}

func (h *Hub) rumouredDead(m *member) bool { return m.gossiped && !h.gossip.Alive(m.session) }

// silence says why a node is lost after that many silent beats, or returns "".
func (h *Hub) silence(m *member, beats int) string {
	if beats <= silentIfDead {
		return ""
	}
	why := fmt.Sprintf("it has been silent for %v", time.Duration(beats)*h.config.LostAfter/node.Beats)
	if h.rumouredDead(m) {
		return why + ", and gossip says that it is dead"
	} else if beats > silentAtMost {
		return why
	}
	return ""
}

func (h *Hub) judgeServers(onBeat bool) {
	complaints, working := h.complaints()
	for _, health := range h.cluster.Health() {
		s := h.servers[health.Place]
		if s.Lost != nil {
			continue
		}
		if s.Waiting {
			h.judgeNewcomer(s, health, onBeat)
		} else if why := h.verdict(s, health); why != "" {
			h.loseServer(s, why)
		} else if onBeat && health.Silent <= 1 {
			h.judgeLinks(s, complaints[s.Addr], working)
			s.noteStalls(health.Awaited)
		}
	}
	h.judgeForwards()
}

// judgeNewcomer lets the steward have a server only once it has answered, so that one which cannot be reached holds nothing up.
func (h *Hub) judgeNewcomer(s *server, health client.Health, onBeat bool) {
	switch {
	case health.Reached && health.Cause == "" && health.Silent <= 1 && time.Now().After(s.welcome):
		s.Waiting, s.since = false, time.Now()
		h.unsettle()
	case h.members[s.member.session] == nil || h.rumouredDead(s.member):
		h.strikeOff(s, "the server went before it was taken in")
	case onBeat && health.Silent == node.Beats:
		h.log.Warn("a server has joined but cannot be reached: check its --listen and the firewall", zap.Stringer("node", s.member.node), zap.String("why", health.Cause))
	}
}

func (h *Hub) verdict(s *server, health client.Health) string {
	switch {
	case health.Replaced != nil:
		return health.Replaced.Message
	case health.Refused >= refusedAtMost:
		return "the server is lost: " + health.Cause
	case health.Cause != "" && h.members[s.member.session] == nil && h.dispensable(s):
		// If this is a blip after all, it costs only making its copies again.
		return "the server is lost: " + health.Cause
	}
	if why := h.silence(s.member, health.Silent); why != "" {
		return "the server is lost: " + why
	}
	return ""
}

func (s *server) noteStalls(awaited map[uint64]uint64) {
	before := s.stalls
	s.stalls = map[uint64]stall{}
	for id, acknowledged := range awaited {
		next := stall{acknowledged: acknowledged}
		if was, ok := before[id]; ok && was.acknowledged == acknowledged {
			next.beats = was.beats + 1
		}
		s.stalls[id] = next
	}
}

// judgeForwards ends a stall between two servers that both answer the coordinator. It gives
// up one that the job can do without if it can, and of two such the one that is in more stalls.
func (h *Hub) judgeForwards() {
	var from, to *server
	involved := map[uint64]int{}
	for _, s := range h.servers {
		for id, stalled := range s.stalls {
			if stalled.beats <= node.Beats || s.Lost != nil {
				continue
			}
			i := slices.IndexFunc(h.servers, func(peer *server) bool { return peer.ID == id && peer.Lost == nil })
			if i < 0 {
				continue
			}
			involved[s.ID]++
			involved[id]++
			if stalled.beats > 2*node.Beats {
				from, to = s, h.servers[i]
			}
		}
	}
	if from == nil {
		return
	}
	victim, other := to, from
	if h.dispensable(from) && (!h.dispensable(to) || involved[from.ID] > involved[to.ID]) {
		victim, other = from, to
	}
	h.loseServer(victim, "the server is lost: nothing gets through between it and ps "+other.Addr)
}

// complaints returns, by a server's address, the workers that cannot reach it, and how many workers take closures.
func (h *Hub) complaints() (byServer map[string][]*member, working int) {
	byServer = map[string][]*member{}
	for _, m := range h.members {
		if m.worker != nil {
			working++
		}
		for _, failure := range m.unreachable {
			byServer[failure.Addr] = append(byServer[failure.Addr], m)
		}
	}
	return byServer, working
}

// judgeLinks weighs the complaints about a server that answers the
// coordinator. While any worker has none, the fault lies with the others.
func (h *Hub) judgeLinks(s *server, complaining []*member, working int) {
	for _, m := range complaining {
		if m.worker == nil && !m.stranded {
			m.stranded = true
			h.log.Warn("a worker gets no closures, as it cannot reach a server: check that server's --advertise and the firewall", zap.Stringer("node", m.node), zap.String("server", s.Addr))
		}
	}
	cut := slices.DeleteFunc(slices.Clone(complaining), func(m *member) bool { return m.worker == nil })
	if working > 0 && len(cut) == working {
		s.cutOff++
		if s.cutOff > silentIfDead {
			h.loseServer(s, "no worker can reach the server")
		}
		return
	}
	s.cutOff = 0
	for _, m := range cut {
		h.drop(m, fmt.Sprintf("it cannot reach %s, which others can", s.member.node), false)
	}
}
