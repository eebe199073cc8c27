package overlay

import (
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/saved"
)

// Table is a base and the steps that have been applied to it. Its own methods are for one goroutine.
type Table struct {
	base    *saved.Index
	width   int
	records records
	// The index is in segments, so that growing it needs little memory at a time.
	segments [1 << segmentBits]segment

	// step counts the calls of Apply, and oldest is the earliest that a view may read.
	step, oldest uint32
	// retired is in the order of its steps.
	retired []retired
}

const segmentBits = 8

type segment struct {
	slots atomic.Pointer[slots]
	used  int
}

// slots is an open-addressing hash table that is at most half full. A slot keeps its key until the whole table is replaced.
type slots []slot

type slot struct {
	key uint64
	// newest is the id of the key's latest record, or 0 in an empty slot. It is set after the key.
	newest atomic.Uint32
}

// retired is a record that no view of this step or a later one reads.
type retired struct{ id, step uint32 }

// New returns a table whose rows have that width. Its step is 0.
func New(base *saved.Index, width int) *Table {
	t := &Table{base: base, width: width}
	t.records.init(width)
	// A segment is replaced before its first key goes in, so all can share this.
	empty := make(slots, 1)
	for i := range t.segments {
		t.segments[i].slots.Store(&empty)
	}
	return t
}

// Apply takes one step, which evicts some keys and then sets the rows of others. It returns the view of that step.
func (t *Table) Apply(evicted, keys []uint64, values []float32) View {
	t.step++
	for i, key := range evicted {
		if (View{t, t.step}).Has(key) {
			t.put(key, nil)
		}
		yieldNowAndThen(i)
	}
	for i, key := range keys {
		t.put(key, values[i*t.width:][:t.width])
		yieldNowAndThen(i)
	}
	return View{t, t.step}
}

// yieldNowAndThen keeps a large step from holding a core for all of the scheduler's 10 ms while readers wait for one.
func yieldNowAndThen(i int) {
	const keys = 512
	if i%keys == keys-1 {
		compute.Yield(i / keys)
	}
}

// Reclaim says that no view of a step before oldest will be read again.
func (t *Table) Reclaim(oldest uint32) {
	t.oldest = oldest
	done := 0
	for ; done < len(t.retired) && t.retired[done].step <= oldest; done++ {
		t.records.free = append(t.records.free, t.retired[done].id)
	}
	if done > 0 {
		t.retired = append(t.retired[:0], t.retired[done:]...)
	}
}

// put gives a key a new record. With no values, that says that the key is evicted.
func (t *Table) put(key uint64, values []float32) {
	hash := compute.HashKey(key)
	segment := t.segmentOf(hash)
	s, older := segment.slots.Load().find(key, hash)
	if older == 0 {
		if 2*(segment.used+1) > len(*segment.slots.Load()) {
			t.rebuild(segment)
			s, _ = segment.slots.Load().find(key, hash)
		}
		segment.used++
		s.key = key
	} else {
		t.retired = append(t.retired, retired{older, t.step})
	}
	id := t.records.allocate()
	r := t.records.at(id)
	r[stepWord], r[olderWord], r[evictedWord] = t.step, older, 0
	if values == nil {
		r[evictedWord] = 1
		clear(r.values())
	}
	copy(r.values(), values)
	s.newest.Store(id)
}

// rebuild replaces a segment's slots by ones that have room.
// It drops the keys that every view finds evicted and that the base lacks, or else ids that come and go would fill it.
//
// A view that still reads the old slots has an earlier step than this one, so it misses nothing that it should see.
func (t *Table) rebuild(segment *segment) {
	old := *segment.slots.Load()
	kept := make([]*slot, 0, segment.used)
	for i := range old {
		id := old[i].newest.Load()
		if id == 0 {
			continue
		}
		if r := t.records.at(id); r.evicted() && r.step() <= t.oldest && !t.base.Has(old[i].key) {
			t.retired = append(t.retired, retired{id, t.step})
		} else {
			kept = append(kept, &old[i])
		}
	}
	// With a third of the slots in use at most, a sixth can be filled before the next rebuild.
	fresh := make(slots, 1<<bits.Len(uint(3*len(kept)+3)))
	for _, from := range kept {
		to, _ := fresh.find(from.key, compute.HashKey(from.key))
		to.key = from.key
		to.newest.Store(from.newest.Load())
	}
	segment.used = len(kept)
	segment.slots.Store(&fresh)
	runtime.Gosched()
}

// segmentOf goes by the top bits of a hash, and [slots.find] by the bottom ones.
func (t *Table) segmentOf(hash uint64) *segment { return &t.segments[hash>>(64-segmentBits)] }

// find returns a key's slot and its newest record, or else the slot where it would go and 0.
func (s slots) find(key, hash uint64) (_ *slot, newest uint32) {
	for at := hash; ; at++ {
		slot := &s[at&uint64(len(s)-1)]
		newest = slot.newest.Load()
		if newest == 0 || slot.key == key {
			return slot, newest
		}
	}
}
