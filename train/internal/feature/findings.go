package feature

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
)

// soundness says whether all the values seen so far in a column were numbers, or were dates.
type soundness uint8

const (
	allNumbers soundness = 1 << iota
	allDates
)

// findings are facts about all the rows, which a sample cannot show.
type findings struct {
	labels   labelCounts
	heads    headCounts
	sound    []soundness
	distinct []Distinct
	// largest has the largest magnitude in each sparse field.
	largest []float64
	indexes IndexCounts
}

func newFindings(columns int) findings {
	return findings{
		labels:   newLabelCounts(),
		sound:    slices.Repeat([]soundness{allNumbers | allDates}, columns),
		distinct: make([]Distinct, columns),
	}
}

func (f *findings) noteEntry(field int, value float64) {
	for field >= len(f.largest) {
		f.largest = append(f.largest, 0)
	}
	f.largest[field] = max(f.largest[field], math.Abs(value))
}

// Digest is all that a [Learner] needs to know of some consecutive rows. It is plain data, and its size does not grow with the rows.
type Digest struct {
	Rows int64
	// Sample has every row whose rank is at most Bar.
	Sample []DigestRow
	Bar    uint64

	Labels             []DigestLabel
	Unusable, Overflow bool
	Sound              []soundness
	Distinct           []Distinct
	Largest            []float64
	Indexes            IndexCounts
	// Heads has the labels of each column of data.labels.
	Heads []*Digest `cbor:",omitempty"`
}

// DigestRow is a sampled row. Its Number counts from the digest's first row, and File is its file's place among the learner's.
type DigestRow struct {
	_      struct{} `cbor:",toarray"`
	Number int64
	Rank   uint64
	File   int
	Cost   int
	Text   []byte
	Ends   cellEnds
}

// cellEnds has the end of each of a row's cells. It travels as the cells' lengths in one string of bytes, because a list of numbers costs
// ten times as much to encode and decode.
type cellEnds []uint32

// MarshalBinary implements [encoding.BinaryMarshaler].
func (c cellEnds) MarshalBinary() ([]byte, error) {
	lengths, start := make([]byte, 0, len(c)), uint32(0)
	for _, end := range c {
		lengths, start = binary.AppendUvarint(lengths, uint64(end-start)), end
	}
	return lengths, nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (c *cellEnds) UnmarshalBinary(lengths []byte) error {
	ends, end := make(cellEnds, 0, len(lengths)), uint32(0)
	for len(lengths) > 0 {
		length, size := binary.Uvarint(lengths)
		if size <= 0 {
			return errors.New("the length of a sampled cell is damaged")
		}
		end += uint32(length)
		ends, lengths = append(ends, end), lengths[size:]
	}
	*c = ends
	return nil
}

// DigestLabel counts one label.
type DigestLabel struct {
	_         struct{} `cbor:",toarray"`
	Key, Name string
	Number    float64
	Count     int64
}

func (f *findings) digest(s *sample) *Digest {
	d := &Digest{
		Rows: s.seen, Bar: s.bar, Unusable: f.labels.unusable, Overflow: f.labels.overflow,
		Sound: f.sound, Distinct: f.distinct, Largest: f.largest, Indexes: f.indexes, Sample: make([]DigestRow, 0, len(s.rows)),
		Heads: f.heads.digests(),
	}
	for _, row := range s.rows {
		d.Sample = append(d.Sample,
			DigestRow{Number: row.number, Rank: row.rank, File: row.file, Cost: row.cost, Text: row.text, Ends: row.ends})
	}
	for _, key := range slices.Sorted(maps.Keys(f.labels.byKey)) {
		t := f.labels.byKey[key]
		d.Labels = append(d.Labels, DigestLabel{Key: t.key, Name: t.name, Number: t.number, Count: t.count})
	}
	return d
}

// Digest returns all that the learner has been given so far. It shares the learner's memory.
func (l *Learner) Digest() *Digest { return l.digest(&l.sample) }

// Add takes the digest of the next rows of the data.
func (l *Learner) Add(d *Digest) error {
	l.sample.lower(d.Bar)
	l.sample.rows = slices.Grow(l.sample.rows, len(d.Sample))
	for _, row := range d.Sample {
		layout := l.files[row.File].Layout
		l.sample.add(sampledRow{
			number: l.sample.seen + row.Number, rank: row.Rank, file: row.File, layout: layout, cells: l.bindings[layout],
			text: row.Text, ends: row.Ends, cost: row.Cost,
		})
	}
	l.sample.seen += d.Rows
	l.labels.merge(d)
	l.heads.merge(d.Heads)
	l.indexes.merge(&d.Indexes)
	for field, x := range d.Largest {
		l.noteEntry(field, x)
	}
	for column := range l.sound {
		l.sound[column] &= d.Sound[column]
		if err := l.distinct[column].merge(&d.Distinct[column]); err != nil {
			return err
		}
	}
	return nil
}
