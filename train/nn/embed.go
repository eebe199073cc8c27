package nn

import (
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
)

// Sum adds up the rows of each example's keys, each times its value.
type Sum struct {
	table   *Parameter
	entries []kernel.Entry
	out     []float32
}

// NewSum returns a layer with as many outputs as the table is wide.
func NewSum(table *Parameter) *Sum { return &Sum{table: table} }

// Forward returns the sums.
func (s *Sum) Forward(b *Batch) []float32 {
	width, rows := s.table.Size(), s.table.Value
	s.out = zeros(s.out, b.Len()*width)
	// Rows of one number are added up in less time than it would take to list them for a kernel.
	if width == 1 {
		for i := range s.out {
			index, values := b.entries(i)
			var sum float32
			for e, at := range index {
				sum += values[e] * rows[at]
			}
			s.out[i] = sum
		}
		return s.out
	}
	s.entries = s.entries[:0]
	for i := range b.Len() {
		index, values := b.entries(i)
		for e, at := range index {
			s.entries = append(s.entries, kernel.Entry{Sum: uint32(i * width), Row: uint32(int(at) * width), Value: values[e]})
		}
	}
	kernel.Pool(s.out, rows, s.entries, width)
	return s.out
}

// Backward takes the gradient of the sums and adds to the table's.
func (s *Sum) Backward(b *Batch, grad []float32) {
	width, rows := s.table.Size(), s.table.Grad
	if width > 1 {
		kernel.PoolGrad(rows, grad, s.entries, width)
		return
	}
	for i, slope := range grad[:b.Len()] {
		index, values := b.entries(i)
		for e, at := range index {
			rows[at] += values[e] * slope
		}
	}
}

// Concat is [Sum] for each of some fields, side by side, followed by the numeric features.
type Concat struct {
	table        *Parameter
	places       places
	dense, width int
	entries      []kernel.Entry
	out          []float32
}

// NewConcat returns a layer over the given fields. Dense is the number of numeric
// features in an example, or 0 to leave them out.
func NewConcat(table *Parameter, fields []int, dense int) *Concat {
	return &Concat{table: table, places: placesOf(fields, table.Size()), dense: dense, width: len(fields)*table.Size() + dense}
}

// Width returns the number of outputs.
func (c *Concat) Width() int { return c.width }

// Forward returns the outputs. A field without keys gives zeros.
func (c *Concat) Forward(b *Batch) []float32 {
	c.list(b)
	return c.pool(b)
}

func (c *Concat) list(b *Batch) { c.entries = c.places.list(c.entries, b, c.width, c.table.Size()) }

// pool returns the outputs for the entries that have been listed.
func (c *Concat) pool(b *Batch) []float32 {
	c.out = zeros(c.out, b.Len()*c.width)
	kernel.Pool(c.out, c.table.Value, c.entries, c.table.Size())
	kernel.CopyStrided(columns(c.out, c.width-c.dense, c.width), columns(b.Dense, 0, c.dense), b.Len(), c.dense)
	return c.out
}

// Backward takes the gradient of the outputs and adds to the table's.
func (c *Concat) Backward(b *Batch, grad []float32) {
	kernel.PoolGrad(c.table.Grad, grad, c.entries, c.table.Size())
}

// places maps a field that was chosen to a place in an example's outputs, and any other to -1.
type places []int

// placesOf puts the fields so many numbers apart.
func placesOf(fields []int, apart int) places {
	var p places
	if len(fields) > 0 {
		p = slices.Repeat(places{-1}, slices.Max(fields)+1)
	}
	for i, field := range fields {
		p[field] = i * apart
	}
	return p
}

// list returns the batch's entries in the chosen fields, for examples with stride outputs and a table of that width. It reuses a buffer.
func (p places) list(buffer []kernel.Entry, b *Batch, stride, width int) []kernel.Entry {
	entries := buffer[:0]
	for i := range b.Len() {
		index, values := b.entries(i)
		entries = p.appendExample(entries, b.Fields[b.Offsets[i]:], index, values, i*stride, width)
	}
	return entries
}

// appendExample is apart from list so that its loop's variables fit in registers.
func (p places) appendExample(entries []kernel.Entry, fields []uint16, index []int32, values []float32, first, width int) []kernel.Entry {
	count := len(entries)
	entries = slices.Grow(entries, len(index))[:count+len(index)]
	fields, values = fields[:len(index)], values[:len(index)]
	for e, at := range index {
		if place := p.of(fields[e]); place >= 0 {
			entries[count] = kernel.Entry{Sum: uint32(first + place), Row: uint32(int(at) * width), Value: values[e]}
			count++
		}
	}
	return entries[:count]
}

func (p places) of(field uint16) int {
	if int(field) < len(p) {
		return p[field]
	}
	return -1
}

func (b *Batch) entries(i int) (index []int32, values []float32) {
	index = b.Index[b.Offsets[i]:b.Offsets[i+1]]
	return index, b.Values[b.Offsets[i]:][:len(index)]
}

func row(matrix []float32, i, width int) []float32 { return matrix[i*width : (i+1)*width] }

// columns returns the columns of a matrix from the first on. The matrix may have no rows.
func columns(matrix []float32, first, width int) kernel.Strided {
	return kernel.Strided{Data: matrix[min(first, len(matrix)):], Stride: width}
}
