package model

import (
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// term is one of the parts whose scores a built-in network adds up.
type term interface {
	Forward(b *nn.Batch) []float32
	Backward(b *nn.Batch, grad []float32)
}

// network is every built-in type. They differ in which terms they have.
type network struct {
	parameters []*nn.Parameter
	terms      []term
	scores     []float32
}

func newNetwork(spec Spec, shape nn.Shape, linearRate float32) *network {
	n := &network{}
	if spec.Type != MLP {
		n.addLinear(shape, linearRate)
	}
	deep := spec.Type == MLP || spec.Type == DeepFM
	var embedding *nn.Parameter
	if len(spec.PairFields) > 0 || deep && len(shape.Fields) > 0 {
		embedding = newEmbedding(spec)
		n.parameters = append(n.parameters, embedding)
	}
	switch {
	case len(spec.PairFields) == 0:
	case shape.Outputs == 1:
		n.terms = append(n.terms, nn.NewPairs(embedding, spec.PairFields, 1))
	default:
		n.addStack(nn.NewPairs(embedding, spec.PairFields, spec.Dim), "pairs", spec.Dim, shape.Outputs)
	}
	if deep {
		var input term
		width := shape.Dense
		if embedding != nil {
			concat := nn.NewConcat(embedding, AllFields(len(shape.Fields)), shape.Dense)
			input, width = concat, concat.Width()
		}
		n.addStack(input, "deep", slices.Concat([]int{width}, spec.Hidden, []int{shape.Outputs})...)
	}
	return n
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
		weight := &nn.Parameter{Name: "numeric", Shape: []int{shape.Dense, shape.Outputs}, Rate: sumRate(shape.Dense)}
		n.parameters, n.terms = append(n.parameters, weight), append(n.terms, &numericTerm{weight: weight})
	}
	if len(shape.Fields) > 0 {
		table := nn.NewTable("linear", shape.Outputs, 0)
		table.Rate = rate
		n.parameters, n.terms = append(n.parameters, table), append(n.terms, nn.NewSum(table))
	}
}

func (n *network) addStack(input term, name string, widths ...int) {
	layers := nn.NewMLP(name, widths...)
	for i, p := range layers.Parameters() {
		p.Rate = hiddenRate(widths[i/2])
		n.parameters = append(n.parameters, p)
	}
	n.terms = append(n.terms, stack{input, layers})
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

// stack is layers on top of a term, or on the numeric features if that is nil.
type stack struct {
	input  term
	layers *nn.MLP
}

func (s stack) Forward(b *nn.Batch) []float32 {
	if s.input == nil {
		return s.layers.Forward(b.Dense)
	}
	return s.layers.Forward(s.input.Forward(b))
}

func (s stack) Backward(b *nn.Batch, grad []float32) {
	if s.input == nil {
		s.layers.Backward(grad)
	} else {
		s.input.Backward(b, s.layers.BackwardToInput(grad))
	}
}
