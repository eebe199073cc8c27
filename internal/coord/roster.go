package coord

import (
	"context"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
)

// server is an entry of the roster. One that is lost and comes back gets a new one.
type server struct {
	placement.Server
	place int
	// member is its latest session, which may have ended.
	member *member
	// since is when the server was admitted, or asked to leave.
	since time.Time
	kill  killWatch
}

func (h *Hub) enrol(m *member) {
	host, labelled := m.hello.Labels["host"]
	if !labelled {
		host, _, _ = net.SplitHostPort(m.node.Addr)
	}
	m.server = &server{
		Server: placement.Server{ID: m.hello.Server, Addr: m.node.Addr, Zone: m.hello.Labels["zone"], Host: host},
		place:  len(h.servers), member: m, kill: watchForKill(int(m.hello.Pid)),
	}
	m.server.Waiting = h.steward != nil
	h.liveness.Enrol(h.now(), m.session, m.hello.Server, m.server.Waiting)
	h.servers = append(h.servers, m.server)
	h.cluster.Reach(m.server.place, m.hello.Server, m.node.Addr)
	h.unsettle()
}

// roster is the hub as the steward sees it.
type roster struct{ *Hub }

func (r roster) Roster() []placement.Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	servers := make([]placement.Server, len(r.servers))
	for place, s := range r.servers {
		servers[place] = s.Server
	}
	return servers
}

func (r roster) Each(ctx context.Context, requests recovery.Requests) []*pb.ControlReply {
	return r.cluster.Each(ctx, requests)
}

func (r roster) UntilLoss(ctx context.Context, requests recovery.Requests) []*pb.ControlReply {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.mu.Lock()
	r.interrupt = cancel
	r.mu.Unlock()
	if r.steward.Ailing() {
		return nil
	}
	if replies := r.cluster.Each(ctx, requests); ctx.Err() == nil {
		return replies
	}
	return nil
}

// survives reports whether every partition would have a copy left without the servers that are gone.
func (h *Hub) survives(gone func(place int) bool) bool {
	return h.steward != nil && h.lost == nil && placement.Orphan(h.steward.Map(), gone) < 0
}

// loseServer makes the server's error, once. If parameters went with it, every closure and caller gets this one.
func (h *Hub) loseServer(s *server, why string) {
	if s.Waiting {
		h.strikeOff(s, why)
		return
	}
	why = s.kill.explain(why)
	gone := func(place int) bool { return place == s.place || h.servers[place].Lost != nil }
	fatal := h.steward != nil && !h.survives(gone)
	if h.stopping || fatal || h.steward == nil {
		h.log.Warn("a server is lost", zap.Stringer("node", s.member.node), zap.String("why", why))
	} else {
		h.log.Warn("a server is lost; other copies take over", zap.Stringer("node", s.member.node), zap.String("why", why))
	}
	h.note("lost", "%s: %s", s.member.node, why)
	if h.steward != nil && !fatal {
		h.note("promoted", "other copies take over from %s", s.member.node)
	}
	h.strikeOff(s, why)
	if h.interrupt != nil {
		h.interrupt()
	}
	encoded := fault.Encode(s.Lost)
	for m := range h.briefed {
		m.tellOfLoss(s.place, encoded)
	}
	if fatal {
		h.doom(s.Lost)
	}
	h.unsettle()
}

func (h *Hub) strikeOff(s *server, why string) {
	s.Lost = fault.Because(fault.ServerLost, codes.Unavailable, "%s", why)
	s.Lost.Origin = s.member.node
	h.liveness.Remove(s.place)
	h.drop(s.member, why, false)
	h.cluster.Lose(s.place, s.Lost)
}

// briefed yields the workers that know of the servers.
func (h *Hub) briefed(yield func(*member) bool) {
	for _, m := range h.members {
		if m.node.Role == pb.RoleWorker && h.placed != nil && !yield(m) {
			return
		}
	}
}

func (h *Hub) doom(err *fault.Error) {
	if h.lost == nil {
		h.lost = err
		h.cluster.Fail(err)
		encoded := fault.Encode(err)
		for m := range h.briefed {
			m.post().ServerLost = encoded
		}
	}
	h.sched.LoseServer(err)
}

// stuck is told when the steward can do no more, as after a loss of parameters that it was the first to see.
func (h *Hub) stuck(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == nil && h.ctx.Err() == nil {
		h.doom(fault.From(err, fault.Node{}))
	}
}

// announce is told of each map that the steward installs.
func (h *Hub) announce(m *pb.Map) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.placed != nil {
		h.publish(m)
	}
}

func (h *Hub) publish(m *pb.Map) {
	before := h.placed
	h.placed = m
	for _, s := range h.servers {
		if s.Lost == nil && placement.IsMember(before, s.place) && !placement.IsMember(m, s.place) {
			h.strikeOff(s, "the server has handed its partitions over")
		}
	}
	h.cluster.Route(&pb.Layout{Map: m})
	for worker := range h.briefed {
		h.brief(worker)
	}
	h.config.Changed()
}

func (h *Hub) leavingServers() []*server {
	return slices.DeleteFunc(slices.Clone(h.servers), func(s *server) bool { return s.Lost != nil || !s.Leaving })
}

// detainLeaving renews the grace of servers that are leaving, as any message does, while their partitions have somewhere to go.
func (h *Hub) detainLeaving() {
	if h.stopping || h.lost != nil || !slices.ContainsFunc(h.servers, func(s *server) bool { return s.Lost == nil && !s.Leaving && !s.Waiting }) {
		return
	}
	for _, s := range h.leavingServers() {
		s.member.post()
	}
}
