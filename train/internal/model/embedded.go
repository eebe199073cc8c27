package model

import (
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// embedded is the terms that read the embeddings: the pairs and the deep layers. Any of its layers may be nil.
type embedded struct {
	pool *nn.Pool
	// between pairs the fields. within pairs the keys of each field that is a bag of features, or all keys of sparse data.
	between *nn.FieldPairs
	within  []*nn.Pairs
	// mix turns the elements of the products into several outputs.
	mix, deep *nn.MLP
	outputs   int

	products, scores, grad []float32
}

func (n *network) addEmbedded(t terms, spec Spec, enc *feature.Encoding, shape nn.Shape) {
	fields, dense := spec.PairFields, 0
	if t.deep {
		fields, dense = AllFields(len(shape.Fields)), shape.Dense
	} else if len(fields) == 0 {
		return
	}
	e := &embedded{outputs: shape.Outputs}
	n.terms = append(n.terms, e)
	inputs := shape.Numbers
	if len(fields) > 0 {
		table := t.embedding(spec, enc)
		n.parameters = append(n.parameters, table)
		if t.deep || !enc.Sparse() {
			e.pool = nn.NewPool("embedding", table, shape, fields, dense)
			inputs = e.pool.Inputs()
			n.parameters = append(n.parameters, e.pool.Parameters()...)
		}
		e.addPairs(table, spec, enc)
	}
	if len(spec.PairFields) > 0 && shape.Outputs > 1 {
		e.mix = n.addLayers("pairs", spec.Dim, shape.Outputs)
	}
	if t.deep {
		e.deep = n.addLayers("deep", slices.Concat([]int{len(inputs)}, spec.Hidden, []int{shape.Outputs})...)
		e.deep.Parameters()[0].Parts = inputs
	}
}

func (e *embedded) addPairs(table *nn.Parameter, spec Spec, enc *feature.Encoding) {
	outputs := 1
	if e.outputs > 1 {
		outputs = spec.Dim
	}
	switch {
	case len(spec.PairFields) == 0:
	case enc.Sparse():
		e.within = []*nn.Pairs{nn.NewPairs(table, spec.PairFields, outputs)}
	default:
		e.between = nn.NewFieldPairs(len(spec.PairFields), spec.Dim, e.pool.Width(), outputs)
		for _, field := range spec.PairFields {
			if kind := enc.Fields[field].Kind; kind == feature.Map || kind == feature.List && !spec.OrderedLists {
				e.within = append(e.within, nn.NewPairs(table, []int{field}, outputs))
			}
		}
	}
}

func (n *network) addLayers(name string, widths ...int) *nn.MLP {
	layers := nn.NewMLP(name, widths...)
	for i, p := range layers.Parameters() {
		p.Rate = hiddenRate(widths[i/2])
		n.parameters = append(n.parameters, p)
	}
	return layers
}

func (e *embedded) Forward(b *nn.Batch) []float32 {
	x := b.Dense
	if e.pool != nil {
		x = e.pool.Forward(b)
	}
	e.products = e.products[:0]
	if e.between != nil {
		e.products = accumulate(e.products, e.between.Forward(x))
	}
	for _, pairs := range e.within {
		e.products = accumulate(e.products, pairs.Forward(b))
	}
	e.scores = append(e.scores[:0], e.products...)
	if e.mix != nil {
		e.scores = append(e.scores[:0], e.mix.Forward(e.products)...)
	}
	if e.deep != nil {
		e.scores = accumulate(e.scores, e.deep.Forward(x))
	}
	return e.scores
}

// accumulate adds values to a sum, which is empty before the first.
func accumulate(sum, values []float32) []float32 {
	if len(sum) == 0 {
		return append(sum, values...)
	}
	kernel.Add(sum, values)
	return sum
}

func (e *embedded) Backward(b *nn.Batch, grad []float32) {
	var pooled []float32
	switch {
	case e.deep != nil && e.pool != nil:
		pooled = e.deep.BackwardToInput(grad)
	case e.deep != nil:
		e.deep.Backward(grad)
	case e.pool != nil:
		e.grad = compute.Resize(e.grad, b.Len()*e.pool.Width())
		pooled = e.grad
		clear(pooled)
	}
	if e.mix != nil {
		grad = e.mix.BackwardToInput(grad)
	}
	if e.between != nil {
		e.between.Backward(grad, pooled)
	}
	for _, pairs := range e.within {
		pairs.Backward(b, grad)
	}
	if e.pool != nil {
		e.pool.Backward(b, pooled)
	}
}
