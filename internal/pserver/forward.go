package pserver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/transport/rpc"
)

// couriers deliver the shard's outboxes, a goroutine for each.
type couriers struct {
	network *rpc.Network
	mu      sync.Mutex
	hired   map[*shard.Outbox]context.CancelFunc
	running sync.WaitGroup
}

// hire sees to it that these outboxes have a courier, and no others.
func (c *couriers) hire(outboxes func() []*shard.Outbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := outboxes()
	maps.DeleteFunc(c.hired, func(o *shard.Outbox, dismiss context.CancelFunc) bool {
		if !slices.Contains(open, o) {
			dismiss()
		}
		return !slices.Contains(open, o)
	})
	for _, o := range open {
		if c.hired[o] == nil {
			ctx, dismiss := context.WithCancel(context.Background())
			c.hired[o] = dismiss
			c.running.Go(func() { c.deliver(ctx, o) })
		}
	}
}

func (c *couriers) dismiss() {
	c.hire(func() []*shard.Outbox { return nil })
}

// deliver never gives up: the coordinator hears of a stall through its pings, and changes the map.
func (c *couriers) deliver(ctx context.Context, o *shard.Outbox) {
	conn, err := c.network.Dial(o.Peer.Addr)
	if err != nil {
		return
	}
	defer conn.Close()
	peer, pace := pb.NewParameterServerClient(conn), rpc.Pace(ctx, 5*time.Millisecond, 100*time.Millisecond)
	for ctx.Err() == nil {
		request := o.Next()
		if request == nil {
			select {
			case <-o.Ready:
			case <-ctx.Done():
			}
		} else if reply, err := peer.Control(ctx, request); err == nil && reply.Failure == nil {
			o.Ack(request)
			pace.Reset()
		} else {
			rpc.Pause(ctx, pace)
		}
	}
}

// settle waits until the other copies have all that a reply stands for.
func settle(ctx context.Context, pending *shard.PendingAcks) *fault.Error {
	for {
		progress, err := pending.Pending()
		if progress == nil {
			return err
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return fault.From(ctx.Err(), fault.Node{})
		}
	}
}
