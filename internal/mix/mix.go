// Package mix holds the hashes that decide where a key lives, what a new row
// starts as, and what a name's id is. Checkpoints depend on all three, so
// they never change.
package mix

import "hash/fnv"

// Step is SplitMix64's increment: Key(x), Key(x+Step), ... is a random series.
const Step = 0x9e3779b97f4a7c15

// Key scrambles x with SplitMix64's finaliser, which is one to one.
func Key(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Partition maps a key's hash to a partition. It keeps the order of hashes,
// so a table read partition by partition has one order however it is cut.
func Partition(hash uint64, partitions int) int {
	return int(hash >> 32 * uint64(partitions) >> 32)
}

// Name hashes a text and some numbers.
func Name(text string, numbers ...uint64) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	sum := Key(h.Sum64())
	for _, n := range numbers {
		sum = Key(sum+Step) ^ n
	}
	return Key(sum)
}
