package files

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/internal/storage/find"
)

const (
	summaryBuckets = 1024
	// A bucket's filter has filterBytes for up to filterKeys keys, and is doubled when they are more.
	// With filterBits bits for each, a full one lets through 1 in 100,000 other keys.
	filterBytes, filterKeys, filterBits = 384, 128, 16
)

// summary stands for the forgotten files, by the keys of their names and of their identities on a disk.
//
// A running coordinator knows those keys exactly. A new one must pick the files out of a listing, and their times do not suffice,
// as a file may have been touched. So each key falls into a bucket, which has the sum of its keys and a Bloom filter of them.
// The filter rules out nearly all other keys, and the sum then shows which of the rest are the very ones.
// If no choice gives the sum, because some were deleted meanwhile, all of the rest are taken for forgotten, so that none counts twice.
type summary struct {
	buckets [summaryBuckets]bucket
	// keys has those of each bucket, as far as they are known.
	keys [summaryBuckets]map[uint64]bool
}

type bucket struct {
	_      struct{} `cbor:",toarray"`
	Sum    uint64
	Filter []byte
}

// keysOf returns the key of a name, and that of the file's identity if no other file will ever have it.
func keysOf(path string, id find.ID) (keys []uint64) {
	texts := []string{path}
	if id.Born != 0 {
		texts = append(texts, fmt.Sprint(id.Inode, id.Born))
	}
	for _, text := range texts {
		hash := sha256.Sum256([]byte(text))
		keys = append(keys, binary.LittleEndian.Uint64(hash[:]))
	}
	return keys
}

func bucketOf(key uint64) uint16 { return uint16(key % summaryBuckets) }

// bits returns a key's places in the filter. They are stored, and the output of PCG is fixed.
func (b *bucket) bits(key uint64) (places [filterBits]uint64) {
	random := rand.NewPCG(key, key)
	for i := range places {
		places[i] = random.Uint64() % uint64(8*len(b.Filter))
	}
	return places
}

func (b *bucket) add(key uint64) {
	if len(b.Filter) == 0 {
		b.Filter = make([]byte, filterBytes)
	}
	b.Sum += key
	for _, bit := range b.bits(key) {
		b.Filter[bit/8] |= 1 << (bit % 8)
	}
}

func (b *bucket) mayHave(key uint64) bool {
	if len(b.Filter) == 0 {
		return false
	}
	places := b.bits(key)
	return !slices.ContainsFunc(places[:], func(bit uint64) bool { return b.Filter[bit/8]&(1<<(bit%8)) == 0 })
}

func newBucket(keys map[uint64]bool) (b bucket) {
	if len(keys) == 0 {
		return b
	}
	size := filterBytes
	for room := filterKeys; room < len(keys); room *= 2 {
		size *= 2
	}
	b.Filter = make([]byte, size)
	for key := range keys {
		b.add(key)
	}
	return b
}

func (s *summary) has(key uint64) bool { return s.keys[bucketOf(key)][key] }

func (s *summary) know(keys ...uint64) {
	for _, key := range keys {
		if s.keys[bucketOf(key)] == nil {
			s.keys[bucketOf(key)] = map[uint64]bool{}
		}
		s.keys[bucketOf(key)][key] = true
	}
}

func (s *summary) disown(keys ...uint64) {
	for _, key := range keys {
		delete(s.keys[bucketOf(key)], key)
	}
}

func (s *summary) apply(added []uint64, rebuilt map[uint16]bucket) {
	for _, key := range added {
		s.buckets[bucketOf(key)].add(key)
	}
	for number, b := range rebuilt {
		s.buckets[number%summaryBuckets] = b
	}
}

func (s *summary) stored() map[uint16]bucket {
	filled := map[uint16]bucket{}
	for number, b := range s.buckets {
		if len(b.Filter) > 0 {
			filled[uint16(number)] = b
		}
	}
	return filled
}

// update returns what [summary.apply] needs once some keys come and others go. The buckets in stale differ from their keys already.
func (s *summary) update(coming, going []uint64, stale []uint16) (added []uint64, rebuilt map[uint16]bucket) {
	after, rebuilt := map[uint16]map[uint64]bool{}, map[uint16]bucket{}
	keys := func(number uint16) map[uint64]bool {
		if after[number] == nil {
			after[number] = map[uint64]bool{}
			maps.Copy(after[number], s.keys[number])
		}
		return after[number]
	}
	stale = slices.Clone(stale)
	for _, key := range coming {
		number := bucketOf(key)
		if keys(number)[key] {
			continue
		}
		keys(number)[key], added = true, append(added, key)
		if len(keys(number))*filterBytes > max(len(s.buckets[number].Filter), filterBytes)*filterKeys {
			stale = append(stale, number)
		}
	}
	for _, key := range going {
		if number := bucketOf(key); keys(number)[key] {
			delete(keys(number), key)
			stale = append(stale, number)
		}
	}
	slices.Sort(stale)
	for _, number := range slices.Compact(stale) {
		rebuilt[number] = newBucket(keys(number))
	}
	return added, rebuilt
}

// recognize finds its keys among those of a listing.
// It returns the buckets for which that has not come out exactly.
func (s *summary) recognize(listed []uint64) (stale []uint16) {
	var candidates [summaryBuckets][]uint64
	for _, key := range listed {
		if number := bucketOf(key); s.buckets[number].mayHave(key) && !slices.Contains(candidates[number], key) {
			candidates[number] = append(candidates[number], key)
		}
	}
	for number := range uint16(summaryBuckets) {
		others, exact := surplus(candidates[number], s.buckets[number].Sum)
		if !exact {
			stale = append(stale, number)
		}
		s.keys[number] = nil
		for i, key := range candidates[number] {
			if !slices.Contains(others, i) {
				s.know(key)
			}
		}
	}
	return stale
}

// surplus returns the places of up to two numbers without which the rest have a sum.
func surplus(numbers []uint64, sum uint64) (places []int, found bool) {
	excess, placeOf := -sum, map[uint64]int{}
	for i, n := range numbers {
		excess, placeOf[n] = excess+n, i
	}
	if excess == 0 {
		return nil, true
	}
	for i, n := range numbers {
		if n == excess {
			return []int{i}, true
		}
		if j, there := placeOf[excess-n]; there && j < i {
			return []int{i, j}, true
		}
	}
	return nil, false
}
