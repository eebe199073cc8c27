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

// Visit calls visit with each key's number and its row as Words gives it, or nil. visit may Insert.
//
// While one row is visited, the first `floats` of a later one and the index of one
// later still are on their way from memory, so the waits hide behind the work.
func (t *Table) Visit(keys []uint64, floats int, visit func(i int, row []float32)) {
	const ahead = 8
	var ring [4 * ahead]struct {
		tag uint32
		row *float32
	}
	rowBytes, rowsBefore := uintptr(4*(HeadWords+min(floats, 48))), t.rows
	for next := uint(0); next < uint(len(keys))+2*ahead; next++ {
		if next < uint(len(keys)) {
			tag := uint32(mix.Key(keys[next]))
			ring[next%(4*ahead)].tag = tag
			kernel.Prefetch(unsafe.Pointer(&t.slots[t.home(tag)]), 16)
		}
		if i := next - ahead; i < uint(len(keys)) {
			guess := &ring[i%(4*ahead)]
			at := t.home(guess.tag)
			for t.slots[at] != 0 && uint32(t.slots[at]>>32) != guess.tag {
				at = t.after(at)
			}
			if guess.row = nil; t.slots[at] != 0 {
				chunk, word := t.locate(uint32(t.slots[at]) - 1)
				guess.row = &t.chunks[chunk][word]
				kernel.Prefetch(unsafe.Pointer(guess.row), rowBytes)
			}
		}
		if i := next - 2*ahead; i < uint(len(keys)) {
			var row []float32
			// Two keys may share a tag. An insertion may have added this key, or moved the rows of a small table.
			switch guess := ring[i%(4*ahead)].row; {
			case guess == nil && t.rows == rowsBefore:
			case guess != nil && (t.rows == rowsBefore || rowsBefore >= 2*chunkRows) && (*Head)(unsafe.Pointer(guess)).Key() == keys[i]:
				row = unsafe.Slice(guess, t.stride)
			default:
				if found := t.Find(keys[i]); found != Absent {
					row = t.Words(found)
				}
			}
			visit(int(i), row)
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

// emptyIndex makes an index with room for another row.
func (t *Table) emptyIndex() {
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
			kernel.Prefetch(unsafe.Pointer(&t.slots[t.home(tag)]), 16)
		}
		for _, slot := range slots {
			t.place(slot)
		}
	}
}
