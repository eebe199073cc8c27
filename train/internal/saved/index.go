package saved

import (
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// Index finds a table's rows by key. It takes 8 to 16 bytes for each, and leaves the rows where they are.
type Index struct {
	Weights
	// slots is an open-addressing hash table of row numbers. They count from 1, and 0 marks an empty slot.
	slots []uint32
}

// NewIndex indexes a table.
func NewIndex(table Weights) (*Index, error) {
	if len(table.Keys) >= math.MaxUint32 {
		return nil, fmt.Errorf("a table of %d rows is too large to load", len(table.Keys))
	}
	x := &Index{Weights: table, slots: make([]uint32, 2<<bits.Len(uint(len(table.Keys))))}
	for row, key := range table.Keys {
		*x.slot(key) = uint32(row + 1)
	}
	return x, nil
}

func (x *Index) slot(key uint64) *uint32 {
	for at := compute.HashKey(key); ; at++ {
		if slot := &x.slots[at&uint64(len(x.slots)-1)]; *slot == 0 || x.Keys[*slot-1] == key {
			return slot
		}
	}
}

// Lookup fills a row for each key, with zeros if the table lacks it.
func (x *Index) Lookup(rows []float32, keys []uint64, width int) {
	// A search waits for memory three times: for the slot, the key and the row. In stages, the waits of many keys overlap.
	var found [64]uint32
	for first := 0; first < len(keys); first += len(found) {
		some := keys[first:min(first+len(found), len(keys))]
		for i, key := range some {
			found[i] = x.slots[compute.HashKey(key)&uint64(len(x.slots)-1)]
		}
		for _, row := range found[:len(some)] {
			if row > 0 {
				kernel.Prefetch(unsafe.Pointer(&x.Keys[row-1]), keyBytes)
				kernel.Prefetch(unsafe.Pointer(&x.Values[int(row-1)*width]), uintptr(width)*floatBytes)
			}
		}
		for i, key := range some {
			row := int(found[i])
			if row > 0 && x.Keys[row-1] != key {
				row = int(*x.slot(key))
			}
			if row > 0 {
				copy(rows[:width], x.Values[(row-1)*width:])
			} else {
				clear(rows[:width])
			}
			rows = rows[width:]
		}
	}
}

// Has reports whether the table has a row for a key.
func (x *Index) Has(key uint64) bool { return *x.slot(key) != 0 }
