package model

import (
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
	tune         func(Spec, *feature.Encoding) tuning
}

// network adds up the scores of its terms.
type network struct {
	parameters []*nn.Parameter
	terms      []term
	scores     []float32
	tuning     tuning
	// embedded is the term that reads the embeddings, or nil.
	embedded *embedded
}

func (t terms) build(spec Spec, enc *feature.Encoding, shape nn.Shape) (nn.Network, error) {
	n := &network{tuning: t.tune(spec, enc)}
	if t.linear {
		n.addLinear(enc, shape)
	}
	n.addEmbedded(t.deep, spec, enc, shape)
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
