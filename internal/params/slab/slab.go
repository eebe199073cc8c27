// Package slab is the hash table in which a parameter server keeps a table's rows: from 64-bit keys to rows of floats.
//
// Rows lie in large chunks that hold no pointers, so the garbage collector
// never reads them, and a table that grows moves only its index. Look-ups are
// made for a whole batch at once, so that their cache misses overlap. A
// Table is not safe for concurrent use.
package slab

import (
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/memory"
)

// Absent is the row number of a key that has no row.
const Absent = ^uint32(0)

const (
	// HeadWords is what each row takes before its floats.
	HeadWords = 4

	chunkBits = 12
	chunkRows = 1 << chunkBits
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
	// extra is how many more rows the first chunk holds than the others.
	extra uint32
	// larger is the next index while the index is growing, and otherwise nil. The first `moved` buckets have been copied to it.
	buckets, larger index
	moved           int
	// rowsAtMove counts the rows just after an insertion last moved them, which happens only while they fit in one chunk.
	rowsAtMove int
	hints      hints
}

// New returns an empty table whose rows have that many floats.
func New(width int) *Table {
	return &Table{stride: HeadWords + width, buckets: make(index, 1)}
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.rows }

// Words returns a row with its head, as Chunks holds it.
func (t *Table) Words(row uint32) []float32 {
	chunk, at := t.locate(row)
	return t.chunks[chunk][at : at+t.stride]
}

// locate returns a row's chunk, and its first word there.
func (t *Table) locate(row uint32) (chunk, at int) {
	c := (max(row, t.extra) - t.extra) >> chunkBits
	return int(c), int(row-c<<chunkBits-min(c, 1)*t.extra) * t.stride
}

// Row returns a row's head and floats, which stay valid until the table next changes size.
func (t *Table) Row(row uint32) (*Head, []float32) { return Split(t.Words(row)) }

// Split takes a row's words apart.
func Split(words []float32) (*Head, []float32) {
	return (*Head)(unsafe.Pointer(&words[0])), words[HeadWords:]
}

// Insert adds a row of zeros for a key that has none, and returns its number.
func (t *Table) Insert(key uint64) uint32 {
	t.insert(key)
	return uint32(t.rows - 1)
}

// insert is Insert that returns the row's address.
func (t *Table) insert(key uint64) *float32 {
	words := t.extend(1)
	clear(words)
	head, _ := Split(words)
	head.keyLow, head.keyHigh = uint32(key), uint32(key>>32)
	t.enter(compute.HashKey(key)<<32 | uint64(t.rows))
	return &words[0]
}

// stagger returns a number below n by which to vary a size. Partitions fill at the same pace, so with equal sizes one
// push would wait for all of them to grow. The number comes from the bits of the first key's hash that choose the
// partition, which spreads the sizes evenly.
func (t *Table) stagger(n int) int {
	first, _ := t.Row(0)
	return int(compute.HashKey(first.Key()) >> 32 * uint64(n) >> 32)
}

// extend adds up to n rows, as many as one chunk takes, and returns their words.
func (t *Table) extend(n int) []float32 {
	switch t.rows {
	case 0:
		n = 1
	case 1:
		t.extra = uint32(t.stagger(chunkRows))
	}
	c, at := t.locate(uint32(t.rows))
	if c == len(t.chunks) {
		t.chunks = append(t.chunks, nil)
	}
	room := chunkRows
	if c == 0 {
		room += int(t.extra)
	}
	n = min(n, (c+1)*chunkRows+int(t.extra)-t.rows)
	end := at + n*t.stride
	if end > cap(t.chunks[c]) {
		// The first chunk grows by doubling, so that a small table stays small.
		for c == 0 && room/2 >= t.rows+n {
			room /= 2
		}
		grown := make([]float32, at, room*t.stride)
		// Gathering huge pages for a chunk that will soon be outgrown would only slow a table's first pushes.
		if room >= chunkRows {
			memory.PreferHugePages(grown)
		}
		copy(grown, t.chunks[c])
		t.chunks[c] = grown
		if c == 0 {
			t.rowsAtMove = t.rows + n
		}
	}
	t.chunks[c] = t.chunks[c][:end]
	t.rows += n
	return t.chunks[c][at:]
}

// Retain drops the rows that keep refuses, and renumbers the rest.
func (t *Table) Retain(keep func(*Head) bool) {
	kept := 0
	for row := range uint32(t.rows) {
		if head, _ := t.Row(row); keep(head) {
			copy(t.Words(uint32(kept)), t.Words(row))
			kept++
		}
	}
	if kept == t.rows {
		return
	}
	t.rows, t.rowsAtMove = kept, 0
	chunks, end := t.locate(uint32(kept))
	if end > 0 {
		t.chunks[chunks] = t.chunks[chunks][:end]
		chunks++
	}
	t.chunks = slices.Delete(t.chunks, chunks, len(t.chunks))
	t.reindex()
}

// Stride returns the words of a row with its head.
func (t *Table) Stride() int { return t.stride }

// Put stores rows of distinct keys, as Words gave them, in place of any that have their keys.
func (t *Table) Put(rows []float32) {
	const pass = 128
	var keys [pass]uint64
	for batch := range slices.Chunk(rows, pass*t.stride) {
		n := len(batch) / t.stride
		for i := range n {
			keys[i] = (*Head)(unsafe.Pointer(&batch[i*t.stride])).Key()
		}
		t.Visit(keys[:n], t.stride-HeadWords, func(i int, row []float32) {
			if row == nil {
				row = t.Words(t.Insert(keys[i]))
			}
			copy(row, batch[i*t.stride:])
		})
	}
}

// Chunks returns the table's own memory: all rows, heads included, in order.
func (t *Table) Chunks() [][]float32 { return t.chunks }

// Load fills an empty table with that many words, as Chunks gave them.
func (t *Table) Load(words int, read func([]float32) error) error {
	for rows := words / t.stride; t.rows < rows; {
		if err := read(t.extend(rows - t.rows)); err != nil {
			return err
		}
	}
	t.reindex()
	return nil
}
