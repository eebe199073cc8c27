package slab

import (
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/compute/memory"
)

const (
	// bucketSlots fill one cache line.
	bucketSlots = 8
	// An index doubles up to this size, and from there grows by half.
	largeBuckets = 128
	// While an index grows, each new row moves this many buckets.
	movedAtOnce = 16
)

// A bucket's slots in use come first. An empty slot is 0. In any other, the high half is the tag, which is the low half of the key's
// hash, and the low half is the row number plus one.
type bucket [bucketSlots]uint64

func (b *bucket) full() bool { return b[bucketSlots-1] != 0 }

// match returns the row of one of the slots with a tag, or Absent. It has no branch, as no processor could predict where the slot is.
func (b *bucket) match(tag uint32) uint32 {
	// Only for a slot with this tag is the difference below Absent, and it is then the row.
	first := uint64(tag)<<32 + 1
	low := min(min(b[0]-first, b[1]-first), min(b[2]-first, b[3]-first))
	high := min(min(b[4]-first, b[5]-first), min(b[6]-first, b[7]-first))
	return uint32(min(low, high, uint64(Absent)))
}

// An index has each row's slot in its home bucket or, if that was full, in the next with room.
type index []bucket

func crowded(rows, buckets int) bool { return rows >= buckets*bucketSlots/4*3 }

// home is where the search for a tag starts. It rises with the tag, so an index is rebuilt in one sweep.
func (x index) home(tag uint32) int { return int(uint64(tag) * uint64(len(x)) >> 32) }

func (x index) after(at int) int {
	at++
	if at == len(x) {
		return 0
	}
	return at
}

// guess returns one of the rows with a tag, or Absent.
func (x index) guess(tag uint32) uint32 {
	for at := x.home(tag); ; at = x.after(at) {
		if row := x[at].match(tag); row != Absent || !x[at].full() {
			return row
		}
	}
}

// place adds a slot, and returns the number of its bucket.
func (x index) place(slot uint64) (at int) {
	for at = x.home(uint32(slot >> 32)); x[at].full(); {
		at = x.after(at)
	}
	// Moving the others along is faster than searching for the first empty slot.
	b := &x[at]
	b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7] = slot, b[0], b[1], b[2], b[3], b[4], b[5], b[6]
	return at
}

// emptyIndex makes an index with room for another row.
func (t *Table) emptyIndex() index {
	size := 1
	for size < largeBuckets && crowded(t.rows, size) {
		size *= 2
	}
	if size == largeBuckets {
		size += t.stagger(largeBuckets / 2)
	}
	for crowded(t.rows, size) {
		size += size / 2
	}
	buckets := make(index, size)
	memory.PreferHugePages(unsafe.Slice(&buckets[0][0], size*bucketSlots))
	return buckets
}

// enter adds a new row to the index. A crowded index stays in use while the next one is filled a little with each new row,
// so that no push waits for a whole rebuild.
func (t *Table) enter(slot uint64) {
	if t.buckets.place(slot) < t.moved {
		t.larger.place(slot)
	}
	if crowded(t.rows, len(t.buckets)) {
		t.grow()
	}
}

func (t *Table) grow() {
	if t.larger == nil {
		t.larger = t.emptyIndex()
	}
	end := min(t.moved+movedAtOnce, len(t.buckets))
	// The slots in use are first packed together, which takes no branch that is hard to predict.
	var slots [movedAtOnce * bucketSlots]uint64
	used := 0
	for at := t.moved; at < end; at++ {
		for _, slot := range &t.buckets[at] {
			slots[used] = slot
			if slot != 0 {
				used++
			}
		}
	}
	for _, slot := range slots[:used] {
		t.larger.place(slot)
	}
	t.moved = end
	if end == len(t.buckets) {
		t.buckets, t.larger, t.moved = t.larger, nil, 0
	}
}

func (t *Table) reindex() {
	t.buckets, t.larger, t.moved = t.emptyIndex(), nil, 0
	var pass [64]uint64
	for first := 0; first < t.rows; first += len(pass) {
		slots := pass[:min(len(pass), t.rows-first)]
		for i := range slots {
			head, _ := t.Row(uint32(first + i))
			tag := uint32(compute.HashKey(head.Key()))
			slots[i] = uint64(tag)<<32 | uint64(first+i+1)
			kernel.Prefetch(unsafe.Pointer(&t.buckets[t.buckets.home(tag)]), 1)
		}
		for _, slot := range slots {
			t.buckets.place(slot)
		}
	}
}
