package compute

import "hash/fnv"

// HashStep is SplitMix64's increment: HashKey(x), HashKey(x+HashStep), ... is a random series.
const HashStep = 0x9e3779b97f4a7c15

// HashKey scrambles x with SplitMix64's finaliser, which is one to one.
func HashKey(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Partition maps a key's hash to a partition. It keeps the order of hashes,
// so a table read partition by partition has one order however it is cut.
func Partition(hash uint64, partitions int) int {
	return int(hash >> 32 * uint64(partitions) >> 32)
}

// HashName hashes a text and some numbers.
func HashName(text string, numbers ...uint64) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	sum := HashKey(h.Sum64())
	for _, n := range numbers {
		sum = HashKey(sum+HashStep) ^ n
	}
	return HashKey(sum)
}
