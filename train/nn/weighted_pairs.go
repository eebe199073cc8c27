package nn

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// WeightedPairs is [FieldPairs] with a learned weight for each pair of fields (Pan and others, 2018). So the few pairs that matter can
// stand out, while the others, which would only fit noise, stay small. Its cost grows with the square of the number of fields.
type WeightedPairs struct {
	fields, dim, stride, outputs int
	weights                      *Parameter
	// matrix has the weight of every two fields, and zeros on its diagonal.
	matrix []float32
	// vectors has a row for each field, with all its examples, so that one matrix product mixes the whole batch.
	// partners has, in the place of each vector, the weighted sum of the example's others.
	vectors, partners, out []float32

	slopes, scaled, dots []float32
}

// NewWeightedPairs is [NewFieldPairs] for two or more named fields. The parameter NAME.weights has a number for the fields 1 and 0,
// then 2 and 0, 2 and 1, and so on. A pair's weight is 1 plus that number, which starts at 0.
func NewWeightedPairs(name string, fields []string, dim, stride, outputs int) *WeightedPairs {
	var pairs []string
	for a, first := range fields {
		for _, second := range fields[:a] {
			pairs = append(pairs, min(first, second)+" × "+max(first, second))
		}
	}
	return &WeightedPairs{
		fields: len(fields), dim: dim, stride: stride, outputs: outputs,
		weights: &Parameter{Name: name + ".weights", Shape: []int{len(pairs)}, Rate: 1, Parts: pairs},
		matrix:  make([]float32, len(fields)*len(fields)),
	}
}

// Weights returns the layer's parameter.
func (p *WeightedPairs) Weights() *Parameter { return p.weights }

// Partners returns the weighted sum of the vectors that one field of an example was paired with in the last Forward.
func (p *WeightedPairs) Partners(example, field int) []float32 {
	return row(row(p.partners, field, len(p.partners)/p.fields), example, p.dim)
}

// Forward returns the outputs for x.
func (p *WeightedPairs) Forward(x []float32) []float32 {
	pair := 0
	for a := range p.fields {
		for b := range a {
			p.matrix[a*p.fields+b] = 1 + p.weights.Value[pair]
			p.matrix[b*p.fields+a] = 1 + p.weights.Value[pair]
			pair++
		}
	}
	examples := len(x) / p.stride
	width := examples * p.dim
	p.vectors = compute.Resize(p.vectors, p.fields*width)
	for field := range p.fields {
		kernel.CopyStrided(columns(p.vectors, field*width, p.dim), columns(x, field*p.dim, p.stride), examples, p.dim)
	}
	p.partners = compute.Resize(p.partners, len(p.vectors))
	kernel.MatMul(p.partners, p.matrix, p.vectors, p.fields, width, p.fields)
	p.out = zeros(p.out, width)
	kernel.MulAddStrided(columns(p.out, 0, 0), columns(p.vectors, 0, width), columns(p.partners, 0, width), p.fields, width)
	// Each pair was counted from both of its fields.
	kernel.Scale(p.out, p.out, 0.5)
	return fold(p.out, p.dim/p.outputs)
}

// Backward takes the gradient of the outputs, adds that of the input to inputGrad, and sets that of the weights.
func (p *WeightedPairs) Backward(grad, inputGrad []float32) {
	examples := len(grad) / p.outputs
	width := examples * p.dim
	p.slopes = unfold(p.slopes, grad, p.dim/p.outputs)
	for field := range p.fields {
		to, partners := columns(inputGrad, field*p.dim, p.stride), columns(p.partners, field*width, p.dim)
		kernel.MulAddStrided(to, columns(p.slopes, 0, p.dim), partners, examples, p.dim)
	}
	p.setWeightsGrad(width)
}

// setWeightsGrad gives each pair the inner product of its two rows of vectors, one of them times the slopes.
// It takes a few later fields at a time, with all the fields before them.
func (p *WeightedPairs) setWeightsGrad(width int) {
	const few = kernel.DotsColumns
	p.scaled, p.dots = compute.Resize(p.scaled, few*width), compute.Resize(p.dots, few*p.fields)
	for end := p.fields; end > 1; end -= few {
		first := max(end-few, 1)
		kernel.MulStrided(columns(p.scaled, 0, width), columns(p.slopes, 0, 0), columns(p.vectors, first*width, width), end-first, width)
		kernel.Dots(p.dots, p.vectors, p.scaled, end-1, width)
		for a := first; a < end; a++ {
			for b := range a {
				p.weights.Grad[a*(a-1)/2+b] = p.dots[b*few+a-first]
			}
		}
	}
}
