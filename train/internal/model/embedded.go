package model

import (
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// pairing is a layer that pairs the fields' vectors.
type pairing interface {
	Forward(x []float32) []float32
	Backward(grad, inputGrad []float32)
}

// embedded is the terms that read the embeddings: the pairs and the deep layers. Any of its layers may be nil.
type embedded struct {
	pool *nn.Pool
	// between pairs the fields. within pairs the keys of each field that is a bag of features, or all keys of sparse data.
	between pairing
	within  []*nn.Pairs
	// weighted is between, if the pairs of fields have weights.
	weighted *nn.WeightedPairs
	// mix turns the elements of the products into several outputs.
	mix, deep *nn.MLP
	outputs   int

	// These are for [Model.SharedScores]. The first pairedFields of the shape's fields have pairs.
	table        *nn.Parameter
	shape        nn.Shape
	pairedFields int
	sharing      *sharing

	products, scores, grad []float32
}

func (n *network) addEmbedded(deep bool, spec Spec, enc *feature.Encoding, shape nn.Shape) {
	fields, dense := spec.PairFields, 0
	if deep {
		fields, dense = AllFields(len(shape.Fields)), shape.Dense
	} else if len(fields) == 0 {
		return
	}
	e := &embedded{outputs: shape.Outputs, shape: shape, pairedFields: len(spec.PairFields)}
	n.terms, n.embedded = append(n.terms, e), e
	inputs := shape.Numbers
	if len(fields) > 0 {
		table := n.newEmbedding(spec.Dim)
		e.table = table
		n.parameters = append(n.parameters, table)
		if deep || !enc.Sparse() {
			e.pool = nn.NewPool("embedding", table, shape, fields, dense)
			inputs = e.pool.Inputs()
			n.parameters = append(n.parameters, e.pool.Parameters()...)
		}
		n.addPairs(e, table, spec, enc)
	}
	if len(spec.PairFields) > 0 && shape.Outputs > 1 {
		e.mix = n.addLayers("pairs", spec.Dim, shape.Outputs)
		if spec.Evidence.Rows > 0 {
			// The pairs pull on the embeddings through these weights. Small ones would leave the penalty the stronger.
			weight := e.mix.Parameters()[0]
			weight.Start, weight.Rate = 1, 1
		}
	}
	if deep {
		e.deep = n.addLayers("deep", slices.Concat([]int{len(inputs)}, spec.Hidden, []int{shape.Outputs})...)
		layers := e.deep.Parameters()
		layers[0].Parts = inputs
		layers[len(layers)-2].Start *= float32(n.tuning.deepShare)
		for _, p := range layers {
			p.Rate *= float32(n.tuning.deepShare)
			p.L2 = float32(n.tuning.deepL2)
		}
	}
}

func (n *network) newEmbedding(dim int) *nn.Parameter {
	table := nn.NewTable("embedding", dim, float32(n.tuning.embeddingStart))
	table.Rate = float32(n.tuning.embeddingRate)
	table.Squares = float32(n.tuning.embeddingSquares)
	table.L2 = float32(n.tuning.embeddingL2)
	return table
}

func (n *network) addPairs(e *embedded, table *nn.Parameter, spec Spec, enc *feature.Encoding) {
	outputs := 1
	if e.outputs > 1 {
		outputs = spec.Dim
	}
	switch {
	case len(spec.PairFields) == 0:
	case enc.Sparse():
		e.within = []*nn.Pairs{nn.NewPairs(table, spec.PairFields, outputs)}
	default:
		e.between = n.newPairing(spec, enc, e.pool.Width(), outputs)
		for _, field := range spec.PairFields {
			if kind := enc.Fields[field].Kind; kind == feature.Map || kind == feature.List && !spec.OrderedLists {
				e.within = append(e.within, nn.NewPairs(table, []int{field}, outputs))
			}
		}
	}
}

func (n *network) newPairing(spec Spec, enc *feature.Encoding, stride, outputs int) pairing {
	if !spec.WeightedPairs {
		return nn.NewFieldPairs(len(spec.PairFields), spec.Dim, stride, outputs)
	}
	var names []string
	for _, field := range spec.PairFields {
		names = append(names, enc.Fields[field].Name)
	}
	pairs := nn.NewWeightedPairs("pairs", names, spec.Dim, stride, outputs)
	// A weight's gradient is a product of two small embeddings, so it takes a high rate for a pair to stand out in time.
	weights := pairs.Weights()
	weights.Rate, weights.Squares, weights.L2 = 10, 0.004, float32(n.tuning.pairL2)
	n.parameters = append(n.parameters, weights)
	n.embedded.weighted = pairs
	return pairs
}

// holdMeanPair adds the gradient of the penalty on the mean of the pairs' weights, for examples of that total weight.
func (n *network) holdMeanPair(weight float32) {
	if n.embedded == nil || n.embedded.weighted == nil {
		return
	}
	weights := n.embedded.weighted.Weights()
	var sum float32
	for _, value := range weights.Value {
		sum += value
	}
	slope := weight * float32(n.tuning.meanPairL2) * sum / float32(len(weights.Value))
	for i := range weights.Grad {
		weights.Grad[i] += slope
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
