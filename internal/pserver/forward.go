package pserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/transport/rpc"
)

// forwarders send the shard's outboxes to the other servers, with one goroutine for each outbox.
type forwarders struct {
	network *rpc.Network
	mu      sync.Mutex
	cancels map[*shard.Outbox]context.CancelFunc
	running sync.WaitGroup
}

// update starts a goroutine for each open outbox that has none, and cancels those of closed outboxes. It lists the
// outboxes under its lock, so that an older list never overrides a newer one.
func (f *forwarders) update(outboxes func() []*shard.Outbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	open := outboxes()
	for o, cancel := range f.cancels {
		if !slices.Contains(open, o) {
			cancel()
			delete(f.cancels, o)
		}
	}
	for _, o := range open {
		if f.cancels[o] == nil {
			ctx, cancel := context.WithCancel(context.Background())
			f.cancels[o] = cancel
			f.running.Go(func() { f.deliver(ctx, o) })
		}
	}
}

// stop cancels all the goroutines and waits for them.
func (f *forwarders) stop() {
	f.update(func() []*shard.Outbox { return nil })
	f.running.Wait()
}

// deliver sends an outbox's batches in order, and retries until ctx ends. It never declares the peer lost: the
// coordinator learns of a stall through its pings, and changes the map.
func (f *forwarders) deliver(ctx context.Context, o *shard.Outbox) {
	conn, err := f.network.Dial(o.Peer.Addr)
	if err != nil {
		return
	}
	defer conn.Close()
	peer := pb.NewParameterServerClient(conn)
	pace := rpc.Pace(ctx, 5*time.Millisecond, 100*time.Millisecond)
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

// awaitAcks waits until the other copies have acknowledged every push that a reply will confirm.
func awaitAcks(ctx context.Context, pending *shard.PendingAcks) *fault.Error {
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
