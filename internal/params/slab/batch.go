package slab

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

const (
	// Batch is the most keys that are looked up at once.
	Batch = 256
	// Beyond this many floats of a row, the processor prefetches by itself.
	mostPrefetched = 48
	// overflowed is what probe gives for a key whose home bucket is full of others.
	overflowed = Absent - 1
)

// Batches cuts keys into batches of about equal size, as a short one would have too few cache misses to overlap.
func Batches(keys []uint64) iter.Seq[[]uint64] {
	return slices.Chunk(keys, len(keys)/(len(keys)/Batch+1)+1)
}

// FindAll sets rows to the addresses of a batch of keys' rows, with nil for a key that has none. It prefetches the first `floats` floats
// of each. The addresses stay valid until the table next changes size.
func (t *Table) FindAll(keys []uint64, floats int, rows []*float32) {
	var numbers [Batch]uint32
	t.findAll(keys, floats, numbers[:len(keys)], rows[:len(keys)])
}

// findAll leaves in numbers its guess of each key's row.
func (t *Table) findAll(keys []uint64, floats int, numbers []uint32, rows []*float32) {
	probe(t.buckets, keys, numbers)
	for i, number := range numbers {
		if number == overflowed {
			numbers[i] = t.buckets.guess(uint32(compute.HashKey(keys[i])))
		}
	}
	locateAll(t, numbers, rows, prefetchedBytes(floats))
	for i, row := range rows {
		// Two keys may share a tag.
		if row != nil && HeadOf(row).Key() != keys[i] {
			rows[i] = t.findAddress(keys[i])
		}
	}
}

func prefetchedBytes(floats int) int { return 4 * (HeadWords + min(floats, mostPrefetched)) }

// probeGo searches each key's home bucket for its tag. It gives a row with that tag, or Absent, or overflowed.
func probeGo(x index, keys []uint64, numbers []uint32) {
	for i, key := range keys {
		numbers[i] = uint32(compute.HashKey(key))
		kernel.Prefetch(unsafe.Pointer(&x[x.home(numbers[i])]), 1)
	}
	for i, tag := range numbers {
		home := x.home(tag)
		numbers[i] = x[home].match(tag)
		if numbers[i] == Absent && x[home].full() {
			numbers[i] = overflowed
			kernel.Prefetch(unsafe.Pointer(&x[x.after(home)]), 1)
		}
	}
}

// locateAllGo gives the address of each row, or nil if the table has none of that number, and prefetches some bytes there.
func locateAllGo(t *Table, numbers []uint32, rows []*float32, bytes int) {
	for i, number := range numbers {
		rows[i] = nil
		if int(number) < t.rows {
			rows[i] = t.address(number)
			kernel.Prefetch(unsafe.Pointer(rows[i]), uintptr(bytes))
		}
	}
}

// InsertAll completes the rows that were found for a batch of keys. It asks admit about each key that has none. If that agrees, it adds
// a row of zeros, and passes its floats to start.
func (t *Table) InsertAll(keys []uint64, rows []*float32, admit func(i int) bool, start func(key uint64, floats []float32)) {
	rowsBefore := t.rows
	for i, key := range keys {
		if rows[i] == nil && t.rows > rowsBefore {
			// The key may have come before in this batch.
			rows[i] = t.findAddress(key)
		}
		if rows[i] == nil && admit(i) {
			rows[i] = t.insert(key)
			start(key, t.At(rows[i])[HeadWords:])
		}
	}
	if !t.movedSince(rowsBefore) {
		return
	}
	for i, key := range keys {
		if rows[i] != nil {
			rows[i] = t.findAddress(key)
		}
	}
}

// movedSince reports whether an insertion has moved the rows since there were that many.
func (t *Table) movedSince(rows int) bool { return t.rowsAtMove > rows }

// Visit calls visit with each key's position and its row as Words returns it, or nil if it has none. visit may call Insert.
// The first `floats` floats of each row are prefetched.
func (t *Table) Visit(keys []uint64, floats int, visit func(i int, row []float32)) {
	var rows [Batch]*float32
	position := 0
	for batch := range Batches(keys) {
		t.FindAll(batch, floats, rows[:])
		rowsBefore := t.rows
		for i, row := range rows[:len(batch)] {
			if row == nil && t.rows > rowsBefore || t.movedSince(rowsBefore) {
				row = t.findAddress(batch[i])
			}
			if row == nil {
				visit(position, nil)
			} else {
				visit(position, t.At(row))
			}
			position++
		}
	}
}
