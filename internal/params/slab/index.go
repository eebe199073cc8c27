package slab

import (
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/compute/memory"
)

const (
	minSlots = 8
	// An index doubles up to this size, and from there grows by half.
	largeSlots = 1024
	// While an index grows, each new row moves this many slots.
	movedAtOnce = 128
)

// An index is probed linearly. An empty slot is 0. In any other, the high half is the tag, which is the low half of the
// key's hash, and the low half is the row number plus one.
type index []uint64

func full(rows, slots int) bool { return rows >= slots/4*3 }

// home is where the search for a tag starts. It rises with the tag, so an index is rebuilt in one sweep.
func (x index) home(tag uint32) int { return int(uint64(tag) * uint64(len(x)) >> 32) }

func (x index) after(at int) int {
	at++
	if at == len(x) {
		return 0
	}
	return at
}

func (x index) place(slot uint64) (at int) {
	for at = x.home(uint32(slot >> 32)); x[at] != 0; {
		at = x.after(at)
	}
	x[at] = slot
	return at
}

// emptyIndex makes an index with room for another row.
func (t *Table) emptyIndex() index {
	size := minSlots
	for size < largeSlots && full(t.rows, size) {
		size *= 2
	}
	if size == largeSlots {
		size += t.stagger(largeSlots / 2)
	}
	for full(t.rows, size) {
		size += size / 2
	}
	slots := make([]uint64, size)
	memory.PreferHugePages(slots)
	return slots
}

// enter adds a new row to the index. A full index stays in use while the next one is filled a little with each new row,
// so that no push waits for a whole rebuild.
func (t *Table) enter(slot uint64) {
	if t.slots.place(slot) < t.moved {
		t.larger.place(slot)
	}
	if !full(t.rows, len(t.slots)) {
		return
	}
	if t.larger == nil {
		t.larger = t.emptyIndex()
	}
	end := min(t.moved+movedAtOnce, len(t.slots))
	for _, slot := range t.slots[t.moved:end] {
		if slot != 0 {
			t.larger.place(slot)
		}
	}
	t.moved = end
	if end == len(t.slots) {
		t.slots, t.larger, t.moved = t.larger, nil, 0
	}
}

func (t *Table) reindex() {
	t.slots, t.larger, t.moved = t.emptyIndex(), nil, 0
	var pass [64]uint64
	for first := 0; first < t.rows; first += len(pass) {
		slots := pass[:min(len(pass), t.rows-first)]
		for i := range slots {
			head, _ := t.Row(uint32(first + i))
			tag := uint32(compute.HashKey(head.Key()))
			slots[i] = uint64(tag)<<32 | uint64(first+i+1)
			kernel.Prefetch(unsafe.Pointer(&t.slots[t.slots.home(tag)]), 16)
		}
		for _, slot := range slots {
			t.slots.place(slot)
		}
	}
}
