package shardtest

import (
	"context"
	"sync/atomic"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/shard"
	"github.com/muster/muster/internal/storage"
)

var lastID atomic.Uint64

// Cluster is shards as one generation sees them. A copy reaches the same shards.
type Cluster struct {
	Shards     []*shard.Shard
	IDs        []uint64
	Generation uint64
	// Down, if set, says whether a control request fails to reach its server.
	Down func(server int, request *pb.ControlRequest) bool
}

// NewCluster returns empty shards that keep their checkpoints in a store.
func NewCluster(servers int, store storage.Store) Cluster {
	var c Cluster
	for range servers {
		id := lastID.Add(1)
		c.IDs, c.Shards = append(c.IDs, id), append(c.Shards, shard.New(id, func(string) storage.Store { return store }))
	}
	return c
}

// Count implements steward.Servers.
func (c Cluster) Count() int { return len(c.Shards) }

// Each implements steward.Servers.
func (c Cluster) Each(ctx context.Context, request func(server int) *pb.ControlRequest) ([]*pb.ControlReply, error) {
	replies := make([]*pb.ControlReply, len(c.Shards))
	for server, s := range c.Shards {
		r := request(server)
		r.Server, r.Generation = c.IDs[server], c.Generation
		if c.Down != nil && c.Down(server, r) {
			// No shard has this id, so the answer is that of a lost server.
			r.Server = 0
		}
		replies[server] = s.Control(ctx, r)
	}
	return replies, FirstFailure(replies)
}

// FirstFailure returns the error of a lost server if there is one, and else the first.
func FirstFailure(replies []*pb.ControlReply) error {
	var first error
	for _, reply := range replies {
		if reply.Failure != nil {
			err := fault.From(fault.Decode(reply.Failure), fault.Node{Role: fault.Server})
			if err.ServerLost() {
				return err
			}
			if first == nil {
				first = err
			}
		}
	}
	return first
}

// Do runs ops as one request to each server.
func (c Cluster) Do(h frame.Header, owners []uint32, ops ...Op) error {
	h.Generation = c.Generation
	for _, r := range Split(h, owners, c.IDs, ops...) {
		reply, err := r.Serve(c.Shards[r.Server])
		if err != nil {
			return err
		}
		r.Scatter(reply)
	}
	return nil
}
