package catalog

import (
	"slices"
	"sync"

	"github.com/muster/muster/train/internal/feature"
)

// Values is the distinct values of one column. The most frequent come first, and those with equal counts are in the order of their
// texts, unless they come from a [Table]. Those have no Counts.
// The missing value is not among them. Values never change, and are safe for concurrent use.
type Values struct {
	Keys []uint64
	// Counts has how often each value occurs in the job's training files, held-out rows included. It is 0 for a value that only the
	// earlier model of a warm start had.
	Counts []uint64
	// Features is nil, or has a row for each value with the entries and the dense features of the columns that describe it, its own
	// among them. They come from the last row of the data that has the value. The dense features of other columns are 0.
	Features *feature.Rows

	// Value i was written as the bytes of text from starts[i] up to starts[i+1].
	text   []byte
	starts []uint32

	// byKey says that the keys ascend, and so need no index.
	byKey  bool
	index  sync.Once
	places map[uint64]int32
}

// Len returns the number of values.
func (v *Values) Len() int { return len(v.Keys) }

// Text returns a value as it was first written.
func (v *Values) Text(i int) string { return string(v.text[v.starts[i]:v.starts[i+1]]) }

// Find returns the place of the value that has a key.
func (v *Values) Find(key uint64) (int, bool) {
	if v.byKey {
		return slices.BinarySearch(v.Keys, key)
	}
	v.index.Do(func() {
		v.places = make(map[uint64]int32, len(v.Keys))
		for i, key := range v.Keys {
			v.places[key] = int32(i)
		}
	})
	place, found := v.places[key]
	return int(place), found
}

// Rows replaces rows with the values from lo up to hi, as a model sees them. A value without features is only its key in the field.
func (v *Values) Rows(rows *feature.Rows, enc *feature.Encoding, field, lo, hi int) {
	if v.Features != nil {
		rows.TakeRange(v.Features, lo, hi)
		return
	}
	rows.Reset()
	alone := feature.Example{Entries: []feature.Entry{{Value: 1, Field: uint16(field)}}, Dense: make([]float32, enc.DenseWidth())}
	for _, key := range v.Keys[lo:hi] {
		alone.Entries[0].Key = key
		rows.Append(alone)
	}
}
