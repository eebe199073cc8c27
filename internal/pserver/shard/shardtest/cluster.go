package shardtest

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/storage"
)

var lastID atomic.Uint64

// Cluster is a set of shards as one generation sees them. A copy of a Cluster reaches the same shards.
type Cluster struct {
	Shards     []*shard.Shard
	IDs        []uint64
	Generation uint64
	// Down, if set, says whether a control request fails to reach its server.
	Down func(server int, request *pb.ControlRequest) bool
	lost map[incarnation]*fault.Error
}

type incarnation struct{ server, generation uint64 }

// NewCluster returns empty shards that keep their checkpoints in a store.
func NewCluster(servers int, store storage.Store) Cluster {
	c := Cluster{lost: map[incarnation]*fault.Error{}}
	for range servers {
		id := lastID.Add(1)
		c.IDs, c.Shards = append(c.IDs, id), append(c.Shards, shard.New(id, func(string) storage.Store { return store }))
	}
	return c
}

// Roster implements recovery.Servers.
func (c Cluster) Roster() []placement.Server {
	roster := make([]placement.Server, len(c.IDs))
	for place, id := range c.IDs {
		roster[place] = placement.Server{ID: id, Lost: c.lost[incarnation{id, c.Generation}]}
	}
	return roster
}

// Each implements recovery.Servers.
func (c Cluster) Each(ctx context.Context, requests func(place int) *pb.ControlRequest) []*pb.ControlReply {
	replies := make([]*pb.ControlReply, len(c.Shards))
	for place, s := range c.Shards {
		r := requests(place)
		replies[place] = new(pb.ControlReply)
		if r == nil {
			continue
		}
		r.Server, r.Generation = c.IDs[place], c.Generation
		if c.Down != nil && c.Down(place, r) {
			// No shard has this id, so the answer is that of a lost server.
			r.Server = 0
		}
		replies[place] = s.Control(ctx, r)
		if err := FirstFailure(replies[place : place+1]); errors.Is(err, fault.ErrUnavailable) {
			c.lost[incarnation{c.IDs[place], c.Generation}] = fault.From(err, fault.Node{})
		}
	}
	return replies
}

// UntilLoss implements recovery.Servers.
func (c Cluster) UntilLoss(ctx context.Context, requests func(place int) *pb.ControlRequest) []*pb.ControlReply {
	return c.Each(ctx, requests)
}

// FirstFailure returns the error of a lost server if there is one, and else the first.
func FirstFailure(replies []*pb.ControlReply) error {
	var first error
	for _, reply := range replies {
		if reply.Failure != nil {
			err := fault.From(fault.Decode(reply.Failure), fault.Node{Role: pb.RoleServer})
			if fault.IsServerLost(err) {
				return err
			}
			if first == nil {
				first = err
			}
		}
	}
	return first
}

// Do runs ops as one request to each server. It forwards nothing to other copies.
func (c Cluster) Do(h frame.Header, owners []uint32, ops ...Op) error {
	h.Generation, h.Map = c.Generation, math.MaxUint64
	for _, r := range Split(h, owners, c.IDs, ops...) {
		reply, err := r.Serve(c.Shards[r.Server], &shard.PendingAcks{})
		if err != nil {
			return err
		}
		r.Scatter(reply)
	}
	return nil
}
