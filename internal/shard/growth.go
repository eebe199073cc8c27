package shard

import (
	"github.com/muster/muster/internal/frame"
	"github.com/muster/muster/internal/variable"
)

// Grows returns the name of a table in which a request writes a key that has
// no row, or "". It is "" too for a request that Serve would refuse.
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
	table, isTable := p.shares[id].(*variable.Table)
	return isTable && table.Lacks(keys)
}
