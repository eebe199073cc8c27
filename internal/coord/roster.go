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

// server is an entry of the roster. A server that is lost and comes back gets a new entry.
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

// roster implements recovery.Servers.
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
	if r.steward.NeedsHeal() {
		return nil
	}
	replies := r.cluster.Each(ctx, requests)
	if ctx.Err() != nil {
		return nil
	}
	return replies
}

// survives reports whether every partition would have a copy left without the servers that are gone.
func (h *Hub) survives(gone func(place int) bool) bool {
	return h.steward != nil && h.lost == nil && placement.Orphan(h.steward.Map(), gone) < 0
}

// loseServer takes a server out of the roster and tells the workers. If it held the last copy
// of a partition, the job fails: every closure and caller gets the server's error, and the process exits with 138.
func (h *Hub) loseServer(s *server, why string) {
	if s.Waiting {
		h.removeServer(s, why)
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
	h.removeServer(s, why)
	if h.interrupt != nil {
		h.interrupt()
	}
	encoded := fault.Encode(s.Lost)
	for m := range h.briefed {
		m.tellOfLoss(s.place, encoded)
	}
	if fatal {
		h.failJob(s.Lost)
	}
	h.unsettle()
}

func (h *Hub) removeServer(s *server, why string) {
	s.Lost = fault.Because(fault.ServerLost, codes.Unavailable, "%s", why)
	s.Lost.Origin = s.member.node
	h.liveness.Remove(s.place)
	h.drop(s.member, why, false)
	h.cluster.Lose(s.place, s.Lost)
}

// briefed yields the workers that have been sent the map.
func (h *Hub) briefed(yield func(*member) bool) {
	for _, m := range h.members {
		if m.node.Role == pb.RoleWorker && h.placed != nil && !yield(m) {
			return
		}
	}
}

// failJob fails every closure and caller, because the job cannot go on without a restart.
func (h *Hub) failJob(err *fault.Error) {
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

// stuck is called when the recovery manager can do no more, for example when it is the first to see that parameters are lost.
func (h *Hub) stuck(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == nil && h.ctx.Err() == nil {
		h.failJob(fault.From(err, fault.Node{}))
	}
}

// announce is called with each map that the recovery manager installs.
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
			h.removeServer(s, "the server has handed its partitions over")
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

// extendGrace keeps leaving servers from exiting while another server can take their partitions.
// It sends each an empty message, because any message restarts their grace period.
func (h *Hub) extendGrace() {
	staying := func(s *server) bool { return s.Lost == nil && !s.Leaving && !s.Waiting }
	if h.stopping || h.lost != nil || !slices.ContainsFunc(h.servers, staying) {
		return
	}
	for _, s := range h.leavingServers() {
		s.member.post()
	}
}
