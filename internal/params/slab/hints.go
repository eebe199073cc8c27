package slab

import "slices"

const (
	// A table keeps the hints of this many batches, which is enough for as many closures between their pulls and their pushes.
	hintedBatches = 16
	// A smaller table keeps none, as its index is likely to be in the cache, and they would add much to its memory.
	hintedFrom = 4096
)

// hints remember the row numbers of batches that are expected again, which saves their second look-up a cache miss in the index for
// each key. A hint is believed only if the row of that number has the key. So hints need no care when rows are evicted or renumbered,
// and no result depends on them.
type hints struct {
	// digests name the batches. The digest of a free place is 0.
	digests [hintedBatches]uint64
	numbers [hintedBatches]*[Batch]uint32
	// next is the place to reuse when none is free.
	next int
}

func digest(keys []uint64) uint64 {
	var sum uint64
	for _, key := range keys {
		sum += key
	}
	return sum<<1 | 1
}

// keep returns the room for a batch's hints. The first free place is the likeliest to be in the cache.
func (h *hints) keep(keys []uint64) []uint32 {
	at := slices.Index(h.digests[:], 0)
	if at < 0 {
		at = h.next
		h.next = (h.next + 1) % hintedBatches
	}
	if h.numbers[at] == nil {
		h.numbers[at] = new([Batch]uint32)
	}
	h.digests[at] = digest(keys)
	return h.numbers[at][:len(keys)]
}

// take returns a batch's hints and frees their place. It returns nil if there are none.
func (h *hints) take(keys []uint64) []uint32 {
	at := slices.Index(h.digests[:], digest(keys))
	if at < 0 {
		return nil
	}
	h.digests[at] = 0
	return h.numbers[at][:len(keys)]
}

// FindAndRemember is FindAll for a batch that is likely to be passed to FindAgain soon.
func (t *Table) FindAndRemember(keys []uint64, floats int, rows []*float32) {
	if t.rows < hintedFrom {
		t.FindAll(keys, floats, rows)
		return
	}
	t.findAll(keys, floats, t.hints.keep(keys), rows[:len(keys)])
}

// FindAgain gives what FindAll does. It is faster for a batch that the table remembers.
func (t *Table) FindAgain(keys []uint64, floats int, rows []*float32) {
	numbers := t.hints.take(keys)
	if numbers == nil {
		t.FindAll(keys, floats, rows)
		return
	}
	locateAll(t, numbers, rows[:len(keys)], prefetchedBytes(floats))
	// A key that had no row may have one by now, so it is searched for like one whose hint is wrong.
	var missedKeys [Batch]uint64
	var positions [Batch]uint16
	missed := 0
	for i, key := range keys {
		if rows[i] == nil || HeadOf(rows[i]).Key() != key {
			missedKeys[missed], positions[missed] = key, uint16(i)
			missed++
		}
	}
	if missed == 0 {
		return
	}
	var found [Batch]*float32
	t.findAll(missedKeys[:missed], floats, numbers[:missed], found[:missed])
	for i, position := range positions[:missed] {
		rows[position] = found[i]
	}
}
