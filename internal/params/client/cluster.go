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

// Cluster is one session's links to the servers, which it knows by their places in the generation's roster.
type Cluster struct {
	network             *rpc.Network
	generation, session uint64
	changed             func()
	running             sync.WaitGroup
	routes              atomic.Pointer[routes]
	// The cause of doomed is the *fault.Error after which no map will come.
	doomed context.Context
	doom   context.CancelCauseFunc

	mu sync.Mutex
	// links is nil at the places that were never reached.
	links  []*link
	closed bool
}

// routes is a map in the form that calls are cut by.
type routes struct {
	version uint64
	narrow  bool
	// owners has each partition's link, and legs each link's partitions.
	owners []*link
	legs   []leg
	// superseded closes when there is a newer one.
	superseded chan struct{}
}

type leg struct {
	*link
	partitions []int
}

var errClosed = fault.New(codes.Canceled, "this node's session has ended")

// New returns a cluster with no server. It calls changed, from any goroutine,
// when a server first answers, stops taking pings, or turns out to have been replaced.
func New(network *rpc.Network, generation, session uint64, changed func()) *Cluster {
	c := &Cluster{network: network, generation: generation, session: session, changed: changed}
	c.doomed, c.doom = context.WithCancelCause(context.Background())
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
		c.running.Go(l.carry)
		c.running.Go(l.watch)
	}
}

// Route has calls go by a newer map. It links to the servers that are new in it, and lets go of those that have left.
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
		next.owners, led[place] = append(next.owners, links[place]), append(led[place], partition)
	}
	for place, partitions := range led {
		if placement.IsMember(m, place) {
			next.legs = append(next.legs, leg{links[place], partitions})
		}
	}
	c.routes.Store(next)
	if old == nil {
		return
	}
	close(old.superseded)
	for _, was := range old.legs {
		if !placement.IsMember(m, was.place) {
			was.end(&fault.Error{Code: codes.Unavailable, Origin: was.node, Message: "the server has left the job"})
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
	if l := c.at(place); *l == nil {
		*l = endedLink(place, err)
	} else {
		(*l).end(err)
	}
}

func (c *Cluster) at(place int) **link {
	for len(c.links) <= place {
		c.links = append(c.links, nil)
	}
	return &c.links[place]
}

// Fail says that no other map will come. Calls to lost servers then fail, each with its server's error.
func (c *Cluster) Fail(err *fault.Error) { c.doom(err) }

// Close fails what is still waiting, and returns once the links have ended.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.doom(errClosed)
	c.closed = true
	c.mu.Unlock()
	for _, l := range c.all() {
		if l != nil {
			l.end(errClosed)
		}
	}
	c.running.Wait()
}

// persist tries something by one map after another, for as long as it fails only for where it went.
func (c *Cluster) persist(ctx context.Context, try func(*routes) *fault.Error) *fault.Error {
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
		case <-c.doomed.Done():
			if c.routes.Load() != r {
				continue
			}
			if doom := causeOf(c.doomed); !fault.IsServerLost(err) || !fault.IsServerLost(doom) {
				return doom
			}
			return err
		}
	}
}
