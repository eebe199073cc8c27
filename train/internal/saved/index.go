package saved

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/compute/memory"
)

// Index finds a table's rows by key. It takes 8 to 16 bytes for each, and leaves the rows where they are.
type Index struct {
	Weights
	// slots is an open-addressing hash table. The bits of rowMask hold a row's number, which counts from 1, and 0 marks an empty slot.
	// The other bits hold those of the key's hash, so that a search seldom waits for a key that is not the one.
	slots   []uint32
	rowMask uint32
	shift   uint
}

// NewIndexes indexes each of a model's parameters that has keys, and gives the others an empty index.
// Tables with the same keys in the same order share their slots and keys, so a search of one brings them into the cache for the next.
func NewIndexes(parameters []Weights) ([]*Index, error) {
	var indexes []*Index
	for _, table := range parameters {
		sameKeys := func(x *Index) bool { return bytes.Equal(compute.Bytes(x.Keys), compute.Bytes(table.Keys)) }
		if i := slices.IndexFunc(indexes, sameKeys); i >= 0 {
			shared := *indexes[i]
			shared.Values = table.Values
			indexes = append(indexes, &shared)
			continue
		}
		index, err := NewIndex(table)
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

// NewIndex indexes a table.
func NewIndex(table Weights) (*Index, error) {
	if len(table.Keys) >= math.MaxUint32 {
		return nil, fmt.Errorf("a table of %d rows is too large to load", len(table.Keys))
	}
	rowBits := bits.Len(uint(len(table.Keys)))
	x := &Index{Weights: table, slots: make([]uint32, 2<<rowBits), rowMask: uint32(uint64(1)<<rowBits - 1), shift: uint(63 - rowBits)}
	memory.PreferHugePages(compute.Bytes(x.slots))
	for row, key := range table.Keys {
		*x.slot(key) = x.tag(compute.HashKey(key)) | uint32(row+1)
	}
	return x, nil
}

// home returns the place at which a search starts. A saved table is in the order of its keys' hashes, so with their top bits
// the slots are filled from first to last.
func (x *Index) home(hash uint64) uint64 { return hash >> (x.shift & 63) }

func (x *Index) tag(hash uint64) uint32 { return uint32(hash) &^ x.rowMask }

func (x *Index) at(place uint64) *uint32 { return &x.slots[place&uint64(len(x.slots)-1)] }

// next returns the first place, from the given one on, whose slot is empty or has the tag.
func (x *Index) next(place uint64, tag uint32) uint64 {
	for slot := *x.at(place); slot != 0 && slot&^x.rowMask != tag; slot = *x.at(place) {
		place++
	}
	return place
}

// slot returns a key's slot, or the empty one where it would go.
func (x *Index) slot(key uint64) *uint32 {
	hash := compute.HashKey(key)
	for place := x.home(hash); ; place++ {
		place = x.next(place, x.tag(hash))
		if slot := x.at(place); *slot == 0 || x.Keys[*slot&x.rowMask-1] == key {
			return slot
		}
	}
}

// Lookup fills a row for each key, with zeros if the table lacks it.
//
// A search waits for memory twice: for the slot, and then for the key and the row. So while one row is copied, a later one is
// prefetched, and so is the slot of a key later still.
func (x *Index) Lookup(rows []float32, keys []uint64, width int) {
	const ahead = 12
	var ring [32]struct {
		hash uint64
		row  uint32
	}
	count := uint(len(keys))
	for next := uint(0); next < count+2*ahead; next++ {
		if next < count {
			hash := compute.HashKey(keys[next])
			ring[next%uint(len(ring))].hash = hash
			kernel.Prefetch(unsafe.Pointer(x.at(x.home(hash))), 1)
		}
		if i := next - ahead; i < count {
			guess := &ring[i%uint(len(ring))]
			guess.row = *x.at(x.next(x.home(guess.hash), x.tag(guess.hash))) & x.rowMask
			if guess.row > 0 {
				kernel.Prefetch(unsafe.Pointer(&x.Keys[guess.row-1]), keyBytes)
				kernel.Prefetch(unsafe.Pointer(&x.Values[int(guess.row-1)*width]), uintptr(width)*floatBytes)
			}
		}
		if i := next - 2*ahead; i < count {
			row := int(ring[i%uint(len(ring))].row)
			if row > 0 && x.Keys[row-1] != keys[i] {
				row = int(*x.slot(keys[i]) & x.rowMask)
			}
			switch into := rows[int(i)*width:][:width]; {
			case row == 0:
				clear(into)
			case width == 1:
				into[0] = x.Values[row-1]
			default:
				copy(into, x.Values[(row-1)*width:])
			}
		}
	}
}

// Has reports whether the table has a row for a key.
func (x *Index) Has(key uint64) bool { return *x.slot(key) != 0 }
