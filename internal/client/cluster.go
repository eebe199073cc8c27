package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/rpc"
)

const firstRetry, slowestRetry = 5 * time.Millisecond, 100 * time.Millisecond

// Cluster is one session's links to the servers.
type Cluster struct {
	generation, session uint64
	links               []*link
	owners              []uint32
	narrow              bool
	running             sync.WaitGroup
}

// Connect starts reaching the servers of a layout. It calls changed, from any
// goroutine, when a server first answers or turns out to have been replaced.
func Connect(generation, session uint64, layout *pb.Layout, changed func()) (*Cluster, error) {
	c := &Cluster{generation: generation, session: session, narrow: layout.Narrow}
	for _, server := range layout.Servers {
		l, err := newLink(server, changed)
		if err != nil {
			c.Close()
			return nil, fmt.Errorf("server %s: %w", server.Addr, err)
		}
		c.links = append(c.links, l)
		c.running.Go(l.carry)
		c.running.Go(l.watch)
	}
	c.Assign(layout.Owners)
	return c, nil
}

// Assign gives each partition its server. It comes once, before any pull or push.
func (c *Cluster) Assign(owners []uint32) {
	c.owners = owners
	for partition, server := range owners {
		c.links[server].partitions = append(c.links[server].partitions, partition)
	}
}

// Lose fails every call to the server that err comes from, now and later.
func (c *Cluster) Lose(err *fault.Error) {
	for _, l := range c.links {
		if l.node == err.Origin {
			l.end(err)
		}
	}
}

// Close fails what is still waiting, and returns once the links have ended.
func (c *Cluster) Close() {
	for _, l := range c.links {
		l.end(fault.New(codes.Canceled, "this node's session has ended"))
	}
	c.running.Wait()
}

// Count returns the number of servers.
func (c *Cluster) Count() int { return len(c.links) }

// Each sends every server its request, and waits for them all. A lost server outranks other errors.
func (c *Cluster) Each(ctx context.Context, request func(server int) *pb.ControlRequest) ([]*pb.ControlReply, error) {
	replies, errs := make([]*pb.ControlReply, len(c.links)), make([]*fault.Error, len(c.links))
	var sending sync.WaitGroup
	for server := range c.links {
		r := request(server)
		if server < len(c.links)-1 {
			sending.Go(func() { replies[server], errs[server] = c.control(ctx, server, r) })
		} else {
			replies[server], errs[server] = c.control(ctx, server, r)
		}
	}
	sending.Wait()
	var worst *fault.Error
	for _, err := range errs {
		if worst == nil || err.ServerLost() && !worst.ServerLost() {
			worst = err
		}
	}
	if worst != nil {
		return nil, worst
	}
	return replies, nil
}

// control retries until the server answers, is lost, or ctx ends.
func (c *Cluster) control(ctx context.Context, server int, request *pb.ControlRequest) (*pb.ControlReply, *fault.Error) {
	l := c.links[server]
	request.Server, request.Generation = l.id, c.generation
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	var pace backoff.BackOff
	for l.ctx.Err() == nil {
		reply, err := l.api.Control(ctx, request)
		refusal := l.decode(reply.GetFailure())
		if status.Code(err) == codes.ResourceExhausted {
			return nil, fault.From(err, l.node)
		}
		if err == nil && !refusal.ServerLost() {
			return reply, refusal
		}
		if pace == nil {
			pace = rpc.Pace(ctx, firstRetry, slowestRetry)
		}
		l.probe.Ring()
		if !rpc.Pause(ctx, pace) && l.ctx.Err() == nil {
			return nil, fault.From(ctx.Err(), fault.Node{})
		}
	}
	return nil, l.verdict()
}
