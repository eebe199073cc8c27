package client

import (
	"math/bits"

	"github.com/muster/muster/internal/mix"
	"github.com/muster/muster/internal/words"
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

	// The rest is scratch.
	slots, places []int32
	found         []uint64
}

// Reset replaces the batch.
func (k *Keys) Reset(ids []uint64) {
	k.findDistinct(ids)
	next := [MaxPartitions]int32{}
	for _, bucket := range k.places {
		next[bucket]++
	}
	for bucket, count := range &next {
		next[bucket], k.starts[bucket+1] = k.starts[bucket], k.starts[bucket]+count
	}
	k.ids = words.Resize(k.ids, len(k.places))
	for i, bucket := range k.places {
		k.places[i], k.ids[next[bucket]] = next[bucket], k.found[i+1]
		next[bucket]++
	}
	for i, first := range k.index {
		k.index[i] = k.places[first]
	}
}

// findDistinct lists the ids in order of appearance, and leaves their buckets in places.
// Whether an id is new cannot be predicted, so no branch asks: an empty slot names found[0], which is made to match.
func (k *Keys) findDistinct(ids []uint64) {
	k.slots = words.Resize(k.slots, 2<<bits.Len(uint(len(ids))))
	clear(k.slots)
	k.index, k.found, k.places = words.Resize(k.index, len(ids)), words.Resize(k.found, len(ids)+1), words.Resize(k.places, len(ids))
	slots, mask, index, found, buckets := k.slots, uint64(len(k.slots)-1), k.index, k.found, k.places
	var distinct int32
	for i, id := range ids {
		hash := mix.Key(id)
		found[0], found[distinct+1], buckets[distinct] = id, id, int32(hash>>(64-bucketBits))
		at := hash & mask
		for found[slots[at]] != id {
			at = (at + 1) & mask
		}
		isNew := (slots[at] - 1) >> 31
		distinct -= isNew
		slots[at] |= distinct & isNew
		index[i] = slots[at] - 1
	}
	k.places = buckets[:distinct]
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
