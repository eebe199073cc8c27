package variable

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// orderByHash returns the rows' numbers in the order of their hashes. It sorts plain numbers, each with a hash's high bits and then a row.
// Only rows that tie in those bits are compared by their whole hashes.
func orderByHash(rows int, hashOf func(row uint32) uint64) []uint64 {
	mask := uint64(1)<<bits.Len(uint(rows)) - 1
	order := sortSpread(rows, func(row uint32) uint64 { return hashOf(row)&^mask | uint64(row) })
	for start, end := 0, 0; start < rows; start = end {
		for high := order[start] &^ mask; end < rows && order[end]&^mask == high; end++ {
			order[end] &= mask
		}
		if end-start > 1 {
			slices.SortFunc(order[start:end], func(a, b uint64) int { return cmp.Compare(hashOf(uint32(a)), hashOf(uint32(b))) })
		}
	}
	return order
}

// sortSpread returns some numbers in order. It deals them into buckets by size and sorts each, which is several times faster than one sort
// if they are spread evenly. It asks for each number twice, and so needs no second copy of them.
func sortSpread(count int, number func(i uint32) uint64) []uint64 {
	const mostBucketBits = 16
	sorted := make([]uint64, count)
	if count == 0 {
		return sorted
	}
	least, most := uint64(math.MaxUint64), uint64(0)
	for i := range sorted {
		x := number(uint32(i))
		sorted[i], least, most = x, min(least, x), max(most, x)
	}
	shift := max(bits.Len64(most-least)-min(bits.Len(uint(count/2)), mostBucketBits), 0)
	// next has the place of each bucket's next number, and so in the end the bucket's end.
	next := make([]uint32, (most-least)>>shift+2)
	for _, x := range sorted {
		next[(x-least)>>shift+1]++
	}
	for bucket := 1; bucket < len(next); bucket++ {
		next[bucket] += next[bucket-1]
	}
	for i := range sorted {
		x := number(uint32(i))
		place := &next[(x-least)>>shift]
		sorted[*place] = x
		*place++
	}
	start := uint32(0)
	for _, end := range next {
		if end-start > 1 {
			slices.Sort(sorted[start:end])
		}
		start = end
	}
	return sorted
}
