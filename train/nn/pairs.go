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
	table  *Parameter
	places places
	pairing
}

// NewPairs returns a layer over the keys of the given fields. Outputs must divide the table's width.
func NewPairs(table *Parameter, fields []int, outputs int) *Pairs {
	return &Pairs{table: table, places: placesOf(fields, 0), pairing: pairing{dim: table.Size(), outputs: outputs}}
}

// Forward returns the outputs.
func (p *Pairs) Forward(b *Batch) []float32 {
	p.entries = p.places.list(p.entries, b, p.dim, p.dim)
	return p.forward(p.table.Value, b.Len())
}

// Backward takes the gradient of the outputs and adds to the table's.
func (p *Pairs) Backward(b *Batch, grad []float32) { p.backward(grad, p.table.Value, p.table.Grad) }

// pairing sums the products of all pairs among each example's entries.
type pairing struct {
	dim, outputs int
	entries      []kernel.Entry
	// sums has each example's sum of rows.
	products, sums, slopes []float32
}

func (p *pairing) forward(rows []float32, examples int) []float32 {
	p.products, p.sums = zeros(p.products, examples*p.dim), zeros(p.sums, examples*p.dim)
	kernel.Pairs(p.products, p.sums, rows, p.entries, p.dim)
	return fold(p.products, p.dim/p.outputs)
}

func (p *pairing) backward(grad, rows, rowGrad []float32) {
	p.slopes = unfold(p.slopes, grad, p.dim/p.outputs)
	kernel.PairsGrad(rowGrad, p.slopes, p.sums, rows, p.entries, p.dim)
}

// fold sums each part of products in place.
func fold(products []float32, part int) []float32 {
	if part == 1 {
		return products
	}
	for i := range len(products) / part {
		var total float32
		for _, product := range row(products, i, part) {
			total += product
		}
		products[i] = total
	}
	return products[:len(products)/part]
}

// unfold takes the gradient of [fold]'s sums, and returns that of the products. It reuses a buffer.
func unfold(buffer, grad []float32, part int) []float32 {
	slopes := compute.Resize(buffer, len(grad)*part)
	for i, slope := range grad {
		same := row(slopes, i, part)
		for k := range same {
			same[k] = slope
		}
	}
	return slopes
}
