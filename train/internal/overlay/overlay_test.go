package overlay

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/saved"
)

const width = 2

// plain is a table as a map. The second number of a row is the negative of the first.
type plain map[uint64]float32

func (p plain) Has(key uint64) bool {
	_, has := p[key]
	return has
}

func (p plain) Lookup(rows []float32, keys []uint64, _ int) {
	for i, key := range keys {
		rows[width*i], rows[width*i+1] = p[key], -p[key]
	}
}

func (p plain) index() *saved.Index {
	w := saved.Weights{Keys: slices.Sorted(maps.Keys(p)), Values: make([]float32, width*len(p))}
	p.Lookup(w.Values, w.Keys, width)
	return testkit.Must(saved.NewIndex(w))
}

// state is a view, and the map that it must equal.
type state struct {
	View
	want plain
}

func (s state) check(t *testing.T, keys []uint64) {
	got, want := slices.Repeat([]float32{-1}, width*len(keys)), make([]float32, width*len(keys))
	s.Lookup(got, keys, width)
	s.want.Lookup(want, keys, width)
	for i, key := range keys {
		if !slices.Equal(got[width*i:][:width], want[width*i:][:width]) || s.Has(key) != s.want.Has(key) {
			t.Errorf("at step %d key %d has %v and is there: %v; want %v", s.step, key, got[width*i:][:width], s.Has(key), s.want[key])
			return
		}
	}
}

// randomStep changes some of the keys below limit. A key may be both evicted and set.
func randomStep(random *rand.Rand, table *Table, before plain, limit uint64) state {
	after := maps.Clone(before)
	var evicted, keys []uint64
	var values []float32
	for range random.Uint64N(limit) {
		evicted = append(evicted, random.Uint64N(limit))
		delete(after, evicted[len(evicted)-1])
	}
	for range random.Uint64N(limit / 4) {
		key, value := random.Uint64N(limit), random.Float32()
		keys, values, after[key] = append(keys, key), append(values, value, -value), value
	}
	return state{table.Apply(evicted, keys, values), after}
}

func keysBelow(limit uint64) (keys []uint64, base plain) {
	base = plain{}
	for key := range limit {
		keys = append(keys, key)
		if key%5 == 0 {
			base[key] = float32(key + 1)
		}
	}
	return keys, base
}

func TestEveryViewThatIsHeldEqualsAPlainMap(t *testing.T) {
	for seed := range testkit.Size[uint64](12, 3) {
		random := rand.New(rand.NewPCG(seed, 1))
		limit := []uint64{8, 500, 4000}[seed%3]
		keys, base := keysBelow(limit)
		table := New(base.index(), width)
		held := []state{{View{table, 0}, base}}
		for range 40 {
			held = append(held, randomStep(random, table, held[len(held)-1].want, limit))
			for _, s := range held {
				s.check(t, keys)
			}
			if t.Failed() {
				t.Fatalf("the seed is %d", seed)
			}
			if random.IntN(3) == 0 {
				held = held[random.IntN(len(held)):]
			}
			table.Reclaim(held[0].step)
		}
	}
}

func TestViewsAreReadWhileStepsAreTaken(t *testing.T) {
	const limit = 2000
	random := rand.New(rand.NewPCG(1, 2))
	keys, base := keysBelow(limit)
	table := New(base.index(), width)
	s := state{View{table, 0}, base}
	for range 15 {
		var (
			reading sync.WaitGroup
			done    atomic.Bool
		)
		held := s
		reading.Go(func() {
			for !done.Load() && !t.Failed() {
				held.check(t, keys)
			}
		})
		for range 3 {
			table.Reclaim(held.step)
			s = randomStep(random, table, s.want, limit)
		}
		done.Store(true)
		reading.Wait()
	}
}

func TestMemoryStaysLevelWhileIDsComeAndGo(t *testing.T) {
	const perStep, lifetime = 50, 40
	table := New(plain{}.index(), width)
	size := func() (total int) {
		for i := range table.segments {
			total += len(*table.segments[i].slots.Load())
		}
		return total + int(table.records.last) + cap(table.records.free) + cap(table.retired)
	}
	keysOf := func(step int) (keys []uint64) {
		for i := range perStep {
			keys = append(keys, uint64(step*perStep+i))
		}
		return keys
	}
	steps, early := testkit.Size(10_000, 2000), 0
	for step := range steps {
		table.Reclaim(table.step)
		// Some keys are new, and those of step 0 change every time.
		table.Apply(keysOf(step+1), append(keysOf(step+1+lifetime), keysOf(0)...), make([]float32, 2*perStep*width))
		if step == steps/10 {
			early = size()
		}
	}
	if late := size(); late > early*5/4 {
		t.Errorf("the size has grown from %d to %d", early, late)
	}
}
