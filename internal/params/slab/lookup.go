package slab

import (
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// Find returns a key's row number, or Absent.
func (t *Table) Find(key uint64) uint32 {
	tag := uint32(compute.HashKey(key))
	for at := t.slots.home(tag); t.slots[at] != 0; at = t.slots.after(at) {
		if slot := t.slots[at]; uint32(slot>>32) == tag {
			if head, _ := t.Row(uint32(slot) - 1); head.Key() == key {
				return uint32(slot) - 1
			}
		}
	}
	return Absent
}

// Visit calls visit with each key's position and its row as Words returns it, or nil if it has none. visit may call Insert.
//
// Look-ups are pipelined to hide memory latency. While one row is visited, the first `floats` floats of a later row are
// prefetched, and so is the index slot of a row later still.
func (t *Table) Visit(keys []uint64, floats int, visit func(i int, row []float32)) {
	const ahead = 8
	var ring [4 * ahead]struct {
		tag uint32
		row *float32
	}
	rowBytes, rowsBefore := uintptr(4*(HeadWords+min(floats, 48))), t.rows
	for next := uint(0); next < uint(len(keys))+2*ahead; next++ {
		if next < uint(len(keys)) {
			tag := uint32(compute.HashKey(keys[next]))
			ring[next%(4*ahead)].tag = tag
			kernel.Prefetch(unsafe.Pointer(&t.slots[t.slots.home(tag)]), 16)
		}
		if i := next - ahead; i < uint(len(keys)) {
			guess := &ring[i%(4*ahead)]
			at := t.slots.home(guess.tag)
			for t.slots[at] != 0 && uint32(t.slots[at]>>32) != guess.tag {
				at = t.slots.after(at)
			}
			guess.row = nil
			if t.slots[at] != 0 {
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
