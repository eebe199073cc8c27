package dataset

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
)

// rowFormat is how an open bundle holds an encoded row. It is never stored, so it has no version.
//
// A row is its labels, its weight and its group if there are any, its dense features and its keys. If some field may have any number of
// keys, their count comes before the keys, and their values and fields come after them.
type rowFormat struct {
	labels   int
	dense    int
	weighted bool
	grouped  bool
	// varying is false if each of the fields has one key of the value 1.
	varying bool
	fields  int
}

const (
	floatBytes, countBytes = 4, 4
	keyBytes, fieldBytes   = 8, 2
	entryBytes             = keyBytes + floatBytes + fieldBytes
)

func rowFormatOf(enc *feature.Encoding) rowFormat {
	single := []feature.Kind{feature.Categorical, feature.Numeric, feature.Time, feature.Weekday, feature.Hour}
	f := rowFormat{
		labels: len(enc.Heads()), dense: enc.DenseWidth(), weighted: enc.Weighted(), grouped: enc.Group != "", fields: len(enc.Fields),
	}
	for _, field := range enc.Fields {
		f.varying = f.varying || !slices.Contains(single, field.Kind)
	}
	return f
}

// head returns the bytes of a row that come before its keys, or before their count.
func (f *rowFormat) head() int64 {
	size := int64(floatBytes * (f.labels + f.dense))
	if f.weighted {
		size += floatBytes
	}
	if f.grouped {
		size += keyBytes
	}
	return size
}

// size returns how many bytes the first rows of packed take.
func (f *rowFormat) size(packed []byte, rows int64) (size int64) {
	head := f.head()
	if !f.varying {
		return rows * (head + keyBytes*int64(f.fields))
	}
	for range rows {
		size += head + countBytes + entryBytes*int64(binary.NativeEndian.Uint32(packed[size+head:]))
	}
	return size
}

// estimate returns about how many bytes some rows of a split take.
func (f *rowFormat) estimate(split Split, rows int64) int64 {
	size := f.head()
	if !f.varying {
		return rows * (size + keyBytes*int64(f.fields))
	}
	return rows*(size+countBytes+entryBytes*int64(f.fields)) + entryBytes*share(split.Items, 0, rows, split.Rows)
}

// pack appends the only row that row holds.
func (f *rowFormat) pack(packed []byte, row *feature.Rows) []byte {
	packed = append(packed, compute.Bytes(row.Labels)...)
	packed = append(packed, compute.Bytes(row.Weights)...)
	packed = append(packed, compute.Bytes(row.Groups)...)
	packed = append(packed, compute.Bytes(row.Dense)...)
	if !f.varying {
		return append(packed, compute.Bytes(row.Keys)...)
	}
	packed = binary.NativeEndian.AppendUint32(packed, uint32(len(row.Keys)))
	packed = append(packed, compute.Bytes(row.Keys)...)
	packed = append(packed, compute.Bytes(row.Values)...)
	return append(packed, compute.Bytes(row.Fields)...)
}

// unpack adds the first row of packed to rows, and returns the rest. Unless rows vary, it leaves out what a [feature.Pattern] holds.
func (f *rowFormat) unpack(rows *feature.Rows, packed []byte) []byte {
	packed = unpackWords(&rows.Labels, f.labels, packed)
	if f.weighted {
		packed = unpackWords(&rows.Weights, 1, packed)
	}
	if f.grouped {
		packed = unpackWords(&rows.Groups, 1, packed)
	}
	packed = unpackWords(&rows.Dense, f.dense, packed)
	if !f.varying {
		return unpackWords(&rows.Keys, f.fields, packed)
	}
	keys := int(binary.NativeEndian.Uint32(packed))
	packed = unpackWords(&rows.Keys, keys, packed[countBytes:])
	packed = unpackWords(&rows.Values, keys, packed)
	packed = unpackWords(&rows.Fields, keys, packed)
	rows.Offsets = append(rows.Offsets, uint32(len(rows.Keys)))
	return packed
}

// unpackWords copies, as the packed words may not be aligned.
func unpackWords[T compute.Word](words *[]T, count int, packed []byte) []byte {
	had := len(*words)
	*words = slices.Grow(*words, count)[:had+count]
	return packed[copy(compute.Bytes((*words)[had:]), packed):]
}

// prefetch has a packed row brought into the cache. The processor finds the rest of a long one by itself.
func prefetch(row []byte) {
	const mostBytes = 512
	kernel.Prefetch(unsafe.Pointer(&row[0]), uintptr(min(len(row), mostBytes)))
}
