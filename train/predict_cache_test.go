package train

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
)

// computedTable has a row for each key, which follows from the key and a number of its own.
type computedTable uint64

func (t computedTable) Lookup(rows []float32, keys []uint64, width int) {
	for i := range len(keys) * width {
		rows[i] = float32(compute.HashKey(keys[i/width]+uint64(t)+uint64(i%width)) >> 40)
	}
}

func (computedTable) Has(uint64) bool { return true }

func TestTheRowCacheGivesEachKeyItsRowInTheWeightsAtHand(t *testing.T) {
	sizes := []int{1, 0, 3}
	for _, bytes := range []int{0, 1 << 10} {
		cache, random, hits := newRowCache(sizes, bytes), rand.New(rand.NewPCG(1, 2)), 0
		var w weights
		for batch := range 300 {
			if batch%50 == 0 {
				w = newWeights(len(sizes))
				w.tables[0], w.tables[2] = computedTable(batch), computedTable(batch+9)
			}
			keys := make([]uint64, random.IntN(10+batch))
			for i := range keys {
				keys[i] = compute.HashKey(random.Uint64N(100))
			}
			cache.fetch(&w, sizes, keys)
			hits += len(keys) - len(cache.missed)
			for _, table := range []int{0, 2} {
				width := sizes[table]
				want := make([]float32, len(keys)*width)
				w.tables[table].Lookup(want, keys, width)
				for i, place := range cache.places {
					if got := cache.rows[table][int(place)*width:][:width]; !slices.Equal(got, want[i*width:][:width]) {
						t.Fatalf("%d bytes, batch %d: key %d has the row %v", bytes, batch, i, got)
					}
				}
			}
		}
		if (hits > 0) != (bytes > 0) {
			t.Errorf("%d bytes gave %d hits", bytes, hits)
		}
	}
}
