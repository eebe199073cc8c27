package feature

import (
	"fmt"
	"slices"
)

// Example is the features of one row, or of some of its columns.
type Example struct {
	_       struct{} `cbor:",toarray"`
	Entries []Entry
	Dense   []float32
}

// Entry is a key of an [Example], with its value and its field.
type Entry struct {
	_     struct{} `cbor:",toarray"`
	Key   uint64
	Value float32
	Field uint16
}

// Bytes returns what the example takes in [Rows].
func (x Example) Bytes() int { return (8+4+2)*len(x.Entries) + 4*len(x.Dense) }

// Clone returns a copy that shares no memory.
func (x Example) Clone() Example {
	return Example{Entries: slices.Clone(x.Entries), Dense: slices.Clone(x.Dense)}
}

// Append adds an unlabelled row.
func (r *Rows) Append(x Example) {
	for _, entry := range x.Entries {
		r.add(entry.Key, entry.Value, entry.Field)
	}
	if len(r.Offsets) == 0 {
		r.Offsets = append(r.Offsets, 0)
	}
	r.Offsets = append(r.Offsets, uint32(len(r.Keys)))
	r.Dense = append(r.Dense, x.Dense...)
}

// Key returns the first key that row i has in a field, or 0.
func (r *Rows) Key(i, field int) uint64 {
	first, end := r.Offsets[i], r.Offsets[i+1]
	if at := slices.Index(r.Fields[first:end], uint16(field)); at >= 0 {
		return r.Keys[int(first)+at]
	}
	return 0
}

// Side is some of an encoding's columns, such as those that describe an item.
type Side struct{ fields, dense []bool }

// Side returns the side that has the given columns.
func (e *Encoding) Side(columns []int) Side {
	var s Side
	for _, f := range e.Fields {
		has := slices.Contains(columns, f.Column)
		s.fields = append(s.fields, has)
		if f.Kind.dense() {
			s.dense = append(s.dense, has)
		}
	}
	for _, v := range e.Vectors {
		s.dense = append(s.dense, slices.Repeat([]bool{slices.Contains(columns, v.Column)}, v.Width)...)
	}
	return s
}

// Take replaces x with what row i has on this side. The dense features of other columns are 0.
func (s Side) Take(x *Example, rows *Rows, i int) {
	x.Entries = x.Entries[:0]
	for at := rows.Offsets[i]; at < rows.Offsets[i+1]; at++ {
		if field := rows.Fields[at]; s.fields[field] {
			x.Entries = append(x.Entries, Entry{Key: rows.Keys[at], Value: rows.Values[at], Field: field})
		}
	}
	x.Dense = append(x.Dense[:0], rows.Dense[i*len(s.dense):][:len(s.dense)]...)
	for k, has := range s.dense {
		if !has {
			x.Dense[k] = 0
		}
	}
}

// Carry returns a function that restates row i of an earlier encoding as an example of some of this one's columns.
// Fields are matched by name, and one that the row lacks is missing.
func (e *Encoding) Carry(earlier *Encoding, columns []int) func(rows *Rows, i int) Example {
	side := e.Side(columns)
	fields := make([]int, len(e.Fields))
	for number, f := range e.Fields {
		fields[number] = slices.IndexFunc(earlier.Fields, func(old Field) bool { return old.Name == f.Name })
	}
	oldPlaces := map[string]int{}
	for place, name := range earlier.denseNames() {
		oldPlaces[name] = place
	}
	names, oldWidth := e.denseNames(), earlier.DenseWidth()
	return func(rows *Rows, i int) Example {
		x := Example{Dense: make([]float32, len(names))}
		for number, old := range fields {
			if !side.fields[number] {
				continue
			}
			before := len(x.Entries)
			for at := rows.Offsets[i]; at < rows.Offsets[i+1]; at++ {
				if int(rows.Fields[at]) == old {
					x.Entries = append(x.Entries, Entry{Key: rows.Keys[at], Value: rows.Values[at], Field: uint16(number)})
				}
			}
			if len(x.Entries) == before {
				x.Entries = append(x.Entries, Entry{Key: e.Fields[number].missingKey(), Value: 1, Field: uint16(number)})
			}
		}
		for place, name := range names {
			if old, had := oldPlaces[name]; had && side.dense[place] {
				x.Dense[place] = rows.Dense[i*oldWidth+old]
			}
		}
		return x
	}
}

// denseNames names each dense feature in a way that holds across warm starts.
func (e *Encoding) denseNames() (names []string) {
	for _, f := range e.Fields {
		if f.Kind.dense() {
			names = append(names, f.Name)
		}
	}
	for _, v := range e.Vectors {
		for k := range v.Width {
			names = append(names, fmt.Sprintf("%s[%d]", e.Columns[v.Column].Name, k))
		}
	}
	return names
}

// Join replaces r with the rows of others, each with the features of x added. No column may have features in both.
func (r *Rows) Join(x Example, others *Rows) {
	r.Reset()
	r.Dense = append(r.Dense, others.Dense...)
	for i := range others.Len() {
		rest := x.Entries
		for at := others.Offsets[i]; at < others.Offsets[i+1]; at++ {
			for ; len(rest) > 0 && rest[0].Field < others.Fields[at]; rest = rest[1:] {
				r.add(rest[0].Key, rest[0].Value, rest[0].Field)
			}
			r.add(others.Keys[at], others.Values[at], others.Fields[at])
		}
		for _, entry := range rest {
			r.add(entry.Key, entry.Value, entry.Field)
		}
		r.Offsets = append(r.Offsets, uint32(len(r.Keys)))
		for k, number := range x.Dense {
			r.Dense[i*len(x.Dense)+k] += number
		}
	}
}
