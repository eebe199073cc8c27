package slab

import (
	"unsafe"

	"github.com/muster/muster/internal/kernel"
	"github.com/muster/muster/internal/memory"
	"github.com/muster/muster/internal/mix"
)

const (
	minSlots = 8
	// An index doubles up to this size, and from there grows by half.
	largeSlots = 1024
)

func full(rows, slots int) bool { return rows >= slots/4*3 }

// home is where the search for a tag starts. It rises with the tag, so an index is rebuilt in one sweep.
func (t *Table) home(tag uint32) int { return int(uint64(tag) * uint64(len(t.slots)) >> 32) }

func (t *Table) after(at int) int {
	if at++; at == len(t.slots) {
		return 0
	}
	return at
}

// Find returns a key's row number, or Absent.
func (t *Table) Find(key uint64) uint32 {
	tag := uint32(mix.Key(key))
	for at := t.home(tag); t.slots[at] != 0; at = t.after(at) {
		if slot := t.slots[at]; uint32(slot>>32) == tag {
			if head, _ := t.Row(uint32(slot) - 1); head.Key() == key {
				return uint32(slot) - 1
			}
		}
	}
	return Absent
}

// FindAll sets rows[i] to Find(keys[i]), and starts loading the first `floats` of each row.
func (t *Table) FindAll(rows []uint32, keys []uint64, floats int) {
	rows = rows[:len(keys)]
	for i, key := range keys {
		rows[i] = uint32(mix.Key(key))
		kernel.Prefetch(unsafe.Pointer(&t.slots[t.home(rows[i])]))
	}
	last := HeadWords + min(floats, 48) - 1
	for i, tag := range rows {
		at := t.home(tag)
		for t.slots[at] != 0 && uint32(t.slots[at]>>32) != tag {
			at = t.after(at)
		}
		// An empty slot gives Absent.
		if rows[i] = uint32(t.slots[at]) - 1; rows[i] != Absent {
			w := t.Words(rows[i])
			for j := 0; j < last; j += 16 {
				kernel.Prefetch(unsafe.Pointer(&w[j]))
			}
			kernel.Prefetch(unsafe.Pointer(&w[last]))
		}
	}
	for i, row := range rows {
		if row != Absent {
			if head, _ := t.Row(row); head.Key() != keys[i] {
				rows[i] = t.Find(keys[i])
			}
		}
	}
}

func (t *Table) place(slot uint64) {
	at := t.home(uint32(slot >> 32))
	for t.slots[at] != 0 {
		at = t.after(at)
	}
	t.slots[at] = slot
}

// emptyIndex makes an index with room for another row. A large one's sizes depend on the table's
// first key: partitions fill at one pace, and a single push must not have to rebuild them all.
func (t *Table) emptyIndex() {
	size := minSlots
	for size < largeSlots && full(t.rows, size) {
		size *= 2
	}
	if size == largeSlots {
		first, _ := t.Row(0)
		size += int(mix.Key(first.Key()) % (largeSlots / 2))
	}
	for full(t.rows, size) {
		size += size / 2
	}
	t.slots = make([]uint64, size)
	memory.PreferHugePages(t.slots)
}

func (t *Table) growIndex() {
	old := t.slots
	t.emptyIndex()
	for _, slot := range old {
		if slot != 0 {
			t.place(slot)
		}
	}
}

func (t *Table) reindex() {
	t.emptyIndex()
	var pass [64]uint64
	for first := 0; first < t.rows; first += len(pass) {
		slots := pass[:min(len(pass), t.rows-first)]
		for i := range slots {
			head, _ := t.Row(uint32(first + i))
			tag := uint32(mix.Key(head.Key()))
			slots[i] = uint64(tag)<<32 | uint64(first+i+1)
			kernel.Prefetch(unsafe.Pointer(&t.slots[t.home(tag)]))
		}
		for _, slot := range slots {
			t.place(slot)
		}
	}
}
