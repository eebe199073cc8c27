package shard

import (
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// Outbox is what a shard owes one other server, in the order in which it was
// applied here. The caller delivers it: Next, until the peer accepts, and then Ack.
type Outbox struct {
	Peer *pb.Map_Server
	// Ready rings when there is something new.
	Ready rpc.Bell
	from  *pb.Map_Server

	mu      sync.Mutex
	batches []*pb.Forward
	// Batches are numbered from 1. The last is added to until it is taken.
	last, taken, acked uint64
	// void fails every wait: the outbox went with all of the shard's contents, or its peer may never answer.
	void     bool
	progress chan struct{}
}

// next returns a new batch. The caller holds mu.
func (o *Outbox) next() *pb.Forward {
	o.last++
	batch := &pb.Forward{From: o.from.Id, FromIncarnation: o.from.Incarnation, ToIncarnation: o.Peer.Incarnation, Number: o.last}
	o.batches = append(o.batches, batch)
	o.Ready.Ring()
	return batch
}

// addPush queues one partition's share of a push.
func (o *Outbox) addPush(h *frame.Header, ops []frame.Share) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.batches); o.taken == o.last || o.batches[n-1].Part != nil || len(o.batches[n-1].Pushes) >= rpc.Chunk {
		o.next()
	}
	batch := o.batches[len(o.batches)-1]
	batch.Pushes = frame.AppendPush(batch.Pushes, h, ops)
}

func (o *Outbox) addPart(part *pb.Forward_Part) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.next().Part = part
}

// Next returns the oldest batch that has not been acknowledged, or nil.
func (o *Outbox) Next() *pb.ControlRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.batches) == 0 {
		return nil
	}
	o.taken = o.batches[0].Number
	return &pb.ControlRequest{Server: o.Peer.Id, Op: &pb.ControlRequest_Forward{Forward: o.batches[0]}}
}

// Ack says that the peer has accepted what Next returned.
func (o *Outbox) Ack(request *pb.ControlRequest) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.batches) > 0 && o.batches[0] == request.GetForward() {
		o.acked, o.batches[0], o.batches = o.batches[0].Number, nil, o.batches[1:]
		o.announce()
	}
}

func (o *Outbox) announce() {
	if o.progress != nil {
		close(o.progress)
		o.progress = nil
	}
}

func (o *Outbox) setVoid(void bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.void = void
	o.announce()
}

// close releases all who wait. Unless void, the peer has left the map, and so needs nothing.
func (o *Outbox) close(void bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.batches, o.taken, o.acked, o.void = nil, o.last, o.last, void
	o.announce()
}

// PendingAcks is the forwards that must arrive before a reply may be sent. The zero value owes nothing.
type PendingAcks struct{ marks []mark }

type mark struct {
	outbox *Outbox
	number uint64
}

// include covers all that an outbox has been given so far.
func (d *PendingAcks) include(o *Outbox) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(d.marks, func(m mark) bool { return m.outbox == o }); i >= 0 {
		d.marks[i].number = o.last
	} else if o.acked < o.last {
		d.marks = append(d.marks, mark{o, o.last})
	}
}

// Pending returns nil once the pending is paid, and until then a channel that closes when it is worth asking again.
// After an error the reply must not be sent.
func (d *PendingAcks) Pending() (<-chan struct{}, *fault.Error) {
	for ; len(d.marks) > 0; d.marks = d.marks[:len(d.marks)-1] {
		if progress, err := d.marks[len(d.marks)-1].pending(); progress != nil || err != nil {
			return progress, err
		}
	}
	return nil, nil
}

func (m mark) pending() (<-chan struct{}, *fault.Error) {
	o := m.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.void:
		return nil, errMoved("the other copies may not have the push")
	case o.acked >= m.number:
		return nil, nil
	case o.progress == nil:
		o.progress = make(chan struct{})
	}
	return o.progress, nil
}

func errMoved(format string, args ...any) *fault.Error {
	err := fault.New(codes.FailedPrecondition, format, args...)
	err.Reason = fault.Moved
	return err
}

// Outboxes returns those that are open. It takes no lock that a busy server holds.
func (s *Shard) Outboxes() []*Outbox {
	if open := s.outboxes.Load(); open != nil {
		return *open
	}
	return nil
}

// PendingAcksOf returns what must have arrived before the reply to a control request is sent.
func (s *Shard) PendingAcksOf(request *pb.ControlRequest) (d PendingAcks) {
	// A revoked closure's last push must not be undone by a promotion either.
	if request.GetHandOver() != nil || len(request.GetTidy().GetRevoked()) > 0 {
		for _, o := range s.Outboxes() {
			d.include(o)
		}
	}
	return d
}

// awaited gives, for each peer that owes an acknowledgement, how many it has sent.
func (s *Shard) awaited() map[uint64]uint64 {
	awaited := map[uint64]uint64{}
	for _, o := range s.Outboxes() {
		o.mu.Lock()
		if o.acked < o.last {
			awaited[o.Peer.Id] = o.acked
		}
		o.mu.Unlock()
	}
	return awaited
}
