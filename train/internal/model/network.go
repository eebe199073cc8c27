package model

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// term is one of the parts whose scores a built-in network adds up.
type term interface {
	Forward(b *nn.Batch) []float32
	Backward(b *nn.Batch, grad []float32)
}

// terms says which parts a built-in network has. It has pairs if its spec names fields for them.
type terms struct {
	linear, deep bool
	embedding    func(Spec, *feature.Encoding) *nn.Parameter
}

// network adds up the scores of its terms.
type network struct {
	parameters []*nn.Parameter
	terms      []term
	scores     []float32
}

func (t terms) build(spec Spec, enc *feature.Encoding, shape nn.Shape) (nn.Network, error) {
	n := &network{}
	if t.linear {
		n.addLinear(shape, linearRate(enc))
	}
	if t.embedding != nil {
		n.addEmbedded(t, spec, enc, shape)
	}
	return n, nil
}

// AllFields returns the numbers below n.
func AllFields(n int) []int {
	fields := make([]int, n)
	for i := range fields {
		fields[i] = i
	}
	return fields
}

func (n *network) addLinear(shape nn.Shape, rate float32) {
	bias := &nn.Parameter{Name: "bias", Shape: []int{shape.Outputs}, Rate: 1, Bias: true}
	n.parameters, n.terms = append(n.parameters, bias), append(n.terms, &biasTerm{bias: bias})
	if shape.Dense > 0 {
		weight := &nn.Parameter{Name: "numeric", Shape: []int{shape.Dense, shape.Outputs}, Rate: sumRate(shape.Dense), Parts: shape.Numbers}
		n.parameters, n.terms = append(n.parameters, weight), append(n.terms, &numericTerm{weight: weight})
	}
	if len(shape.Fields) > 0 {
		table := nn.NewTable("linear", shape.Outputs, 0)
		table.Rate = rate
		n.parameters, n.terms = append(n.parameters, table), append(n.terms, nn.NewSum(table))
	}
}

func (n *network) Parameters() []*nn.Parameter { return n.parameters }

func (n *network) Forward(b *nn.Batch) []float32 {
	n.scores = append(n.scores[:0], n.terms[0].Forward(b)...)
	for _, t := range n.terms[1:] {
		kernel.Add(n.scores, t.Forward(b))
	}
	return n.scores
}

func (n *network) Backward(b *nn.Batch, grad []float32) {
	for _, t := range n.terms {
		t.Backward(b, grad)
	}
}

type biasTerm struct {
	bias *nn.Parameter
	out  []float32
}

func (t *biasTerm) Forward(b *nn.Batch) []float32 {
	t.out = t.out[:0]
	for range b.Len() {
		t.out = append(t.out, t.bias.Value...)
	}
	return t.out
}

func (t *biasTerm) Backward(b *nn.Batch, grad []float32) {
	kernel.ColumnSums(t.bias.Grad, grad, b.Len(), t.bias.Size())
}

type numericTerm struct {
	weight *nn.Parameter
	out    []float32
}

func (t *numericTerm) Forward(b *nn.Batch) []float32 {
	inputs, outputs := t.weight.Shape[0], t.weight.Shape[1]
	t.out = compute.Resize(t.out, b.Len()*outputs)
	kernel.MatMul(t.out, b.Dense, t.weight.Value, b.Len(), outputs, inputs)
	return t.out
}

func (t *numericTerm) Backward(b *nn.Batch, grad []float32) {
	kernel.MatMulTA(t.weight.Grad, b.Dense, grad, t.weight.Shape[0], t.weight.Shape[1], b.Len())
}
