package shm

import (
	"cmp"
	"slices"
	"sync"
)

// Regions are whole cache lines, so that two of them never contend for one.
const line = 64

// Arena hands out the regions of one piece of memory. It is safe for concurrent use. A nil Arena has no room.
type Arena struct {
	memory []byte
	// file is nil for ordinary memory.
	file *file

	mu sync.Mutex
	// used lists the regions that have not been freed, by offset.
	used   []extent
	closed bool
}

type extent struct{ start, end int }

// Region is a part of an arena. The zero value is no region.
type Region struct {
	// At is the region's offset. It is never 0, so a message can use 0 to say that it names no region.
	At    uint32
	Bytes []byte
	arena *Arena
}

// Over returns an arena in ordinary memory, for a simulation. The receiver's side is Mapping(memory).
func Over(memory []byte) *Arena { return &Arena{memory: memory} }

// Alloc returns a region of n bytes with any contents, or reports that there is no room. It takes the lowest gap that
// fits, so the pages in use are few and likely to be in the cache.
func (a *Arena) Alloc(n int) (Region, bool) {
	if a == nil {
		return Region{}, false
	}
	size := max((n+line-1)&^(line-1), line)
	a.mu.Lock()
	defer a.mu.Unlock()
	start, place := line, 0
	for place < len(a.used) && a.used[place].start-start < size {
		start = a.used[place].end
		place++
	}
	end := start + size
	if a.closed || end > len(a.memory) || a.file != nil && !a.file.back(end) {
		return Region{}, false
	}
	a.used = slices.Insert(a.used, place, extent{start, end})
	return Region{At: uint32(start), Bytes: a.memory[start : start+n : start+n], arena: a}, true
}

// In reports whether the region is one of that arena's.
func (r *Region) In(a *Arena) bool { return a != nil && r.arena == a }

// Free gives the region back, and leaves the zero value in its place. It does nothing to the zero value.
func (r *Region) Free() {
	a, start := r.arena, int(r.At)
	*r = Region{}
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	place, found := slices.BinarySearchFunc(a.used, start, func(e extent, start int) int { return cmp.Compare(e.start, start) })
	if !found {
		panic("shm: a region was freed twice")
	}
	a.used = slices.Delete(a.used, place, place+1)
	a.releaseIfUnused()
}

// Close makes every later Alloc fail. The memory is unmapped once the last region has been freed.
func (a *Arena) Close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.releaseIfUnused()
}

func (a *Arena) releaseIfUnused() {
	if a.closed && len(a.used) == 0 && a.file != nil {
		Mapping(a.memory).Close()
		a.file.close()
		a.memory, a.file = nil, nil
	}
}

// Mapping is the receiver's view of an arena. A nil Mapping holds no region.
type Mapping []byte

// Slice returns the n bytes at an offset, or reports that they are out of bounds or not on an 8-byte boundary.
func (m Mapping) Slice(at uint32, n int) ([]byte, bool) {
	start := int(at)
	if start == 0 || start%8 != 0 || n < 0 || n > len(m)-start {
		return nil, false
	}
	return m[start : start+n : start+n], true
}
