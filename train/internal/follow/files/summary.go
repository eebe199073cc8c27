package files

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
)

const summaryBuckets = 1024

// summary stands for the names of the forgotten files that are still in the folder, in a fixed size.
//
// A running coordinator knows those names exactly. A new one must pick them out of a listing, and their times do not suffice,
// as a file may have been touched. So each name falls into a bucket, which has the sum of its names' hashes and a Bloom filter of them.
// The filter rules out nearly all other names, and the sum then shows which of the rest are the very ones.
// If no choice gives the sum, because some were deleted meanwhile, all of the rest are taken for forgotten, so that none counts twice.
type summary struct {
	buckets [summaryBuckets]bucket
	last    lastNames
	// names has those of each bucket, as far as they are known.
	names [summaryBuckets]map[string]bool
}

type bucket struct {
	_      struct{} `cbor:",toarray"`
	Sum    uint64
	Filter [64]byte
}

// lastNames are the greatest names that were ever forgotten, as text and as numbers are ordered. New names often come after one of them.
type lastNames struct{ Text, Number string }

func compareAsNumbers(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func (l *lastNames) add(name string) {
	l.Text = max(l.Text, name)
	if compareAsNumbers(name, l.Number) > 0 {
		l.Number = name
	}
}

// hashName returns the number of a name's bucket, and that bucket with this name alone.
func hashName(name string) (uint16, bucket) {
	const filterBits = 5
	hash := sha256.Sum256([]byte(name))
	alone := bucket{Sum: binary.LittleEndian.Uint64(hash[2:])}
	for i := range filterBits {
		bit := int(binary.LittleEndian.Uint16(hash[10+2*i:])) % (8 * len(alone.Filter))
		alone.Filter[bit/8] |= 1 << (bit % 8)
	}
	return binary.LittleEndian.Uint16(hash[:]) % summaryBuckets, alone
}

func (b *bucket) add(other bucket) {
	b.Sum += other.Sum
	for i := range b.Filter {
		b.Filter[i] |= other.Filter[i]
	}
}

func (s *summary) know(name string) {
	number, _ := hashName(name)
	if s.names[number] == nil {
		s.names[number] = map[string]bool{}
	}
	s.names[number][name] = true
}

func (s *summary) disown(name string) {
	number, _ := hashName(name)
	delete(s.names[number], name)
}

func (s *summary) apply(buckets map[uint16]bucket, last *lastNames) {
	for number, b := range buckets {
		s.buckets[number%summaryBuckets] = b
	}
	if last != nil {
		s.last = *last
	}
}

func (s *summary) stored() map[uint16]bucket {
	filled := map[uint16]bucket{}
	for number, b := range s.buckets {
		if b != (bucket{}) {
			filled[uint16(number)] = b
		}
	}
	return filled
}

// update returns the buckets that differ once some names are added and others dropped. Those in stale differ from their names already.
func (s *summary) update(added, dropped []string, stale []uint16) map[uint16]bucket {
	buckets, gone := map[uint16]bucket{}, map[string]bool{}
	stale = slices.Clone(stale)
	for _, name := range dropped {
		if number, _ := hashName(name); s.names[number][name] {
			gone[name], stale = true, append(stale, number)
		}
	}
	slices.Sort(stale)
	for _, number := range slices.Compact(stale) {
		var b bucket
		for name := range maps.Keys(s.names[number]) {
			if !gone[name] {
				_, alone := hashName(name)
				b.add(alone)
			}
		}
		buckets[number] = b
	}
	for _, name := range added {
		number, alone := hashName(name)
		if s.names[number][name] {
			continue
		}
		b, updated := buckets[number]
		if !updated {
			b = s.buckets[number]
		}
		b.add(alone)
		buckets[number] = b
	}
	return buckets
}

// recognize finds its names among those of a listing, which are in the order of their files' times.
// It returns the buckets for which that has not come out exactly.
func (s *summary) recognize(listed []string) (stale []uint16) {
	var (
		candidates [summaryBuckets][]string
		sums       [summaryBuckets][]uint64
	)
	for _, name := range listed {
		number, alone := hashName(name)
		with := s.buckets[number]
		with.add(alone)
		if with.Filter == s.buckets[number].Filter && name <= s.last.Text && compareAsNumbers(name, s.last.Number) <= 0 {
			candidates[number], sums[number] = append(candidates[number], name), append(sums[number], alone.Sum)
		}
	}
	for number := range uint16(summaryBuckets) {
		others, exact := surplus(sums[number], s.buckets[number].Sum)
		if !exact {
			stale = append(stale, number)
		}
		s.names[number] = map[string]bool{}
		for i, name := range candidates[number] {
			if !slices.Contains(others, i) {
				s.names[number][name] = true
			}
		}
	}
	return stale
}

// surplus returns the places of the numbers without which the rest have a sum. It tries any number of the last, which are the newest
// files, together with up to two others.
func surplus(numbers []uint64, sum uint64) (places []int, found bool) {
	excess, placeOf := -sum, map[uint64]int{}
	for i, n := range numbers {
		excess, placeOf[n] = excess+n, i
	}
	for end := len(numbers); ; end-- {
		if excess == 0 {
			return places, true
		}
		for i, n := range numbers[:end] {
			if n == excess {
				return append(places, i), true
			}
			if j, there := placeOf[excess-n]; there && j < i {
				return append(places, i, j), true
			}
		}
		if end == 0 {
			return nil, false
		}
		excess, places = excess-numbers[end-1], append(places, end-1)
	}
}
