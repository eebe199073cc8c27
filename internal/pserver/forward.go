package pserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/compute/shm"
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

// deliver keeps a stream open for an outbox until ctx ends. It never declares the peer lost: the coordinator learns of a
// stall through its pings, and changes the map.
func (f *forwarders) deliver(ctx context.Context, o *shard.Outbox) {
	conn, err := f.network.Dial(o.Peer.Addr)
	if err != nil {
		return
	}
	defer conn.Close()
	peer := pb.NewParameterServerClient(conn)
	pace := rpc.Pace(ctx, 5*time.Millisecond, 100*time.Millisecond)
	for {
		if answered := f.stream(ctx, peer, o); answered {
			pace.Reset()
		}
		if !rpc.Pause(ctx, pace) {
			return
		}
	}
}

// stream sends forwards without waiting for their acknowledgements, until something breaks. It reports whether any came.
func (f *forwarders) stream(ctx context.Context, peer pb.ParameterServerClient, o *shard.Outbox) (answered bool) {
	var sender sync.WaitGroup
	defer o.Rewind()
	defer sender.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, arena := f.network.Offer(ctx)
	stream, err := peer.Follow(ctx)
	if err == nil && rpc.Accepted(stream) {
		o.Share(arena)
	} else {
		arena.Close()
	}
	if err != nil {
		return false
	}
	sender.Go(func() {
		defer cancel()
		sendForwards(ctx, stream, o)
	})
	for {
		ack, err := stream.Recv()
		if err != nil {
			return answered
		}
		o.Ack(ack.Number)
		answered = true
	}
}

func sendForwards(ctx context.Context, stream pb.ParameterServer_FollowClient, o *shard.Outbox) {
	for {
		forward, pushes := o.Next()
		if forward == nil {
			select {
			case <-o.Ready:
				continue
			case <-ctx.Done():
				return
			}
		}
		if stream.Send(forward) != nil {
			return
		}
		if len(pushes) > 0 && stream.SendMsg(&rpc.Raw{BufferSlice: mem.BufferSlice{mem.SliceBuffer(pushes)}}) != nil {
			return
		}
	}
}

// Follow applies one primary's forwards in order, and acknowledges each.
func (s *server) Follow(stream pb.ParameterServer_FollowServer) error {
	mapping := s.config.Network.Accept(stream)
	defer mapping.Close()
	for {
		forward, err := stream.Recv()
		if err != nil {
			return err
		}
		s.logIfMisaddressed(stream.Context(), forward.To)
		if err := s.follow(stream, forward, mapping); err != nil {
			return err
		}
		if err := stream.Send(&pb.Acknowledgement{Number: forward.Number}); err != nil {
			return err
		}
		s.shard.CatchUp()
	}
}

// follow finds a forward's pushes, in shared memory or on the stream, and gives them to the shard.
func (s *server) follow(stream grpc.ServerStream, forward *pb.Forward, mapping shm.Mapping) error {
	var pushes []byte
	switch {
	case forward.At != 0:
		var ok bool
		if pushes, ok = mapping.Slice(forward.At, int(forward.Bytes)); !ok {
			return status.Error(codes.InvalidArgument, "a forward lies outside the shared memory")
		}
	case forward.Bytes > 0:
		var raw rpc.Raw
		if err := stream.RecvMsg(&raw); err != nil {
			return err
		}
		// The message is copied because gRPC's buffers are neither contiguous nor aligned.
		message := rpc.Buffers.Get(raw.Len())
		defer rpc.Buffers.Put(message)
		raw.CopyTo(*message)
		raw.Free()
		pushes = *message
	}
	if refusal := s.shard.Follow(forward, pushes); refusal != nil {
		return refusal
	}
	return nil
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
