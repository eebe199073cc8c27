package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/feature"
)

// MaxBytes bounds the file of one column's values. It is what a coordinator can broadcast, less room for the file's header.
const MaxBytes = 256<<20 - 4096

// Value is what some splits of the data hold of one value.
type Value struct {
	_          struct{} `cbor:",toarray"`
	Key, Count uint64
	Text       string
	Features   feature.Example
	// Text comes from the split numbered First, and Features from Last. So splits can be merged in any order.
	First, Last int32
}

// Bytes returns what the value takes in a file.
func (v *Value) Bytes() int {
	const keyCountAndStart, offset = 8 + 8 + 4, 4
	size := keyCountAndStart + len(v.Text)
	if len(v.Features.Entries) > 0 {
		size += offset + v.Features.Bytes()
	}
	return size
}

// Collector finds the distinct values of one column. Its zero value is ready for use.
type Collector struct {
	values []Value
	places map[uint64]int32
	bytes  int
}

// Bytes returns what the values so far would take in a file.
func (c *Collector) Bytes() int { return c.bytes }

// Found returns the values so far, in the order in which they came.
func (c *Collector) Found() []Value { return c.values }

// Observe counts one occurrence of a value. A collector may observe only one split. It copies what it keeps.
func (c *Collector) Observe(split int, key uint64, text []byte, features feature.Example) {
	place, known := c.places[key]
	if !known {
		place = c.add(Value{Key: key, Text: string(text), First: int32(split), Last: int32(split)})
	}
	v := &c.values[place]
	c.bytes -= v.Bytes()
	v.Count++
	v.Features.Entries = append(v.Features.Entries[:0], features.Entries...)
	v.Features.Dense = append(v.Features.Dense[:0], features.Dense...)
	c.bytes += v.Bytes()
}

func (c *Collector) add(v Value) (place int32) {
	if c.places == nil {
		c.places = map[uint64]int32{}
	}
	place = int32(len(c.values))
	c.places[v.Key] = place
	c.values = append(c.values, v)
	c.bytes += v.Bytes()
	return place
}

// Merge adds what another collector found of a value.
func (c *Collector) Merge(other Value) {
	place, known := c.places[other.Key]
	if !known {
		c.add(other)
		return
	}
	v := &c.values[place]
	c.bytes -= v.Bytes()
	v.Count += other.Count
	if other.First < v.First {
		v.First, v.Text = other.First, other.Text
	}
	if other.Last > v.Last {
		v.Last, v.Features = other.Last, other.Features
	}
	c.bytes += v.Bytes()
}

// Inherit adds the values of an earlier model, as if its data came before all the splits, but does not count them again.
// It takes the features of value i from features.
func (c *Collector) Inherit(earlier *Values, features func(i int) feature.Example) {
	for i, key := range earlier.Keys {
		c.Merge(Value{Key: key, Text: earlier.Text(i), Features: features(i), First: -1, Last: -1})
	}
}

// Values returns all that was collected, with or without the features. The collector cannot be used again.
func (c *Collector) Values(features bool) *Values {
	found := c.values
	*c = Collector{}
	slices.SortFunc(found, func(a, b Value) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Text, b.Text), cmp.Compare(a.Key, b.Key))
	})
	values := &Values{starts: []uint32{0}}
	if features {
		values.Features = &feature.Rows{Offsets: []uint32{0}}
	}
	for _, v := range found {
		values.Keys = append(values.Keys, v.Key)
		values.Counts = append(values.Counts, v.Count)
		values.text = append(values.text, v.Text...)
		values.starts = append(values.starts, uint32(len(values.text)))
		if features {
			values.Features.Append(v.Features)
		}
	}
	return values
}
