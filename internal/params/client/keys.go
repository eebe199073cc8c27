package client

import (
	"math/bits"

	"github.com/muster/muster/internal/compute"
)

// MaxPartitions is how finely Keys orders its ids. A job has this many partitions, or fewer by a power of two.
const MaxPartitions = 1 << bucketBits

const bucketBits = 10

// rehash is the multiplier of a congruential generator that meets every 64-bit number, so a search for an empty slot always ends.
const rehash = 6364136223846793005

// Keys is the distinct ids of a batch, ordered so that each partition's are adjacent.
// So rows travel in runs, with no gather or scatter.
type Keys struct {
	ids    []uint64
	index  []int32
	starts [MaxPartitions + 1]int32

	// The other fields are scratch space. The distinct ids are numbered from 1, in the order in which they first occur.
	// numbered holds them by number, and table holds their numbers by hash.
	numbered []uint64
	table    []int32
	buckets  []uint16
}

// Reset replaces the batch.
func (k *Keys) Reset(ids []uint64) {
	k.index = compute.Resize(k.index, len(ids))
	k.numbered = compute.Resize(k.numbered, len(ids)+1)
	k.table = compute.Resize(k.table, 2*len(ids)+1)
	clear(k.table)
	count := number(ids, k.index, k.table, k.numbered)

	// The table has done its work, and its memory is in the cache.
	places := k.table[:count+1]
	k.order(k.numbered[1:count+1], places[1:])
	index := k.index
	for i, n := range index {
		index[i] = places[n]
	}
}

// number gives each of ids its number, and returns how many are distinct. The table is empty, and longer than ids.
//
// No processor can predict whether an id is new, so that takes arithmetic and not a branch: every id is stored under the next number,
// and only a new one keeps it.
func number(ids []uint64, numbers, table []int32, numbered []uint64) int {
	numbers = numbers[:len(ids)]
	next := 1
	for i, id := range ids {
		numbered[next] = id
		for hash := id * compute.HashStep; ; hash = hash*rehash + 1 {
			slot := &table[hash>>32*uint64(len(table))>>32]
			n := int(*slot)
			// This is -1 if the slot is empty, and otherwise 0.
			isNew := (n - 1) >> 63
			n |= next & isNew
			next -= isNew
			*slot, numbers[i] = int32(n), int32(n)
			if numbered[n] == id {
				break
			}
		}
	}
	return next - 1
}

// order sorts distinct ids by bucket into k.ids, and sets each one's place there.
func (k *Keys) order(ids []uint64, places []int32) {
	k.ids, k.buckets = compute.Resize(k.ids, len(ids)), compute.Resize(k.buckets, len(ids))
	ordered, buckets := k.ids, k.buckets[:len(ids)]
	var next [MaxPartitions]int32
	for i, id := range ids {
		bucket := compute.HashKey(id) >> (64 - bucketBits)
		buckets[i] = uint16(bucket)
		next[bucket]++
	}
	start := int32(0)
	for bucket, count := range &next {
		next[bucket] = start
		start += count
		k.starts[bucket+1] = start
	}
	places = places[:len(ids)]
	for i, id := range ids {
		bucket := buckets[i] % MaxPartitions
		place := next[bucket]
		next[bucket] = place + 1
		places[i], ordered[place] = place, id
	}
}

// IDs returns the distinct ids.
func (k *Keys) IDs() []uint64 { return k.ids }

// Index returns the place in IDs of each id of the batch.
func (k *Keys) Index() []int32 { return k.index }

// span returns the places in IDs of a partition's ids.
func (k *Keys) span(partition, partitions int) (lo, hi int) {
	step := MaxPartitions >> bits.TrailingZeros(uint(partitions))
	return int(k.starts[partition*step]), int(k.starts[(partition+1)*step])
}
