package ledger

import (
	"slices"
	"sort"
)

// Ranges is a set of numbers, kept as the ascending bounds of half-open
// ranges that do not touch: lo, hi, lo, hi, ... The zero value is empty.
type Ranges []uint64

// rank counts the bounds at or below n. It is odd inside a range.
func (r Ranges) rank(n uint64) int {
	return sort.Search(len(r), func(i int) bool { return r[i] > n })
}

// Has reports whether n is in the set.
func (r Ranges) Has(n uint64) bool { return r.rank(n)%2 == 1 }

// NextAbsent returns the least number from n on that is not in the set.
func (r Ranges) NextAbsent(n uint64) uint64 {
	if rank := r.rank(n); rank%2 == 1 {
		return r[rank]
	}
	return n
}

// Add adds the numbers from lo up to, but not including, hi.
func (r *Ranges) Add(lo, hi uint64) {
	if lo >= hi {
		return
	}
	last := len(*r) - 1
	if last < 0 || lo > (*r)[last] {
		*r = append(*r, lo, hi)
		return
	}
	if lo >= (*r)[last-1] {
		(*r)[last] = max(hi, (*r)[last])
		return
	}
	from, _ := slices.BinarySearch(*r, lo)
	to := r.rank(hi)
	bounds := make([]uint64, 0, 2)
	if from%2 == 0 {
		bounds = append(bounds, lo)
	}
	if to%2 == 0 {
		bounds = append(bounds, hi)
	}
	*r = slices.Replace(*r, from, to, bounds...)
}

// Merge adds all of other, in one pass: a large cluster leaves thousands of gaps on both sides.
func (r *Ranges) Merge(other Ranges) {
	if len(other) < 2 {
		return
	}
	// The ranges that start before other does stay where they are.
	keep := (r.rank(other[0]) + 1) &^ 1
	var few [16]uint64
	rest := append(few[:0], (*r)[keep:]...)
	*r = (*r)[:keep]
	for len(rest) > 1 || len(other) > 1 {
		if len(other) < 2 || len(rest) > 1 && rest[0] < other[0] {
			r.Add(rest[0], rest[1])
			rest = rest[2:]
		} else {
			r.Add(other[0], other[1])
			other = other[2:]
		}
	}
}

// Intersect returns the numbers that are in both sets.
func (r Ranges) Intersect(other Ranges) Ranges {
	var both Ranges
	for len(r) > 1 && len(other) > 1 {
		both.Add(max(r[0], other[0]), min(r[1], other[1]))
		if r[1] < other[1] {
			r = r[2:]
		} else {
			other = other[2:]
		}
	}
	return both
}
