package model

import (
	"fmt"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// Model runs a network on one batch after another, for one goroutine.
// Between Load and Scores or Gradient, the caller fills each parameter's Value.
type Model struct {
	// Network is nil for a module.
	Network    nn.Network
	Parameters []*nn.Parameter

	enc          *feature.Encoding
	heads        []feature.Head
	fieldScales  []float32
	offset       float32
	orderedLists bool
	batch        nn.Batch
	part         headBatch
	headLosses   []headLoss
	keys         int
	// chunkRows is about how many examples the network takes at once, and chunk is those that it has.
	chunkRows int
	chunk     nn.Batch
	// spareGrads has a buffer for each dense parameter.
	spareGrads [][]float32
	penalties  []kernel.Entry

	values, labels, weights, scores, grad, uses []float32
}

// Objective is what is minimised beside the task's loss.
type Objective struct {
	// L1 and L2 are charged to each example, for each weight that it uses. If L2 is nil, each parameter's own penalties apply.
	L1 float32
	L2 *float32
	// WeightScale multiplies the examples' weights, if they have any.
	WeightScale float32
	// Shift is how much sampling has raised the log odds of the rows.
	Shift float32
}

// New builds a model.
func New(spec Spec, enc *feature.Encoding) (m *Model, err error) {
	m = &Model{enc: enc, heads: enc.Heads(), offset: spec.Offset, orderedLists: spec.OrderedLists}
	if IsModule(spec.Type) || spec.Module != nil {
		m.Parameters, err = spec.Module.parameters()
		return m, err
	}
	if m.Network, err = spec.build(enc); err != nil {
		return nil, err
	}
	m.Parameters, m.fieldScales = m.Network.Parameters(), spec.fieldScales(enc)
	m.chunkRows, m.spareGrads = chunkRows(m.Network), make([][]float32, len(m.Parameters))
	return m, checkParameters(m.Parameters)
}

// Load takes a batch and sizes the tables' values for it. The batch has the given number of distinct keys, and index gives each entry's
// place among them.
// The gradients of the batch before it stay as they are.
func (m *Model) Load(rows *feature.Rows, index []int32, keys int) {
	m.keys = keys
	m.batch = nn.Batch{
		Offsets: rows.Offsets, Index: index, Values: rows.Values, Fields: rows.Fields,
		Dense: rows.Dense, Labels: rows.Labels, Weights: rows.Weights,
	}
	if m.fieldScales != nil {
		m.values = compute.Resize(m.values, len(rows.Values))
		for i, field := range rows.Fields {
			m.values[i] = rows.Values[i] * m.fieldScales[field]
		}
		m.batch.Values = m.values
	}
	for _, p := range m.Parameters {
		p.Reserve(keys)
	}
}

// forward returns the network's scores.
func (m *Model) forward(b *nn.Batch) []float32 {
	scores := m.Network.Forward(b)
	if want := b.Len() * m.enc.Outputs(); len(scores) != want {
		panic(fmt.Sprintf("the network gave %d scores for %d examples, not %d", len(scores), b.Len(), want))
	}
	return scores
}

// shifted returns a copy of scores, plus the offset and a shift.
func (m *Model) shifted(scores []float32, shift float32) []float32 {
	m.scores = m.scores[:0]
	return m.addScores(scores, shift)
}

// addScores is shifted for a chunk. It keeps the scores of the chunks before it in the model's.
func (m *Model) addScores(scores []float32, shift float32) []float32 {
	m.scores = append(m.scores, scores...)
	added := m.scores[len(m.scores)-len(scores):]
	if m.offset+shift != 0 {
		for i := range added {
			added[i] += m.offset + shift
		}
	}
	return added
}

// Scores returns the batch's logits, and its estimates in their targets' units.
func (m *Model) Scores() []float32 {
	m.scores = m.scores[:0]
	for _, chunk := range m.chunks {
		m.addScores(m.forward(chunk), 0)
	}
	return m.inTargetUnits(m.scores)
}

func (m *Model) inTargetUnits(scores []float32) []float32 {
	width := m.enc.Outputs()
	for _, head := range m.heads {
		if head.Task != feature.Regression {
			continue
		}
		for i := head.FirstScore; i < len(scores); i += width {
			scores[i] = float32(head.TargetMean + head.TargetUnit()*float64(scores[i]))
		}
	}
	return scores
}

// Gradient sets every parameter's Grad. It returns the batch's summed loss, without penalties, and its weight.
// A regression's loss is half the squared error of the standardised target.
func (m *Model) Gradient(o Objective) (loss, weight float64) {
	b := m.batch
	defer func() { m.batch = b }()
	weight = m.standardise(o)
	m.scores = m.scores[:0]
	m.resetLoss()
	for _, p := range m.Parameters {
		p.ResetGrad()
	}
	for number, chunk := range m.chunks {
		m.addLoss(chunk, m.addScores(m.forward(chunk), o.Shift))
		if number == 0 {
			m.Network.Backward(chunk, m.grad)
		} else {
			m.addBackward(chunk)
		}
	}
	m.penalise(o, float32(weight))
	return m.totalLoss(weight), weight
}

// standardise gives the batch the weights and the labels that the loss takes, and returns the sum of those weights.
func (m *Model) standardise(o Objective) (weight float64) {
	b := m.batch
	weight = float64(b.Len())
	if b.Weights != nil {
		m.weights = compute.Resize(m.weights, b.Len())
		kernel.Scale(m.weights, b.Weights, o.WeightScale)
		m.batch.Weights, weight = m.weights, 0
		for _, w := range m.weights {
			weight += float64(w)
		}
	}
	m.batch.Labels = m.standardLabels(b.Labels)
	return weight
}
