package overlay

import (
	"math/bits"
	"sync/atomic"

	"github.com/muster/muster/internal/compute"
)

// record is what one step did to one key. It does not change while a view can reach it.
type record []uint32

// A record's words are these, and then the row's values, which are zeros if it is evicted.
const (
	stepWord = iota
	olderWord
	evictedWord
	headerWords
)

func (r record) step() uint32 { return r[stepWord] }

// older is the id of the key's record before this one, or 0. Only a view of an earlier step may follow it.
func (r record) older() uint32 { return r[olderWord] }

func (r record) evicted() bool { return r[evictedWord] != 0 }

func (r record) values() []float32 { return compute.Words[float32](compute.Bytes(r[headerWords:])) }

// records holds records by their ids, which count from 1. They lie in chunks that never move, and that hold no pointer for the garbage
// collector to follow.
type records struct {
	words int
	// chunkBits is the logarithm of the records in a chunk.
	chunkBits int
	chunks    atomic.Pointer[[][]uint32]

	// last is the highest id so far, and free has those that can be used again.
	last uint32
	free []uint32
}

func (s *records) init(width int) {
	const chunkWordsBits = 16
	s.words = headerWords + width
	s.chunkBits = max(chunkWordsBits-bits.Len(uint(s.words)), 0)
	s.chunks.Store(new([][]uint32))
}

func (s *records) at(id uint32) record {
	chunk := (*s.chunks.Load())[id>>s.chunkBits]
	return chunk[int(id&(1<<s.chunkBits-1))*s.words:][:s.words]
}

func (s *records) allocate() (id uint32) {
	if len(s.free) > 0 {
		id, s.free = s.free[len(s.free)-1], s.free[:len(s.free)-1]
		return id
	}
	s.last++
	for chunks := *s.chunks.Load(); len(chunks) <= int(s.last>>s.chunkBits); chunks = *s.chunks.Load() {
		s.chunks.Store(new(append(chunks, make([]uint32, s.words<<s.chunkBits))))
	}
	return s.last
}
