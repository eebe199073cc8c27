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

func (c *Coordinator) enrol(m *member) {
	host, labelled := m.hello.Labels["host"]
	if !labelled {
		host, _, _ = net.SplitHostPort(m.node.Addr)
	}
	m.server = &server{
		Server: placement.Server{ID: m.hello.Server, Addr: m.node.Addr, Zone: m.hello.Labels["zone"], Host: host},
		place:  len(c.servers), member: m, kill: watchForKill(int(m.hello.Pid)),
	}
	m.server.Waiting = c.manager != nil
	c.liveness.Enrol(c.now(), m.session, m.hello.Server, m.server.Waiting)
	c.servers = append(c.servers, m.server)
	c.cluster.Reach(m.server.place, m.hello.Server, m.node.Addr)
	c.requestRebalance()
}

// roster implements recovery.Servers.
type roster struct{ *Coordinator }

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
	if r.manager.NeedsHeal() {
		return nil
	}
	replies := r.cluster.Each(ctx, requests)
	if ctx.Err() != nil {
		return nil
	}
	return replies
}

// survives reports whether every partition would have a copy left without the servers that are gone.
func (c *Coordinator) survives(gone func(place int) bool) bool {
	return c.manager != nil && c.lost == nil && placement.Orphan(c.manager.Map(), gone) < 0
}

// loseServer takes a server out of the roster and tells the workers. If it held the last copy
// of a partition, the job fails: every closure and caller gets the server's error, and the process exits with 138.
func (c *Coordinator) loseServer(s *server, why string) {
	if s.Waiting {
		c.removeServer(s, why)
		return
	}
	why = s.kill.explain(why)
	gone := func(place int) bool { return place == s.place || c.servers[place].Lost != nil }
	fatal := c.manager != nil && !c.survives(gone)
	if c.stopping || fatal || c.manager == nil {
		c.log.Warn("a server is lost", zap.Stringer("node", s.member.node), zap.String("why", why))
	} else {
		c.log.Warn("a server is lost; other copies take over", zap.Stringer("node", s.member.node), zap.String("why", why))
	}
	c.note("lost", "%s: %s", s.member.node, why)
	if c.manager != nil && !fatal {
		c.note("promoted", "other copies take over from %s", s.member.node)
	}
	c.removeServer(s, why)
	if c.interrupt != nil {
		c.interrupt()
	}
	encoded := fault.Encode(s.Lost)
	for m := range c.briefed {
		m.tellOfLoss(s.place, encoded)
	}
	if fatal {
		c.failJob(s.Lost)
	}
	c.requestRebalance()
}

func (c *Coordinator) removeServer(s *server, why string) {
	s.Lost = fault.Because(fault.ServerLost, codes.Unavailable, "%s", why)
	s.Lost.Origin = s.member.node
	c.liveness.Remove(s.place)
	c.drop(s.member, why, false)
	c.cluster.Lose(s.place, s.Lost)
}

// briefed yields the workers that have been sent the map.
func (c *Coordinator) briefed(yield func(*member) bool) {
	for _, m := range c.members {
		if m.node.Role == pb.RoleWorker && c.placed != nil && !yield(m) {
			return
		}
	}
}

// failJob fails every closure and caller, because the job cannot go on without a restart.
func (c *Coordinator) failJob(err *fault.Error) {
	if c.lost == nil {
		c.lost = err
		c.cluster.Fail(err)
		encoded := fault.Encode(err)
		for m := range c.briefed {
			m.post().ServerLost = encoded
		}
	}
	c.sched.LoseServer(err)
}

// stuck is called when the recovery manager can do no more, for example when it is the first to see that parameters are lost.
func (c *Coordinator) stuck(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost == nil && c.ctx.Err() == nil {
		c.failJob(fault.From(err, fault.Node{}))
	}
}

// announce is called with each map that the recovery manager installs.
func (c *Coordinator) announce(m *pb.Map) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.placed != nil {
		c.publish(m)
	}
}

func (c *Coordinator) publish(m *pb.Map) {
	before := c.placed
	c.placed = m
	for _, s := range c.servers {
		if s.Lost == nil && placement.IsMember(before, s.place) && !placement.IsMember(m, s.place) {
			c.removeServer(s, "the server has handed its partitions over")
		}
	}
	c.cluster.Route(&pb.Layout{Map: m})
	for worker := range c.briefed {
		c.brief(worker)
	}
	c.config.Changed()
}

func (c *Coordinator) leavingServers() []*server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s.Lost != nil || !s.Leaving })
}

// extendGrace keeps leaving servers from exiting while another server can take their partitions.
// It sends each an empty message, because any message restarts their grace period.
func (c *Coordinator) extendGrace() {
	staying := func(s *server) bool { return s.Lost == nil && !s.Leaving && !s.Waiting }
	if c.stopping || c.lost != nil || !slices.ContainsFunc(c.servers, staying) {
		return
	}
	for _, s := range c.leavingServers() {
		s.member.post()
	}
}
