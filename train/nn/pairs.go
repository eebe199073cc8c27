package nn

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// Pairs is the second-order term of a factorization machine (Rendle, 2010): the
// sum, over all pairs of an example's keys, of the inner product of their scaled rows.
//
// It has several outputs if asked. Output k then uses the k-th of that many equal parts of each row.
type Pairs struct {
	table   *Parameter
	places  places
	outputs int
	// sums has each example's sum of rows. perKey has a number for each key and output.
	out, sums, perKey []float32
}

// NewPairs returns a layer over the keys of the given fields. Outputs must divide the table's width.
func NewPairs(table *Parameter, fields []int, outputs int) *Pairs {
	return &Pairs{table: table, places: placesOf(fields), outputs: outputs}
}

// Forward returns the outputs, as half of the squared sum less the sum of squares.
func (p *Pairs) Forward(b *Batch) []float32 {
	width, rows := p.table.Size(), p.table.Value
	part := width / p.outputs
	squares := compute.Resize(p.perKey, len(rows)/part)
	for j := range squares {
		squares[j] = kernel.Dot(row(rows, j, part), row(rows, j, part))
	}
	p.perKey, p.sums, p.out = squares, zeros(p.sums, b.Len()*width), zeros(p.out, b.Len()*p.outputs)
	for i := range b.Len() {
		sum, out, fields := row(p.sums, i, width), row(p.out, i, p.outputs), b.Fields[b.Offsets[i]:]
		index, values := b.entries(i)
		for e, at := range index {
			if p.places.of(fields[e]) < 0 {
				continue
			}
			kernel.Axpy(sum, row(rows, int(at), width), values[e])
			for k, square := range row(squares, int(at), p.outputs) {
				out[k] += values[e] * values[e] * square
			}
		}
		for k := range out {
			out[k] = (kernel.Dot(row(sum, k, part), row(sum, k, part)) - out[k]) / 2
		}
	}
	return p.out
}

// Backward takes the gradient of the outputs and adds to the table's. It may be called once for each Forward.
func (p *Pairs) Backward(b *Batch, grad []float32) {
	width := p.table.Size()
	part := width / p.outputs
	// A key does not pair with itself. That correction is gathered for each key and made once.
	own := p.perKey
	clear(own)
	for i := range b.Len() {
		sum, from, fields := row(p.sums, i, width), row(grad, i, p.outputs), b.Fields[b.Offsets[i]:]
		for k, g := range from {
			kernel.Scale(row(sum, k, part), row(sum, k, part), g)
		}
		index, values := b.entries(i)
		for e, at := range index {
			if p.places.of(fields[e]) < 0 {
				continue
			}
			kernel.Axpy(row(p.table.Grad, int(at), width), sum, values[e])
			for k, g := range from {
				own[int(at)*p.outputs+k] += values[e] * values[e] * g
			}
		}
	}
	for j, amount := range own {
		kernel.Axpy(row(p.table.Grad, j, part), row(p.table.Value, j, part), -amount)
	}
}
