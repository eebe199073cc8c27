package shard

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
)

// inbox receives one peer's forwards, and applies each of them once and in order.
type inbox struct {
	mu    sync.Mutex
	heard uint64
	// parts holds the pieces of a partition that is being moved here, and size is their total length.
	parts []io.Reader
	size  int64
	// request is reused for parsing.
	request frame.Request
}

// arrival is a partition that has been received in full. The next map may assign it to this server.
type arrival struct {
	number int
	*partition
}

func (a *arrival) of(number int) *partition {
	if a == nil || a.number != number {
		return nil
	}
	return a.partition
}

// Follow takes the pushes that a primary has forwarded. It checks no generation, session or ticket, because the
// primary has already decided, and a copy that decided for itself could diverge. A server that has been replaced is not
// in the map, so its forwards are never acknowledged.
//
// The pushes must be aligned. They may be overwritten once Follow has returned, and those of a repeat are never read.
func (s *Shard) Follow(f *pb.Forward, pushes []byte) *fault.Error {
	if err := s.checkIdentity(f.To); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	in := s.inboxes[peerKey{f.GetFrom(), f.GetFromIncarnation()}]
	if in == nil || f.ToIncarnation != s.self.Incarnation {
		return errMoved("the sender is not in this server's map")
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if f.Number != in.heard+1 {
		if f.Number > in.heard {
			return fault.New(codes.FailedPrecondition, "forward %d has come before %d", f.Number, in.heard+1)
		}
		return nil
	}
	if err := s.receivePart(in, f.Part); err != nil {
		return fault.From(err, fault.Node{})
	}
	for len(pushes) > 0 {
		var err error
		if pushes, err = in.request.Parse(pushes); err != nil || len(in.request.Shares) == 0 {
			return fault.New(codes.InvalidArgument, "a forward is malformed")
		}
		s.replay(&in.request)
	}
	in.heard++
	return nil
}

func (s *Shard) receivePart(in *inbox, part *pb.Forward_Part) error {
	if part == nil {
		return nil
	}
	if part.Map != s.placed.Version {
		// The map has changed since this part was sent, so the move was abandoned.
		in.parts, in.size = nil, 0
		return nil
	}
	in.parts = append(in.parts, bytes.NewReader(part.Data))
	in.size += int64(len(part.Data))
	if !part.Last {
		return nil
	}
	whole, size := io.MultiReader(in.parts...), in.size
	in.parts, in.size = nil, 0
	p := newPartition()
	for _, rule := range s.rules {
		rule.AddShares(p.shares, int(part.Partition))
	}
	if err := p.decode(s.space, whole, size); err != nil {
		return err
	}
	s.noteEra(part.Era)
	s.arrived.Store(&arrival{int(part.Partition), p})
	return nil
}

// replay takes one partition's share of a forwarded push. It ignores a partition, group or variable that is no longer here.
func (s *Shard) replay(push *frame.Request) {
	number := int(push.Shares[0].Partition)
	p := s.arrived.Load().of(number)
	if p == nil && number < len(s.partitions) {
		p = s.partitions[number]
	}
	if p == nil || !s.groups[push.Stream.Group] {
		return
	}
	ops := slices.DeleteFunc(push.Shares, func(op frame.Share) bool {
		share := p.shares[op.Variable]
		return share == nil || !op.Kind.Writes() || !share.Fits(&op.Op)
	})
	s.noteEra(push.Era)
	p.mu.Lock()
	defer p.mu.Unlock()
	if push.Round > 0 {
		p.hold(push.Name(), ops)
		return
	}
	p.ledger.Add(push.Name())
	p.postpone(&push.Header, ops)
}
