package overlay

import "github.com/muster/muster/internal/compute"

// View is a table as it was after some step. It is safe for concurrent use, until [Table.Reclaim] is given a later step.
type View struct {
	table *Table
	step  uint32
}

// Lookup fills a row for each key, with zeros if the table lacks it.
func (v View) Lookup(rows []float32, keys []uint64, width int) {
	// The keys from unchanged on are looked up in the base together.
	unchanged := 0
	for i, key := range keys {
		r := v.find(key)
		if r == nil {
			continue
		}
		if unchanged < i {
			v.table.base.Lookup(rows[unchanged*width:], keys[unchanged:i], width)
		}
		unchanged = i + 1
		if into := rows[i*width:][:width]; r.evicted() {
			clear(into)
		} else {
			copy(into, r.values())
		}
	}
	v.table.base.Lookup(rows[unchanged*width:], keys[unchanged:], width)
}

// Has reports whether the table has a row for a key.
func (v View) Has(key uint64) bool {
	if r := v.find(key); r != nil {
		return !r.evicted()
	}
	return v.table.base.Has(key)
}

// find returns nil for a key that had not changed by the view's step.
func (v View) find(key uint64) record {
	hash := compute.HashKey(key)
	_, id := v.table.segmentOf(hash).slots.Load().find(key, hash)
	for id != 0 {
		r := v.table.records.at(id)
		if r.step() <= v.step {
			return r
		}
		id = r.older()
	}
	return nil
}
