package nn

import "github.com/muster/muster/internal/compute/kernel"

// FieldPairs is [Pairs] on the vectors that a [Pool] or a [Concat] gives. So it pairs fields, and never two items of one list.
type FieldPairs struct {
	fields, stride int
	in             []float32
	pairing
}

// NewFieldPairs returns a layer whose input has stride numbers for each example, of which the first are so many vectors of length dim.
// Outputs is 1, or dim to keep the elements of the products apart.
func NewFieldPairs(fields, dim, stride, outputs int) *FieldPairs {
	return &FieldPairs{fields: fields, stride: stride, pairing: pairing{dim: dim, outputs: outputs}}
}

// Forward returns the outputs for x, which must not change before Backward.
func (p *FieldPairs) Forward(x []float32) []float32 {
	examples := len(x) / p.stride
	p.in = x
	// The entries depend on nothing but the number of examples.
	if len(p.entries) != examples*p.fields {
		p.entries = p.entries[:0]
		for i := range examples {
			for field := range p.fields {
				p.entries = append(p.entries, kernel.Entry{Sum: uint32(i * p.dim), Row: uint32(i*p.stride + field*p.dim), Value: 1})
			}
		}
	}
	return p.forward(x, examples)
}

// Backward takes the gradient of the outputs, and adds that of the input to inputGrad.
func (p *FieldPairs) Backward(grad, inputGrad []float32) { p.backward(grad, p.in, inputGrad) }
