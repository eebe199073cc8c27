package coord

import (
	"fmt"
	"net"
	"strconv"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

const (
	maxSlots      = 1 << 12
	maxHelloBytes = 1 << 20
	// Gossip slows with its size and each newcomer copies all of it. Past
	// this many members its verdict would come no sooner than the heartbeats'.
	maxGossipers = 100
)

// member is one session of a worker or a server. What can change is guarded by the coordinator's lock.
type member struct {
	session uint64
	hello   *pb.Hello
	usage   *pb.Usage
	node    fault.Node
	send    rpc.Bell
	// gone closes when the session has been ended, and why says why.
	gone chan struct{}
	why  string
	// notice is the outbox for everything except tasks.
	notice *pb.ToNode
	// gossips says that the node was asked to gossip, and leaving that it was told to stop.
	gossips, leaving bool

	// server is its entry in the roster.
	server *server

	// worker is set once a worker can reach the servers.
	worker *sched.Worker
	cached map[string]bool
}

// post returns the message that goes out next, for the caller to add to.
func (m *member) post() *pb.ToNode {
	if m.notice == nil {
		m.notice = &pb.ToNode{}
	}
	m.send.Ring()
	return m.notice
}

// Join serves a node's session. Returning is the only way to end it, so its sending and receiving have goroutines of their own.
func (c *Coordinator) Join(stream pb.Coordinator_JoinServer) error {
	greeting := make(chan *pb.FromNode, 1)
	c.running.Go(func() {
		first, _ := stream.Recv()
		greeting <- first
	})
	var first *pb.FromNode
	select {
	case first = <-greeting:
	case <-time.After(c.config.LostAfter):
	}
	hello := first.GetHello()
	if hello == nil {
		return status.Error(codes.InvalidArgument, "a session starts with a hello")
	}
	if hello.Job != 0 && hello.Job != c.config.Folder.Job.Id {
		const why = "the node has taken part in another job: start it afresh for this one"
		who := fault.Node{Role: hello.Role, Addr: hello.Addr}
		c.config.Network.Refuse("a node was refused", zap.Stringer("node", who), zap.String("why", why))
		return status.Error(codes.PermissionDenied, why)
	}
	if err := c.awaitName(stream.Context(), hello); err != nil {
		return err
	}
	c.mu.Lock()
	c.absence = max(c.absence, node.Absence(stream.Context()))
	c.mu.Unlock()
	m, refusal := c.admit(hello, first.Usage, c.canGossip(stream.Context()))
	if m == nil {
		return stream.Send(&pb.ToNode{Dismissal: refusal})
	}
	c.running.Go(func() { c.sendTo(m, stream) })
	c.running.Go(func() { c.receiveFrom(m, stream) })
	<-m.gone
	return status.Error(codes.Aborted, m.why)
}

func (c *Coordinator) objection(hello *pb.Hello) string {
	switch {
	case hello.Protocol != node.Protocol:
		return fmt.Sprintf("it speaks protocol %d, and the coordinator %d", hello.Protocol, node.Protocol)
	case proto.Size(hello) > maxHelloBytes:
		return fmt.Sprintf("its address, labels and functions take over %d bytes", maxHelloBytes)
	case hello.Role == pb.RoleServer:
		return ""
	case hello.Role != pb.RoleWorker || hello.Slots < 1 || hello.Slots > maxSlots:
		return fmt.Sprintf("it is neither a server nor a worker with 1 to %d slots", maxSlots)
	}
	return closures.Difference(closures.Signatures(c.functions), hello.Functions)
}

func (c *Coordinator) admit(hello *pb.Hello, usage *pb.Usage, canGossip bool) (*member, *pb.Dismissal) {
	who := fault.Node{Role: hello.Role, Addr: hello.Addr}
	if why := c.objection(hello); why != "" {
		c.log.Warn("a node was refused", zap.Stringer("node", who), zap.String("why", why))
		why = fmt.Sprintf("the coordinator refused this node: %s; run the same build in every role", why)
		return nil, &pb.Dismissal{ExitCode: 1, Why: why}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dismissal != nil {
		return nil, c.dismissal
	}
	m := &member{
		session: c.sched.NewID(), hello: hello, usage: usage, node: who,
		send: rpc.NewBell(), gone: make(chan struct{}), cached: map[string]bool{},
	}
	c.liveness.Join(m.session, who)
	if who.Role == pb.RoleServer {
		c.placeServer(m)
	}
	c.members[m.session] = m
	m.post().LogLevel = c.live.LogLevel
	m.post().Welcome = &pb.Welcome{
		Job: c.config.Folder.Job.Id, Generation: c.config.Folder.Generation, Session: m.session, Functions: c.names,
		LostAfterNanos: int64(c.config.LostAfter), Kernels: c.config.Kernels, Nonce: c.config.Folder.Proof().Nonce,
	}
	m.gossips = canGossip && c.gossipers < maxGossipers
	if m.gossips {
		c.gossipers++
		m.post().Welcome.Gossip, m.post().Welcome.GossipKey = net.JoinHostPort("", strconv.Itoa(c.gossip.Port())), c.gossipKey
	}
	c.brief(m)
	c.log.Info("a node joined", zap.Stringer("node", who), zap.Int64("pid", hello.Pid), zap.Uint64("session", m.session))
	c.note("joined", "%s joined", who)
	c.membership.raise()
	c.config.Changed()
	return m, nil
}

// placeServer ends any older session at a server's address, and gives the new one its place, or a new place.
func (c *Coordinator) placeServer(m *member) {
	for _, old := range c.members {
		if old.node == m.node {
			c.drop(old, "it has joined again", false)
		}
	}
	for _, s := range c.servers {
		if s.ID == m.hello.Server && s.Lost == nil {
			s.member, m.server = m, s
			c.liveness.Rejoin(s.place, m.session)
			return
		}
	}
	if len(c.servers) > 0 && c.lost == nil {
		c.enrol(m)
	}
}

// brief tells a new worker of the servers, once they hold the job.
func (c *Coordinator) brief(m *member) {
	if c.placed == nil || m.node.Role != pb.RoleWorker {
		return
	}
	m.post().Layout, m.post().ServerLost = &pb.Layout{Map: c.placed, Narrow: c.config.Narrow}, fault.Encode(c.lost)
	for place, s := range c.servers {
		if s.Lost != nil && placement.IsMember(c.placed, place) {
			m.tellOfLoss(place, fault.Encode(s.Lost))
		}
	}
}

func (m *member) tellOfLoss(place int, failure *pb.Failure) {
	if m.post().LostServers == nil {
		m.post().LostServers = map[uint32]*pb.Failure{}
	}
	m.post().LostServers[uint32(place)] = failure
}

// drop ends a session. A worker's closures run elsewhere, and with blame each counts as a possible cause of the loss.
// A server keeps its place in the roster.
func (c *Coordinator) drop(m *member, why string, blame bool) {
	if c.members[m.session] == nil {
		return
	}
	delete(c.members, m.session)
	c.liveness.Leave(m.session)
	m.why = why
	if m.gossips {
		c.gossipers--
	}
	close(m.gone)
	if m.worker != nil {
		c.sched.Lose(m.worker, blame && !c.stopping)
	}
	switch {
	case c.stopping:
	case m.node.Role == pb.RoleWorker && !m.leaving:
		c.log.Warn("a worker is lost; its closures run elsewhere", zap.Stringer("node", m.node), zap.String("why", why))
		c.note("lost", "%s is lost: %s", m.node, why)
	default:
		c.log.Info("a session has ended", zap.Stringer("node", m.node), zap.String("why", why))
	}
	if m.leaving {
		c.note("left", "%s left: %s", m.node, why)
	}
	if m.node.Role == pb.RoleServer {
		c.cluster.Probe()
		c.recheck.Ring()
	}
	c.membership.raise()
	c.config.Changed()
}

func (c *Coordinator) receiveFrom(m *member, stream pb.Coordinator_JoinServer) {
	for open := true; open; {
		message, err := stream.Recv()
		c.mu.Lock()
		if err != nil {
			c.carryOut(c.liveness.Disconnect(m.session))
		}
		open = c.members[m.session] != nil
		if open {
			c.hear(m, message)
		}
		c.mu.Unlock()
	}
}

func (c *Coordinator) hear(m *member, message *pb.FromNode) {
	c.liveness.Hear(m.session, message.Heartbeat)
	if message.Usage != nil {
		c.spent.add(m.usage, message.Usage)
		m.usage = message.Usage
	}
	if m.worker != nil {
		c.sched.Report(m.worker, message.Results)
	}
	if beat := message.Heartbeat; beat != nil && m.node.Role == pb.RoleWorker {
		c.hearHeartbeat(m, beat)
	}
	if message.Leaving {
		m.leaving = true
		if c.manager != nil && m.server != nil {
			m.server.Leaving, m.server.since = true, time.Now()
			c.hurryServers()
			c.requestRebalance()
		} else {
			c.drop(m, "it was told to stop", false)
		}
	}
}

func (c *Coordinator) hearHeartbeat(m *member, beat *pb.Heartbeat) {
	for key, present := range beat.Cached {
		if present {
			m.cached[key] = true
		} else {
			delete(m.cached, key)
		}
	}
	if beat.Ready && m.worker == nil {
		m.worker = &sched.Worker{Session: m.session, Node: m.node, Slots: int(m.hello.Slots), Wake: m.send.Ring}
		c.sched.Add(m.worker)
	}
}

func (c *Coordinator) sendTo(m *member, stream pb.Coordinator_JoinServer) {
	for {
		select {
		case <-m.send:
		case <-m.gone:
			return
		}
		for message := c.nextFor(m); message != nil; message = c.nextFor(m) {
			if stream.Send(message) != nil {
				return
			}
		}
	}
}

// nextFor takes a message from a member's outboxes. An abort never overtakes its task.
func (c *Coordinator) nextFor(m *member) *pb.ToNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	message, w := m.notice, m.worker
	m.notice = nil
	if w == nil || len(w.Tasks)+len(w.Abort) == 0 {
		return message
	}
	if message == nil {
		message = &pb.ToNode{}
	}
	n := rpc.Batch(w.Tasks, func(t *pb.Task) int { return 64 + len(t.Args) })
	message.Tasks, w.Tasks = w.Tasks[:n:n], w.Tasks[n:]
	if len(w.Tasks) == 0 {
		message.Abort, w.Tasks, w.Abort = w.Abort, nil, nil
	}
	return message
}
