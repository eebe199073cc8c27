package shard

import (
	"fmt"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// A new row takes at most about this many times the bytes of the push that creates it.
const rowPerPush = 4

// MostGrowth returns about the most bytes that a request's new rows can take. It takes no lock unless the request sets rows.
func (s *Shard) MostGrowth(request *frame.Request) int {
	bytes := rowPerPush * int(request.Bytes)
	for i := range request.Shares {
		// The bytes of a Set say little, as it may hold one narrow part of a joint table's rows.
		if op := &request.Shares[i]; op.Kind == frame.Set && len(op.IDs) > 0 {
			bytes += len(op.IDs) * s.rowBytes(op.Variable)
		}
	}
	return bytes
}

// rowBytes returns the most that a row of a table takes, or 0 if there is no such table.
func (s *Shard) rowBytes(id uint64) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if rule := s.rules[id]; rule.IsTable() {
		return rule.RowBytes()
	}
	return 0
}

// Grows returns the name of a table to which a request would add a row. It returns "" if there is none, or if Serve
// would refuse the request.
func (s *Shard) Grows(request *frame.Request) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.admit(request) != nil {
		return ""
	}
	for _, op := range request.Shares {
		if op.Kind.Writes() && s.partitions[op.Partition].lacks(op.Variable, op.IDs) {
			return s.rules[op.Variable].Name
		}
	}
	return ""
}

func (p *partition) lacks(id uint64, keys []uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	table := variable.TableOf(p.shares[id])
	return table != nil && table.Lacks(keys)
}

// newShares creates the shares of new variables, indexed by partition and then by id. It does not change the shard, so
// a refusal needs no undoing.
func (c *contents) newShares(rules []*variable.Rule) ([]map[uint64]variable.Share, *fault.Error) {
	shares := make([]map[uint64]variable.Share, len(c.partitions))
	for number, p := range c.partitions {
		if p == nil {
			continue
		}
		shares[number] = map[uint64]variable.Share{}
		for _, rule := range rules {
			if bytes := rule.NewShareBytes(number); bytes > 0 {
				if refusal := c.space.Grow(bytes, fmt.Sprintf("variable %q cannot be created", rule.Name)); refusal != nil {
					return nil, refusal
				}
			}
			rule.AddShares(shares[number], number)
		}
	}
	return shares, nil
}

// commitBytes is about the most that a commit allocates: the sum of a table's pushes, and a new row for each of their keys.
// The caller holds the lock.
func (p *partition) commitBytes(stream ledger.Stream) (bytes int) {
	for _, push := range p.held[stream] {
		for _, op := range push {
			if len(op.IDs) > 0 {
				bytes += 4 * len(op.Values)
			}
		}
	}
	return bytes
}

// size returns the bytes of a whole copy of the partition. The caller holds mu.
func (p *partition) size() (bytes int) {
	for _, share := range p.shares {
		whole, _, _ := share.Sizes()
		bytes += whole
	}
	return bytes
}

// room checks, before a partition is sent here, that there is memory for it. A partition is received in full before it
// is decoded, so for a moment it takes twice its size.
func (s *Shard) room(request *pb.ControlRequest, bytes int) *fault.Error {
	const refusal = "the server cannot take another partition"
	var space spool.Space
	if err := s.reading(request, func() { space = s.space }); err != nil {
		return err
	}
	if err := space.Grow(bytes, refusal); err != nil {
		return err
	}
	return space.Borrow(2*bytes, refusal)
}
