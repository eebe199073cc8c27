package shard

import (
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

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

// Pending has the forwards sent, and returns nil once every one has been acknowledged. Until then it returns a channel that
// closes when it is worth asking again. After an error the reply must not be sent.
func (acks *PendingAcks) Pending() (<-chan struct{}, *fault.Error) {
	for _, m := range acks.marks {
		m.outbox.mu.Lock()
		m.outbox.makeDue(m.number)
		m.outbox.mu.Unlock()
	}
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

// awaited returns, for each peer that owes acknowledgements, how many batches it has acknowledged.
func (s *Shard) awaited() map[uint64]uint64 {
	awaited := map[uint64]uint64{}
	for _, o := range s.Outboxes() {
		o.mu.Lock()
		if o.acked < o.due {
			awaited[o.Peer.Id] = o.acked
		}
		o.mu.Unlock()
	}
	return awaited
}
