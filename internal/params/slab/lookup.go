package slab

import (
	"unsafe"

	"github.com/muster/muster/internal/compute"
)

// Find returns a key's row number, or Absent.
func (t *Table) Find(key uint64) uint32 {
	tag := uint32(compute.HashKey(key))
	if row := t.buckets.guess(tag); row == Absent || HeadOf(t.address(row)).Key() == key {
		return row
	}
	// Another key has the same tag.
	for at := t.buckets.home(tag); ; at = t.buckets.after(at) {
		for _, slot := range &t.buckets[at] {
			if slot == 0 {
				return Absent
			}
			if row := uint32(slot) - 1; uint32(slot>>32) == tag && HeadOf(t.address(row)).Key() == key {
				return row
			}
		}
	}
}

func (t *Table) findAddress(key uint64) *float32 {
	if row := t.Find(key); row != Absent {
		return t.address(row)
	}
	return nil
}

func (t *Table) address(row uint32) *float32 {
	chunk, word := t.locate(row)
	return &t.chunks[chunk][word]
}

// HeadOf returns the head of the row at an address.
func HeadOf(row *float32) *Head { return (*Head)(unsafe.Pointer(row)) }

// At returns the words of the row at an address.
func (t *Table) At(row *float32) []float32 { return unsafe.Slice(row, t.stride) }
