package hub

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/client"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/node"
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

// server is one of the servers that this generation's partitions are on.
type server struct {
	id   uint64
	node fault.Node
	// member is its latest session, which may have ended.
	member *member
	lost   bool
	// cutOff counts the beats for which no worker could reach it.
	cutOff int
}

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
		if m.node.Role == fault.Worker {
			m.silent++
			if why := h.silence(m, m.silent); why != "" {
				h.drop(m, why, true)
			}
		} else if m.server == nil && h.rumouredDead(m) {
			h.drop(m, "gossip says that it is dead", false)
		}
	}
	if h.cluster != nil {
		h.cluster.Tick()
		h.cluster.Probe()
		h.judgeServers(true)
	}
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
	if h.cluster == nil {
		return
	}
	complaints, working := h.complaints()
	for i, health := range h.cluster.Health() {
		s := h.servers[i]
		if s.lost {
			continue
		}
		if why := h.verdict(s, health); why != "" {
			h.loseServer(s, why)
		} else if onBeat && health.Silent <= 1 {
			h.judgeLinks(s, complaints[s.node.Addr], working)
		}
	}
}

func (h *Hub) verdict(s *server, health client.Health) string {
	switch {
	case health.Replaced != nil:
		return health.Replaced.Message
	case health.Refused >= refusedAtMost:
		return "the server is lost: " + health.Cause
	}
	if why := h.silence(s.member, health.Silent); why != "" {
		return "the server is lost: " + why
	}
	return ""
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
	cut := slices.DeleteFunc(slices.Clone(complaining), func(m *member) bool { return m.worker == nil })
	if len(complaining) > 0 && len(cut) == working {
		if s.cutOff++; s.cutOff > silentIfDead {
			h.loseServer(s, "no worker can reach the server")
		}
		return
	}
	s.cutOff = 0
	for _, m := range cut {
		h.drop(m, fmt.Sprintf("it cannot reach %s, which others can", s.node), false)
	}
}

// loseServer makes the server's error, once. Every closure and caller gets this one.
func (h *Hub) loseServer(s *server, why string) {
	err := fault.Because(fault.ServerLost, codes.Unavailable, "%s", why)
	err.Origin = s.node
	s.lost, h.lost = true, append(h.lost, err)
	h.log.Warn("a server is lost", zap.Stringer("node", s.node), zap.String("why", why))
	h.drop(s.member, why, false)
	h.cluster.Lose(err)
	encoded := fault.Encode(err)
	for _, m := range h.members {
		if m.node.Role == fault.Worker && h.layout != nil {
			m.post().LostServers = append(m.post().LostServers, encoded)
		}
	}
	h.sched.LoseServer(err)
	h.config.Changed()
}
