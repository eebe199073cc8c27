package train

import (
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/compute"
)

const (
	// cacheBytes is about a core's own cache.
	cacheBytes = 1 << 20
	// admitEvery says that one in so many missed keys gets a slot. A common key soon has one, and most rare ones displace nothing.
	admitEvery = 8
)

// rowCache gives a scorer the rows of a batch's keys. Most keys are common ones, whose rows lie all over a large table. The cache keeps
// those side by side, and the network reads them where they are, so such a key costs one comparison for all the tables and no copy.
type rowCache struct {
	// weightsID names the weights that the rows are of.
	weightsID uint64
	// keys has the key in each slot. A key is a hash, and its low bits are its slot.
	keys []uint64
	// rows has, for each table among the parameters, a row for each slot and then one for each of the missed keys.
	rows [][]float32
	// missed has the keys of the latest batch that were in no slot, and places has the row of each of that batch's keys.
	missed []uint64
	places []int32
}

// newRowCache returns a cache for tables of those widths, among which a dense parameter has 0. It takes up to about that many bytes.
func newRowCache(widths []int, bytes int) *rowCache {
	slotBytes := 8
	for _, width := range widths {
		slotBytes += 4 * width
	}
	slots := 1 << bits.Len(uint(bytes/slotBytes/2))
	return &rowCache{keys: make([]uint64, slots), rows: make([][]float32, len(widths))}
}

// count returns the number of rows for each table.
func (c *rowCache) count() int { return len(c.keys) + len(c.missed) }

// fetch sets the rows and the places for a batch's keys. Sizes has the tables' widths.
func (c *rowCache) fetch(w *weights, sizes []int, keys []uint64) {
	if c.weightsID != w.id {
		c.empty(w.id)
	} else if len(c.keys) > 1 {
		c.admit(w, sizes)
	}
	c.place(keys)
	for i, table := range w.tables {
		if table == nil {
			continue
		}
		length := c.count() * sizes[i]
		c.rows[i] = slices.Grow(c.rows[i], max(length-len(c.rows[i]), 0))[:length]
		table.Lookup(c.rows[i][len(c.keys)*sizes[i]:], c.missed, sizes[i])
	}
}

// empty gives each slot a key that belongs in another, or in the only slot one that no hash is likely to be.
func (c *rowCache) empty(weightsID uint64) {
	c.weightsID = weightsID
	for slot := range c.keys {
		c.keys[slot] = ^uint64(slot)
	}
}

// admit moves some of the rows that the batch before has missed into their slots.
func (c *rowCache) admit(w *weights, sizes []int) {
	for n := 0; n < len(c.missed); n += admitEvery {
		slot := int(c.missed[n] & uint64(len(c.keys)-1))
		c.keys[slot] = c.missed[n]
		for i, table := range w.tables {
			if table != nil {
				width := sizes[i]
				copy(c.rows[i][slot*width:][:width], c.rows[i][(len(c.keys)+n)*width:])
			}
		}
	}
}

// place has no branch on whether a key is in its slot, which would often be mispredicted. The first loop alone waits for the slots,
// and nothing in it depends on an earlier key, so those waits overlap.
func (c *rowCache) place(keys []uint64) {
	places, missed := compute.Resize(c.places, len(keys)), compute.Resize(c.missed, len(keys))
	held, slots, misses := c.keys, uint64(len(c.keys)), uint64(0)
	for i, key := range keys {
		// This is 1 if any bit differs, and otherwise 0.
		differing := held[key&(slots-1)] ^ key
		places[i] = int32((differing | -differing) >> 63)
	}
	for i, key := range keys {
		slot, miss := key&(slots-1), uint64(places[i])
		places[i] = int32(slot + (slots+misses-slot)&-miss)
		missed[misses] = key
		misses += miss
	}
	c.places, c.missed = places, missed[:misses]
}
