package sim

import (
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
)

// forwarding is one stream of an outbox's forwards. It keeps them in order, and carries nothing after one is lost or
// refused. What it already carries still arrives after the sender has given it up, as at a server that was frozen.
type forwarding struct {
	*sharing
	// arrival is when the latest forward arrives.
	arrival       int
	acked         uint64
	lost, refused bool
}

// awaitAcks starts delivering the server's forwards, and runs reply once the pending ones are acknowledged.
func (s *server) awaitAcks(pending shard.PendingAcks, reply func(failed *fault.Error)) {
	s.spawn(func() {
		var failure *fault.Error
		s.wait(func() bool {
			var progress <-chan struct{}
			progress, failure = pending.Pending()
			s.deliverReady()
			return progress == nil
		})
		reply(failure)
	})
}

func (s *server) deliverReady() {
	for _, o := range s.Outboxes() {
		select {
		case <-o.Ready:
			s.deliver(o)
		default:
		}
	}
}

// deliver sends all that is due, and starts another stream if an acknowledgement takes too long.
func (s *server) deliver(o *shard.Outbox) {
	w, stream := s.world, s.forwarding[o]
	if stream == nil {
		stream = &forwarding{sharing: w.newSharing(forwardArenaBytes)}
		s.forwarding[o] = stream
		o.Share(stream.arena)
	}
	var last uint64
	for forward, pushes := o.Next(); forward != nil; forward, pushes = o.Next() {
		s.forward(o, stream, forward, pushes)
		last = forward.Number
	}
	moot := func() bool { return stream.acked >= last || s.forwarding[o] != stream }
	w.schedule(event{at: w.now + retryAfter, owner: s.process, moot: moot, run: func() {
		o.Rewind()
		delete(s.forwarding, o)
		if !w.over() && slices.Contains(s.Outboxes(), o) {
			s.deliver(o)
		}
	}})
}

func (s *server) forward(o *shard.Outbox, stream *forwarding, forward *pb.Forward, pushes []byte) {
	w, peer := s.world, s.world.byID[o.Peer.Id]
	stream.lost = stream.lost || w.chance(w.badPercent)
	if stream.lost {
		return
	}
	stream.arrival = max(stream.arrival, w.now+w.delay())
	peer.after(stream.arrival-w.now, func() {
		if stream.refused {
			return
		}
		received := frame.Aligned(slices.Clone(pushes))
		if forward.At != 0 {
			received, _ = stream.mapping.Slice(forward.At, int(forward.Bytes))
			w.sharedForwards++
		}
		stream.refused = peer.Follow(forward, received) != nil
		if stream.refused {
			return
		}
		scribble(received)
		peer.CatchUp()
		w.transmit(s.process, func() {
			if s.forwarding[o] == stream {
				stream.acked = max(stream.acked, forward.Number)
				o.Ack(forward.Number)
			}
		})
	})
}
