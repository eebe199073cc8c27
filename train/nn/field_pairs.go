package nn

import "github.com/muster/muster/internal/compute"

// FieldPairs is [Pairs] on the vectors that a [Pool] or a [Concat] gives. So it pairs fields, and never two items of one list.
type FieldPairs struct {
	fields, dim, stride, outputs int
	// sums has each example's sum of vectors.
	in, out, sums []float32
}

// NewFieldPairs returns a layer whose input has stride numbers for each example, of which the first are so many vectors of length dim.
// Outputs is 1, or dim to keep the elements of the products apart.
func NewFieldPairs(fields, dim, stride, outputs int) *FieldPairs {
	return &FieldPairs{fields: fields, dim: dim, stride: stride, outputs: outputs}
}

// Forward returns the outputs for x, which must not change before Backward.
func (p *FieldPairs) Forward(x []float32) []float32 {
	examples := len(x) / p.stride
	p.in = x
	p.sums = zeros(p.sums, examples*p.dim)
	p.out = compute.Resize(p.out, examples*p.dim)
	for i := range examples {
		vectors, sum, products := row(x, i, p.stride), row(p.sums, i, p.dim), row(p.out, i, p.dim)
		clear(products)
		// Each vector is paired with the sum of those before it.
		for field := range p.fields {
			vector := row(vectors, field, p.dim)
			sum, products := sum[:len(vector)], products[:len(vector)]
			for k, value := range vector {
				products[k] += value * sum[k]
				sum[k] += value
			}
		}
	}
	return fold(p.out, p.dim, p.outputs)
}

// fold sums each row of products in place, unless there is to be an output for each of them.
func fold(products []float32, dim, outputs int) []float32 {
	if outputs == dim {
		return products
	}
	for i := range len(products) / dim {
		var total float32
		for _, product := range row(products, i, dim) {
			total += product
		}
		products[i] = total
	}
	return products[:len(products)/dim]
}

// Backward takes the gradient of the outputs, and adds that of the input to inputGrad.
func (p *FieldPairs) Backward(grad, inputGrad []float32) {
	for i := range len(grad) / p.outputs {
		vectors, into := row(p.in, i, p.stride), row(inputGrad, i, p.stride)
		slopes := row(grad, i, p.outputs)
		for field := range p.fields {
			vector := row(vectors, field, p.dim)
			sum, to := row(p.sums, i, p.dim)[:len(vector)], row(into, field, p.dim)[:len(vector)]
			if p.outputs == 1 {
				slope := slopes[0]
				for k, value := range vector {
					to[k] += slope * (sum[k] - value)
				}
				continue
			}
			for k, value := range vector {
				to[k] += slopes[k] * (sum[k] - value)
			}
		}
	}
}
