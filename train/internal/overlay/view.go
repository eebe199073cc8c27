package overlay

import (
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// View is a table as it was after some step. It is safe for concurrent use, until [Table.Reclaim] is given a later step.
type View struct {
	table *Table
	step  uint32
}

// atOnce is how many keys are looked up in stages, so that their waits for memory overlap.
const atOnce = 64

// Lookup fills a row for each key, with zeros if the table lacks it.
func (v View) Lookup(rows []float32, keys []uint64, width int) {
	for first := 0; first < len(keys); first += atOnce {
		v.lookupSome(rows[first*width:], keys[first:min(first+atOnce, len(keys))], width)
	}
}

func (v View) lookupSome(rows []float32, keys []uint64, width int) {
	t := v.table
	var (
		hashes, unchanged [atOnce]uint64
		ids               [atOnce]uint32
	)
	for i, key := range keys {
		hashes[i] = compute.HashKey(key)
		slots := *t.segmentOf(hashes[i]).slots.Load()
		kernel.Prefetch(unsafe.Pointer(&slots[hashes[i]&uint64(len(slots)-1)]), unsafe.Sizeof(slot{}))
	}
	for i, key := range keys {
		_, ids[i] = t.segmentOf(hashes[i]).slots.Load().find(key, hashes[i])
		if ids[i] != 0 {
			r := t.records.at(ids[i])
			kernel.Prefetch(unsafe.Pointer(&r[0]), uintptr(len(r))*unsafe.Sizeof(r[0]))
		}
	}
	count := 0
	for i, key := range keys {
		ids[i] = v.visible(ids[i])
		if ids[i] == 0 {
			unchanged[count] = key
			count++
		}
	}
	// The rows of the base arrive side by side at the front. They are moved to their places from the last on, so none is overwritten.
	t.base.Lookup(rows, unchanged[:count], width)
	for i, id := range slices.Backward(ids[:len(keys)]) {
		into := rows[i*width:][:width]
		if id == 0 {
			count--
			copy(into, rows[count*width:])
		} else {
			copy(into, t.records.at(id).values())
		}
	}
}

// Has reports whether the table has a row for a key.
func (v View) Has(key uint64) bool {
	hash := compute.HashKey(key)
	_, newest := v.table.segmentOf(hash).slots.Load().find(key, hash)
	if id := v.visible(newest); id != 0 {
		return !v.table.records.at(id).evicted()
	}
	return v.table.base.Has(key)
}

// visible goes back from a key's newest record to the one of the view's step. It returns 0 if the key had not changed by then.
func (v View) visible(id uint32) uint32 {
	for id != 0 {
		r := v.table.records.at(id)
		if r.step() <= v.step {
			break
		}
		id = r.older()
	}
	return id
}
