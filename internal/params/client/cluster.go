package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

const firstRetry, slowestRetry = 5 * time.Millisecond, 100 * time.Millisecond

// Cluster holds one session's links to the servers. It identifies a server by its place in the generation's roster.
type Cluster struct {
	network             *rpc.Network
	generation, session uint64
	changed             func()
	running             sync.WaitGroup
	routes              atomic.Pointer[routes]
	// failed ends when no further map will come. Its cause is the *fault.Error that says why.
	failed    context.Context
	setFailed context.CancelCauseFunc

	mu sync.Mutex
	// links is nil at the places that were never reached.
	links  []*link
	closed bool
}

// routes is a map of partitions, indexed for cutting calls into requests.
type routes struct {
	version uint64
	narrow  bool
	// owners has each partition's link, and servers each link's partitions.
	owners  []*link
	servers []serverRoute
	// superseded closes when a newer map has been installed.
	superseded chan struct{}
}

type serverRoute struct {
	*link
	partitions []int
}

var errClosed = fault.New(codes.Canceled, "this node's session has ended")

// New returns a cluster with no server. It calls changed, from any goroutine,
// when a server first answers, stops taking pings, or turns out to have been replaced.
func New(network *rpc.Network, generation, session uint64, changed func()) *Cluster {
	c := &Cluster{network: network, generation: generation, session: session, changed: changed}
	c.failed, c.setFailed = context.WithCancelCause(context.Background())
	return c
}

// Reach starts a link to the server at a place, unless there has been one.
func (c *Cluster) Reach(place int, id uint64, addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.at(place)
	if *at != nil {
		return
	}
	if c.closed {
		*at = endedLink(place, errClosed)
		return
	}
	l := newLink(c.network, place, id, addr, c.changed)
	*at = l
	if l.conn != nil {
		c.running.Go(l.keepStream)
		c.running.Go(l.watch)
	}
}

// Route installs a newer map. It opens links to the servers that have joined it, and ends the links to those that have left.
func (c *Cluster) Route(layout *pb.Layout) {
	m, old := layout.Map, c.routes.Load()
	next := &routes{version: m.Version, narrow: layout.Narrow, superseded: make(chan struct{})}
	for place, server := range m.Servers {
		if placement.IsMember(m, place) {
			c.Reach(place, server.Id, server.Addr)
		}
	}
	links, led := c.all(), make([][]int, len(m.Servers))
	for partition, place := range placement.Primaries(m) {
		next.owners = append(next.owners, links[place])
		led[place] = append(led[place], partition)
	}
	for place, partitions := range led {
		if placement.IsMember(m, place) {
			next.servers = append(next.servers, serverRoute{links[place], partitions})
		}
	}
	c.routes.Store(next)
	if old == nil {
		return
	}
	close(old.superseded)
	for _, was := range old.servers {
		if !placement.IsMember(m, was.place) {
			c.Lose(was.place, &fault.Error{Code: codes.Unavailable, Origin: was.node, Message: "the server has left the job"})
		}
	}
}

func (c *Cluster) all() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.links)
}

// Lose ends the link to a server for good. Its pulls and pushes wait for another map, or for Fail.
func (c *Cluster) Lose(place int, err *fault.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.at(place)
	if l := *at; l != nil {
		l.end(err)
		err = l.endCause()
	}
	// A place is never used again, so it keeps only the cause, and the connection's memory is freed.
	*at = endedLink(place, err)
}

func (c *Cluster) at(place int) **link {
	for len(c.links) <= place {
		c.links = append(c.links, nil)
	}
	return &c.links[place]
}

// Fail says that no other map will come. Calls to lost servers then fail, each with its server's error.
func (c *Cluster) Fail(err *fault.Error) { c.setFailed(err) }

// Close fails what is still waiting, and returns once the links have ended.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.setFailed(errClosed)
	c.closed = true
	c.mu.Unlock()
	for _, l := range c.all() {
		if l != nil {
			l.end(errClosed)
		}
	}
	c.running.Wait()
}

// retryOnNewMap calls try with the current map. If that fails because a server is lost or a partition has moved, it
// waits for the next map and tries again.
func (c *Cluster) retryOnNewMap(ctx context.Context, try func(*routes) *fault.Error) *fault.Error {
	for {
		r := c.routes.Load()
		err := try(r)
		if err == nil || !fault.IsServerLost(err) && err.Reason != fault.Moved {
			return err
		}
		select {
		case <-r.superseded:
		case <-ctx.Done():
			return fault.From(ctx.Err(), fault.Node{})
		case <-c.failed.Done():
			if c.routes.Load() != r {
				continue
			}
			if cause := causeOf(c.failed); !fault.IsServerLost(err) || !fault.IsServerLost(cause) {
				return cause
			}
			return err
		}
	}
}
