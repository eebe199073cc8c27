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

// Batch is the most keys that FindAll takes. Their rows fit in the first level of the cache.
const Batch = 128

// HeadOf returns the head of a row that FindAll has found.
func HeadOf(row *float32) *Head { return (*Head)(unsafe.Pointer(row)) }

// At returns the words of a row that FindAll has found.
func (t *Table) At(row *float32) []float32 { return unsafe.Slice(row, t.stride) }

func (t *Table) address(row uint32) *float32 {
	chunk, word := t.locate(row)
	return &t.chunks[chunk][word]
}

// FindAll sets each of rows to the address of its key's row, or to nil, and prefetches the first `floats` floats there.
// The addresses stay valid until the table next changes size.
func (t *Table) FindAll(keys []uint64, floats int, rows []*float32) {
	var tags [Batch]uint32
	for i, key := range keys {
		tags[i] = uint32(compute.HashKey(key))
		kernel.Prefetch(unsafe.Pointer(&t.slots[t.slots.home(tags[i])]), 16)
	}
	rowBytes := uintptr(4 * (HeadWords + min(floats, 48)))
	for i, tag := range tags[:len(keys)] {
		at := t.slots.home(tag)
		for t.slots[at] != 0 && uint32(t.slots[at]>>32) != tag {
			at = t.slots.after(at)
		}
		rows[i] = nil
		if t.slots[at] != 0 {
			rows[i] = t.address(uint32(t.slots[at]) - 1)
			kernel.Prefetch(unsafe.Pointer(rows[i]), rowBytes)
		}
	}
	for i, key := range keys {
		// Two keys may share a tag.
		if rows[i] != nil && HeadOf(rows[i]).Key() != key {
			rows[i] = t.findAddress(key)
		}
	}
}

func (t *Table) findAddress(key uint64) *float32 {
	if row := t.Find(key); row != Absent {
		return t.address(row)
	}
	return nil
}

// InsertAll completes the rows that FindAll has found. It asks admit about each key that has none. If that agrees, it adds a row of
// zeros, and passes its floats to start.
func (t *Table) InsertAll(keys []uint64, rows []*float32, admit func(i int) bool, start func(key uint64, floats []float32)) {
	rowsBefore := t.rows
	for i, key := range keys {
		if rows[i] == nil && t.rows > rowsBefore {
			// The key may have come before in this batch.
			rows[i] = t.findAddress(key)
		}
		if rows[i] == nil && admit(i) {
			rows[i] = t.address(t.Insert(key))
			start(key, t.At(rows[i])[HeadWords:])
		}
	}
	if !t.mayHaveMoved(rowsBefore) {
		return
	}
	for i, key := range keys {
		if rows[i] != nil {
			rows[i] = t.findAddress(key)
		}
	}
}

// mayHaveMoved reports whether insertions may have moved the rows since there were that many. Only a small table's rows move.
func (t *Table) mayHaveMoved(rowsBefore int) bool { return t.rows > rowsBefore && rowsBefore < 2*chunkRows }

// Visit calls visit with each key's position and its row as Words returns it, or nil if it has none. visit may call Insert.
// The first `floats` floats of each row are prefetched.
func (t *Table) Visit(keys []uint64, floats int, visit func(i int, row []float32)) {
	var rows [Batch]*float32
	for first := 0; first < len(keys); first += Batch {
		batch := keys[first:min(first+Batch, len(keys))]
		t.FindAll(batch, floats, rows[:])
		rowsBefore := t.rows
		for i, row := range rows[:len(batch)] {
			if row == nil && t.rows > rowsBefore || t.mayHaveMoved(rowsBefore) {
				row = t.findAddress(batch[i])
			}
			if row == nil {
				visit(first+i, nil)
			} else {
				visit(first+i, t.At(row))
			}
		}
	}
}
