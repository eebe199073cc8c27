// Package slab is a hash table from 64-bit keys to rows of floats.
//
// Rows lie in large chunks that hold no pointers, so the garbage collector
// never reads them, and a table that grows moves only its index. Look-ups are
// made in passes over a whole batch, so that their cache misses overlap. A
// Table is not safe for concurrent use.
package slab

import (
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/kernel"
	"github.com/muster/muster/internal/mix"
)

// Absent is the row number of a key that has no row.
const Absent = ^uint32(0)

const (
	// HeadWords is what each row takes before its floats.
	HeadWords = 4

	chunkBits = 12
	chunkRows = 1 << chunkBits
	minSlots  = 8
)

// Head precedes each row. The table itself uses only the key.
type Head struct {
	keyLow, keyHigh uint32
	Steps           uint32
	Clock           uint32
}

// Key returns the row's key.
func (h *Head) Key() uint64 { return uint64(h.keyHigh)<<32 | uint64(h.keyLow) }

// Table maps keys to rows, which are numbered from 0 in order of insertion.
type Table struct {
	stride int
	rows   int
	chunks [][]float32
	// A slot holds the low half of a key's hash above its row number plus one, or 0.
	slots []uint64
}

// New returns an empty table whose rows have that many floats.
func New(width int) *Table {
	return &Table{stride: HeadWords + width, slots: make([]uint64, minSlots)}
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.rows }

func (t *Table) words(row uint32) []float32 {
	at := int(row%chunkRows) * t.stride
	return t.chunks[row>>chunkBits][at : at+t.stride]
}

// Row returns a row's head and floats, which stay valid until the table next changes size.
func (t *Table) Row(row uint32) (*Head, []float32) {
	w := t.words(row)
	return (*Head)(unsafe.Pointer(&w[0])), w[HeadWords:]
}

// Find returns a key's row number, or Absent.
func (t *Table) Find(key uint64) uint32 {
	tag, mask := uint32(mix.Key(key)), uint32(len(t.slots)-1)
	for i := tag & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if slot := t.slots[i]; uint32(slot>>32) == tag {
			if head, _ := t.Row(uint32(slot) - 1); head.Key() == key {
				return uint32(slot) - 1
			}
		}
	}
	return Absent
}

// FindAll sets rows[i] to Find(keys[i]), and starts loading the first `floats` of each row.
func (t *Table) FindAll(rows []uint32, keys []uint64, floats int) {
	mask := uint32(len(t.slots) - 1)
	rows = rows[:len(keys)]
	for i, key := range keys {
		rows[i] = uint32(mix.Key(key))
		kernel.Prefetch(unsafe.Pointer(&t.slots[rows[i]&mask]))
	}
	last := HeadWords + min(floats, 48) - 1
	for i, tag := range rows {
		at := tag & mask
		for t.slots[at] != 0 && uint32(t.slots[at]>>32) != tag {
			at = (at + 1) & mask
		}
		// An empty slot gives Absent.
		if rows[i] = uint32(t.slots[at]) - 1; rows[i] != Absent {
			w := t.words(rows[i])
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

// Insert adds a row of zeros for a key that has none, and returns its number.
func (t *Table) Insert(key uint64) uint32 {
	if t.rows >= len(t.slots)/4*3 {
		old := t.slots
		t.slots = make([]uint64, 2*len(old))
		for _, slot := range old {
			if slot != 0 {
				t.place(slot)
			}
		}
	}
	row := uint32(t.rows)
	t.extend(1)
	clear(t.words(row))
	head, _ := t.Row(row)
	head.keyLow, head.keyHigh = uint32(key), uint32(key>>32)
	t.place(mix.Key(key)<<32 | uint64(row+1))
	return row
}

// extend adds n rows, which must fit the last chunk or a new one, and returns their words.
func (t *Table) extend(n int) []float32 {
	c := t.rows >> chunkBits
	if c == len(t.chunks) {
		// The first chunk grows by doubling, so that a small table stays small.
		t.chunks = append(t.chunks, make([]float32, 0, min(c, 1)*chunkRows*t.stride))
	}
	at := len(t.chunks[c])
	t.chunks[c] = slices.Grow(t.chunks[c], n*t.stride)[:at+n*t.stride]
	t.rows += n
	return t.chunks[c][at:]
}

func (t *Table) place(slot uint64) {
	mask := uint32(len(t.slots) - 1)
	i := uint32(slot>>32) & mask
	for t.slots[i] != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = slot
}

func (t *Table) reindex() {
	size := minSlots
	for t.rows >= size/4*3 {
		size *= 2
	}
	t.slots = make([]uint64, size)
	for row := range uint32(t.rows) {
		head, _ := t.Row(row)
		t.place(mix.Key(head.Key())<<32 | uint64(row+1))
	}
}

// Retain drops the rows that keep refuses, and renumbers the rest.
func (t *Table) Retain(keep func(*Head) bool) {
	kept := 0
	for row := range uint32(t.rows) {
		if head, _ := t.Row(row); keep(head) {
			copy(t.words(uint32(kept)), t.words(row))
			kept++
		}
	}
	if kept == t.rows {
		return
	}
	t.rows = kept
	t.chunks = slices.Delete(t.chunks, (kept+chunkRows-1)>>chunkBits, len(t.chunks))
	if rest := kept % chunkRows; rest > 0 {
		last := len(t.chunks) - 1
		t.chunks[last] = t.chunks[last][:rest*t.stride]
	}
	t.reindex()
}

// Chunks returns the table's own memory: all rows, heads included, in order.
func (t *Table) Chunks() [][]float32 { return t.chunks }

// Load fills an empty table with that many words, as Chunks gave them.
func (t *Table) Load(words int, read func([]float32) error) error {
	for rows := words / t.stride; t.rows < rows; {
		if err := read(t.extend(min(rows-t.rows, chunkRows))); err != nil {
			return err
		}
	}
	t.reindex()
	return nil
}
