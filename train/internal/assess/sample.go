package assess

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
)

// Sample keeps a random part of a stream, whatever the stream's order. Each item belongs to a unit, such as its row or its group, and
// a unit's items are kept or dropped together. The choice depends only on the units' numbers, so it is the same every time.
type Sample[T any] struct {
	mostItems, mostBytes int

	entries []entry[T]
	bytes   int
	// bar is the lowest rank that has been dropped.
	bar uint64
}

type entry[T any] struct {
	rank  uint64
	bytes int
	item  T
}

// NewSample returns a sample that ends with at most so many items and bytes. On the way it holds up to half as much again.
func NewSample[T any](mostItems, mostBytes int) *Sample[T] {
	return &Sample[T]{mostItems: mostItems, mostBytes: mostBytes, bar: math.MaxUint64}
}

func rankOf(unit uint64) uint64 { return compute.HashKey((unit + 1) * compute.HashStep) }

// Offer calls build for an item and its size, unless the item's unit has been dropped.
func (s *Sample[T]) Offer(unit uint64, build func() (item T, bytes int)) {
	rank := rankOf(unit)
	if rank >= s.bar {
		return
	}
	item, bytes := build()
	s.entries = append(s.entries, entry[T]{rank, bytes, item})
	s.bytes += bytes
	if len(s.entries) > s.mostItems+s.mostItems/2 || s.bytes > s.mostBytes+s.mostBytes/2 {
		s.trim()
	}
}

// trim drops the units of the highest ranks until the rest fit.
func (s *Sample[T]) trim() {
	slices.SortStableFunc(s.entries, func(a, b entry[T]) int { return cmp.Compare(a.rank, b.rank) })
	for end := len(s.entries); end > 0; end-- {
		last := s.entries[end-1]
		if end <= s.mostItems && s.bytes <= s.mostBytes && last.rank < s.bar {
			return
		}
		s.bar = last.rank
		s.bytes -= last.bytes
		s.entries = slices.Delete(s.entries, end-1, end)
	}
}

// Units returns the items of each unit. The units are in random order, so the first few are a sample too.
func (s *Sample[T]) Units() (units [][]T) {
	items := s.Items()
	start := 0
	for i, e := range s.entries {
		if i+1 == len(s.entries) || s.entries[i+1].rank != e.rank {
			units = append(units, items[start:i+1])
			start = i + 1
		}
	}
	return units
}

// Items returns the items of all the units, in the order of [Sample.Units].
func (s *Sample[T]) Items() []T {
	s.trim()
	items := make([]T, len(s.entries))
	for i, e := range s.entries {
		items[i] = e.item
	}
	return items
}
