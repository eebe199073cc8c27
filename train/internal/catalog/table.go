package catalog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

const (
	// TableVersion is the format version of the rows of a [Table]. docs/model-format.md describes it.
	TableVersion = 1
	// mostOfList is how many of its keys in a list or a map an item keeps.
	mostOfList = 32

	// A float holds every whole number of three bytes exactly.
	floatBytes             = 3
	countBytes, entryBytes = 2, 8 + 4 + 2
	// KeyWidth is how many floats hold a key.
	KeyWidth = 3
)

var errBadRow = errors.New("a row of the catalog does not fit the model's encoding")

// Table is the form in which a job that follows a stream keeps its items on the servers: a row of floats under each item's key.
// So whatever carries or drops the weights does the same to the items.
type Table struct {
	// most has the number of entries that a row has room for in each field. It is 0 for the user's fields.
	most []int
	// A row has so many floats of packed bytes, and then the dense features.
	packed, dense int
}

// TableOf returns the table of a retrieval encoding.
func TableOf(enc *feature.Encoding) Table {
	t := Table{most: make([]int, len(enc.Fields)), dense: enc.DenseWidth()}
	bytes := 2*countBytes + feature.MaxItemBytes
	for i, f := range enc.Fields {
		switch {
		case !enc.Columns[f.Column].DescribesItem():
		case f.Kind == feature.List || f.Kind == feature.Map:
			t.most[i] = mostOfList
		default:
			t.most[i] = 1
		}
		bytes += t.most[i] * entryBytes
	}
	t.packed = (bytes-1)/floatBytes + 1
	return t
}

// Width returns the length of a row.
func (t Table) Width() int { return t.packed + t.dense }

// Put fills an item's row. The text must have from 1 to [feature.MaxItemBytes] bytes.
func (t Table) Put(row []float32, text string, x feature.Example) {
	le := binary.LittleEndian
	bytes := le.AppendUint16(make([]byte, 0, t.packed*floatBytes), uint16(len(text)))
	bytes = append(le.AppendUint16(bytes, 0), text...)
	var kept uint16
	for i, entry := range x.Entries {
		// Entries are in the order of their fields.
		if most := t.most[entry.Field]; i >= most && x.Entries[i-most].Field == entry.Field {
			continue
		}
		bytes = le.AppendUint16(le.AppendUint32(le.AppendUint64(bytes, entry.Key), math.Float32bits(entry.Value)), entry.Field)
		kept++
	}
	le.PutUint16(bytes[countBytes:], kept)
	pack(row[:t.packed], bytes[:cap(bytes)])
	copy(row[t.packed:], x.Dense)
}

// Item is what a row of a [Table] holds. Its memory is used again for the next row.
type Item struct {
	// Text is empty if the table had no row.
	Text     []byte
	Features feature.Example

	bytes []byte
}

// Get undoes Put.
func (t Table) Get(item *Item, row []float32) error {
	le := binary.LittleEndian
	item.bytes = unpack(item.bytes[:0], row[:t.packed])
	length, entries, rest := int(le.Uint16(item.bytes)), int(le.Uint16(item.bytes[countBytes:])), item.bytes[2*countBytes:]
	if length+entries*entryBytes > len(rest) {
		return errBadRow
	}
	x := &item.Features
	item.Text, x.Entries, x.Dense = rest[:length], x.Entries[:0], row[t.packed:]
	for entry := range slices.Chunk(rest[length:][:entries*entryBytes], entryBytes) {
		field := le.Uint16(entry[12:])
		if int(field) >= len(t.most) {
			return errBadRow
		}
		x.Entries = append(x.Entries, feature.Entry{Key: le.Uint64(entry), Value: math.Float32frombits(le.Uint32(entry[8:])), Field: field})
	}
	return nil
}

// Apply returns the items after some have been evicted, and the rows of others set. They are in the order of their keys, so they
// are the same by whatever steps they came. Earlier is nil or a result of Apply.
func (t Table) Apply(earlier *Values, evicted, keys []uint64, rows []float32) (*Values, error) {
	if earlier == nil {
		earlier = new(Values)
	}
	// An edit with no row evicts its key.
	type edit struct {
		key uint64
		row []float32
	}
	edits := make([]edit, 0, len(evicted)+len(keys))
	for _, key := range evicted {
		edits = append(edits, edit{key: key})
	}
	for i, key := range keys {
		edits = append(edits, edit{key, rows[i*t.Width():][:t.Width()]})
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.key, b.key) })

	next := &Values{starts: []uint32{0}, Features: &feature.Rows{Offsets: []uint32{0}}, byKey: true}
	var item Item
	done := 0
	for _, e := range edits {
		before, replaces := slices.BinarySearch(earlier.Keys[done:], e.key)
		next.appendRange(earlier, done, done+before)
		done += before
		if replaces {
			done++
		}
		if e.row == nil {
			continue
		}
		if err := t.Get(&item, e.row); err != nil {
			return nil, err
		}
		next.Keys, next.text = append(next.Keys, e.key), append(next.text, item.Text...)
		next.starts = append(next.starts, uint32(len(next.text)))
		next.Features.Append(item.Features)
	}
	next.appendRange(earlier, done, earlier.Len())
	return next, nil
}

func (v *Values) appendRange(from *Values, lo, hi int) {
	if lo == hi {
		return
	}
	for _, end := range from.starts[lo+1 : hi+1] {
		v.starts = append(v.starts, uint32(len(v.text))+end-from.starts[lo])
	}
	v.Keys, v.text = append(v.Keys, from.Keys[lo:hi]...), append(v.text, from.text[from.starts[lo]:from.starts[hi]]...)
	v.Features.AppendRange(from.Features, lo, hi)
}

// PutKey fills a row of [KeyWidth] floats.
func PutKey(row []float32, key uint64) {
	var bytes [KeyWidth * floatBytes]byte
	binary.LittleEndian.PutUint64(bytes[:], key)
	pack(row, bytes[:])
}

// GetKey undoes PutKey.
func GetKey(row []float32) uint64 {
	var bytes [KeyWidth * floatBytes]byte
	return binary.LittleEndian.Uint64(unpack(bytes[:0], row))
}

func pack(floats []float32, bytes []byte) {
	for i := range floats {
		b := bytes[i*floatBytes:]
		floats[i] = float32(uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16)
	}
}

func unpack(bytes []byte, floats []float32) []byte {
	for _, x := range floats {
		n := uint32(x)
		bytes = append(bytes, byte(n), byte(n>>8), byte(n>>16))
	}
	return bytes
}
