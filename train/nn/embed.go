package nn

import (
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
)

// Sum adds up the rows of each example's keys, each times its value.
type Sum struct {
	table *Parameter
	out   []float32
}

// NewSum returns a layer with as many outputs as the table is wide.
func NewSum(table *Parameter) *Sum { return &Sum{table: table} }

// Forward returns the sums.
func (s *Sum) Forward(b *Batch) []float32 {
	width, rows := s.table.Size(), s.table.Value
	s.out = zeros(s.out, b.Len()*width)
	for i := range b.Len() {
		index, values := b.entries(i)
		if width == 1 {
			var sum float32
			for e, at := range index {
				sum += values[e] * rows[at]
			}
			s.out[i] = sum
			continue
		}
		for e, at := range index {
			kernel.Axpy(row(s.out, i, width), row(rows, int(at), width), values[e])
		}
	}
	return s.out
}

// Backward takes the gradient of the sums and adds to the table's.
func (s *Sum) Backward(b *Batch, grad []float32) {
	width, rows := s.table.Size(), s.table.Grad
	for i := range b.Len() {
		index, values := b.entries(i)
		if width == 1 {
			for e, at := range index {
				rows[at] += values[e] * grad[i]
			}
			continue
		}
		for e, at := range index {
			kernel.Axpy(row(rows, int(at), width), row(grad, i, width), values[e])
		}
	}
}

// Concat is [Sum] for each of some fields, side by side, followed by the numeric features.
type Concat struct {
	table        *Parameter
	places       places
	dense, width int
	out          []float32
}

// NewConcat returns a layer over the given fields. Dense is the number of numeric
// features in an example, or 0 to leave them out.
func NewConcat(table *Parameter, fields []int, dense int) *Concat {
	return &Concat{table: table, places: placesOf(fields), dense: dense, width: len(fields)*table.Size() + dense}
}

// Width returns the number of outputs.
func (c *Concat) Width() int { return c.width }

// Forward returns the outputs. A field without keys gives zeros.
func (c *Concat) Forward(b *Batch) []float32 {
	dim := c.table.Size()
	c.out = zeros(c.out, b.Len()*c.width)
	for i := range b.Len() {
		out, fields := row(c.out, i, c.width), b.Fields[b.Offsets[i]:]
		index, values := b.entries(i)
		for e, at := range index {
			if place := c.places.of(fields[e]); place >= 0 {
				kernel.Axpy(row(out, place, dim), row(c.table.Value, int(at), dim), values[e])
			}
		}
		copy(out[c.width-c.dense:], row(b.Dense, i, c.dense))
	}
	return c.out
}

// Backward takes the gradient of the outputs and adds to the table's.
func (c *Concat) Backward(b *Batch, grad []float32) {
	dim := c.table.Size()
	for i := range b.Len() {
		from, fields := row(grad, i, c.width), b.Fields[b.Offsets[i]:]
		index, values := b.entries(i)
		for e, at := range index {
			if place := c.places.of(fields[e]); place >= 0 {
				kernel.Axpy(row(c.table.Grad, int(at), dim), row(from, place, dim), values[e])
			}
		}
	}
}

// places maps a field to its position among those chosen, or to -1.
type places []int

func placesOf(fields []int) places {
	var p places
	if len(fields) > 0 {
		p = slices.Repeat(places{-1}, slices.Max(fields)+1)
	}
	for place, field := range fields {
		p[field] = place
	}
	return p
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
