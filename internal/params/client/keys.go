package client

import (
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/compute"
)

// MaxPartitions is how finely Keys orders its ids. A job has this many partitions, or fewer by a power of two.
const MaxPartitions = 1 << bucketBits

const bucketBits = 10

// Keys is the distinct ids of a batch, ordered so that each partition's are adjacent.
// So rows travel in runs, with no gather or scatter.
type Keys struct {
	ids    []uint64
	index  []int32
	starts [MaxPartitions + 1]int32

	// The other fields are scratch space. All but buckets hold positions in the batch.
	table, collided, firsts []int32
	buckets                 []uint16
}

// Reset replaces the batch.
func (k *Keys) Reset(ids []uint64) {
	k.findFirsts(ids)
	index, firsts, distinct := k.index, compute.Resize(k.firsts, len(ids)), 0
	for i, first := range index {
		firsts[distinct] = first
		if first == int32(i) {
			distinct++
		}
	}
	k.firsts, k.buckets, k.ids = firsts[:distinct], compute.Resize(k.buckets, distinct), compute.Resize(k.ids, distinct)
	var next [MaxPartitions]int32
	for i, first := range k.firsts {
		bucket := compute.HashKey(ids[first]) >> (64 - bucketBits)
		k.buckets[i] = uint16(bucket)
		next[bucket]++
	}
	for bucket, count := range &next {
		next[bucket], k.starts[bucket+1] = k.starts[bucket], k.starts[bucket]+count
	}
	places := k.table
	for i, first := range k.firsts {
		place := &next[k.buckets[i]%MaxPartitions]
		places[first], k.ids[*place] = *place, ids[first]
		*place++
	}
	for i, first := range index {
		index[i] = places[first]
	}
}

// findFirsts sets the index to where each id first occurs.
//
// It avoids linear probing, in which each step waits for the one before. One sweep writes each position to its id's
// slot, backwards, so that the earliest stays. A second sweep reads the slots back. The few ids whose slot went to
// another id are tried again with a new hash. The table needs no clearing, because only slots that were written are
// read.
func (k *Keys) findFirsts(ids []uint64) {
	slotBits := bits.Len(uint(len(ids)))
	k.index = compute.Resize(k.index, len(ids))
	k.collided = compute.Resize(k.collided, len(ids))
	k.table = compute.Resize(k.table, 1<<slotBits)
	index, collided, table, shift := k.index, k.collided, k.table, uint(64-slotBits)%64
	for i := len(ids) - 1; i >= 0; i-- {
		table[ids[i]*compute.HashStep>>shift] = int32(i)
	}
	lost := 0
	for i, id := range ids {
		first := table[id*compute.HashStep>>shift]
		index[i] = first
		if ids[first] != id {
			collided[lost] = int32(i)
			lost++
		}
	}
	for salt := uint64(0); lost > 0; salt += compute.HashStep {
		again := collided[:lost]
		for _, i := range slices.Backward(again) {
			table[compute.HashKey(ids[i]+salt)>>shift] = i
		}
		lost = 0
		for _, i := range again {
			index[i] = table[compute.HashKey(ids[i]+salt)>>shift]
			if ids[index[i]] != ids[i] {
				collided[lost] = i
				lost++
			}
		}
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
