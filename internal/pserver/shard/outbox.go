package shard

import (
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
)

// Outbox queues the forwards for one other server, in the order in which they were applied here. To deliver it, send
// what Next returns until the peer accepts it, and then call Ack.
type Outbox struct {
	Peer *pb.Map_Server
	// Ready receives a value when there is a new batch. It has room for one.
	Ready chan struct{}
	from  *pb.Map_Server

	mu      sync.Mutex
	batches []*pb.Forward
	// Batches are numbered from 1. Pushes are appended to the last batch until Next has taken it.
	last, taken, acked uint64
	// failed makes every wait return an error. It is set when a restore has emptied the shard, or the peer may never answer.
	failed   bool
	progress chan struct{}
}

// newBatch queues an empty batch and returns it. The caller holds mu.
func (o *Outbox) newBatch() *pb.Forward {
	o.last++
	batch := &pb.Forward{From: o.from.Id, FromIncarnation: o.from.Incarnation, ToIncarnation: o.Peer.Incarnation, Number: o.last}
	o.batches = append(o.batches, batch)
	select {
	case o.Ready <- struct{}{}:
	default:
	}
	return batch
}

// addPush queues one partition's share of a push.
func (o *Outbox) addPush(h *frame.Header, ops []frame.Share) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.batches); o.taken == o.last || o.batches[n-1].Part != nil || len(o.batches[n-1].Pushes) >= pb.ChunkBytes {
		o.newBatch()
	}
	batch := o.batches[len(o.batches)-1]
	batch.Pushes = frame.AppendPush(batch.Pushes, h, ops)
}

func (o *Outbox) addPart(part *pb.Forward_Part) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.newBatch().Part = part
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
		o.acked = o.batches[0].Number
		o.batches[0] = nil
		o.batches = o.batches[1:]
		o.wakeWaiters()
	}
}

func (o *Outbox) wakeWaiters() {
	if o.progress != nil {
		close(o.progress)
		o.progress = nil
	}
}

func (o *Outbox) setFailed(failed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = failed
	o.wakeWaiters()
}

// close drops the batches and wakes all waiters. Their waits succeed unless failed is set, because a peer that has left
// the map needs no forwards.
func (o *Outbox) close(failed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.batches = nil
	o.taken, o.acked = o.last, o.last
	o.failed = failed
	o.wakeWaiters()
}

// PendingAcks lists the forwards that must be acknowledged before a reply may be sent. The zero value is empty.
type PendingAcks struct{ marks []mark }

type mark struct {
	outbox *Outbox
	number uint64
}

// include adds every batch that an outbox has been given so far.
func (acks *PendingAcks) include(o *Outbox) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(acks.marks, func(m mark) bool { return m.outbox == o }); i >= 0 {
		acks.marks[i].number = o.last
	} else if o.acked < o.last {
		acks.marks = append(acks.marks, mark{o, o.last})
	}
}

// Pending returns nil once every forward has been acknowledged. Until then it returns a channel that closes when it is
// worth asking again. After an error the reply must not be sent.
func (acks *PendingAcks) Pending() (<-chan struct{}, *fault.Error) {
	for ; len(acks.marks) > 0; acks.marks = acks.marks[:len(acks.marks)-1] {
		if progress, err := acks.marks[len(acks.marks)-1].pending(); progress != nil || err != nil {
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
	case o.failed:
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

// Outboxes returns the open outboxes. It takes no lock that a busy server holds.
func (s *Shard) Outboxes() []*Outbox {
	if open := s.outboxes.Load(); open != nil {
		return *open
	}
	return nil
}

// PendingAcksOf returns the forwards that must be acknowledged before a control request is answered.
func (s *Shard) PendingAcksOf(request *pb.ControlRequest) (acks PendingAcks) {
	// A revocation waits too, or a promotion could later undo a revoked closure's last push.
	if request.GetHandOver() != nil || len(request.GetTidy().GetRevoked()) > 0 {
		for _, o := range s.Outboxes() {
			acks.include(o)
		}
	}
	return acks
}

// awaited returns, for each peer with unacknowledged batches, how many batches it has acknowledged.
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
