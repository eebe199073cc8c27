package model

import (
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// fewestSharing is the fewest rows for which sharing saves more than it costs to pick out the first layer's weights.
const fewestSharing = 16

// SharedScores is [Model.Scores] for a batch in which some fields are the same in every row, as a user's are beside many candidates.
// Shared says which, and may be nil. A built-in network with deep layers then does their arithmetic once.
func (m *Model) SharedScores(shared []bool) []float32 {
	n, builtIn := m.Network.(*network)
	mixed := slices.Contains(shared, true) && slices.Contains(shared, false)
	if !builtIn || !mixed || m.batch.Len() < fewestSharing || !n.embedded.canShare() {
		return m.Scores()
	}
	e := n.embedded
	if e.sharing == nil || !slices.Equal(e.sharing.pattern, shared) {
		e.sharing = e.newSharing(shared)
	}
	e.sharing.prepare(e, &m.batch)
	m.scores = m.scores[:0]
	for _, chunk := range m.chunks {
		scores := e.sharing.forward(e, chunk)
		for _, t := range n.terms {
			if t != e {
				kernel.Add(scores, t.Forward(chunk))
			}
		}
		m.addScores(scores, 0)
	}
	return m.inTargetUnits(m.scores)
}

func (e *embedded) canShare() bool { return e != nil && e.deep != nil && e.pool != nil && e.mix == nil }

// sharing computes what [embedded.Forward] does, from the shared fields of the first row and the other fields of every row.
//
// The first layer is linear, so the shared vectors become part of its bias. The pairs fall into three sums: one among the shared
// fields, which is a constant; one between the two kinds, which is linear in a row's own vectors; and one among those.
type sharing struct {
	pattern []bool
	// own also has all the dense features.
	shared, own fieldSet

	// parameters are those of the deep layers.
	parameters []*nn.Parameter
	// first is the batch's first row. The weights and the bias are those of the first layer, for a row's own vectors.
	first         nn.Batch
	weights, bias []float32
	// constant is the sum of the pairs among the shared fields, and slopes gives those between the two kinds.
	constant [1]float32
	slopes   []float32

	matrix, crossed []float32
	layers          [][]float32
}

// fieldSet is some fields, in rising order, and the layers that join and pair their vectors.
type fieldSet struct {
	fields []int
	pool   *nn.Pool
	// paired counts the first fields, which are those that have pairs. weighted is pairs, if they have weights.
	paired   int
	pairs    pairing
	weighted *nn.WeightedPairs
}

func (e *embedded) newSharing(pattern []bool) *sharing {
	set := func(shared bool, dense int) (s fieldSet) {
		for field := range pattern {
			if pattern[field] != shared {
				continue
			}
			s.fields = append(s.fields, field)
			if e.between != nil && field < e.pairedFields {
				s.paired++
			}
		}
		s.pool = nn.NewPool("", e.table, e.shape, s.fields, dense)
		s.pairs = nn.NewFieldPairs(s.paired, e.table.Size(), s.pool.Width(), 1)
		if e.weighted != nil && s.paired > 1 {
			s.weighted = nn.NewWeightedPairs("", make([]string, s.paired), e.table.Size(), s.pool.Width(), 1)
			s.pairs = s.weighted
		}
		return s
	}
	parameters := e.deep.Parameters()
	return &sharing{
		pattern: slices.Clone(pattern), shared: set(true, 0), own: set(false, e.shape.Dense),
		parameters: parameters, layers: make([][]float32, len(parameters)/2),
	}
}

// copyWeights gives the set's layers the weights of their lists' places, and of their pairs.
func (s fieldSet) copyWeights(e *embedded) {
	for _, places := range s.pool.Parameters() {
		all := e.pool.Parameters()[0]
		places.Value = places.Value[:0]
		for list, field := range e.shape.Lists {
			if slices.Contains(s.fields, field) {
				places.Value = append(places.Value, rowOf(all.Value, list, all.Size()/all.Shape[0])...)
			}
		}
	}
	if s.weighted == nil {
		return
	}
	weights := s.weighted.Weights()
	weights.Value = weights.Value[:0]
	for i, a := range s.fields[:s.paired] {
		for _, b := range s.fields[:i] {
			weights.Value = append(weights.Value, e.pairOffset(a, b))
		}
	}
}

// pairOffset returns the weight of two fields' pair, less 1.
func (e *embedded) pairOffset(a, b int) float32 {
	if e.weighted == nil {
		return 0
	}
	later := max(a, b)
	return e.weighted.Weights().Value[later*(later-1)/2+min(a, b)]
}

// prepare does the arithmetic of the shared fields.
func (s *sharing) prepare(e *embedded, b *nn.Batch) {
	s.shared.copyWeights(e)
	s.own.copyWeights(e)
	s.first = *b
	s.first.Offsets = b.Offsets[:2]
	shared := s.shared.pool.Forward(&s.first)
	s.prepareFirstLayer(e, shared)
	if e.between != nil {
		s.preparePairs(e, shared)
	}
}

func (s *sharing) prepareFirstLayer(e *embedded, shared []float32) {
	parameters, dim := s.parameters, e.table.Size()
	first, width := parameters[0].Value, parameters[0].Shape[1]
	s.bias = append(s.bias[:0], parameters[1].Value...)
	for i, x := range shared {
		kernel.Axpy(s.bias, rowOf(first, s.shared.fields[i/dim]*dim+i%dim, width), x)
	}
	s.weights = s.weights[:0]
	for _, field := range s.own.fields {
		s.weights = append(s.weights, rowOf(first, field, dim*width)...)
	}
	s.weights = append(s.weights, first[len(s.pattern)*dim*width:]...)
}

func (s *sharing) preparePairs(e *embedded, shared []float32) {
	s.constant = [1]float32(s.shared.pairs.Forward(shared))
	s.matrix = s.matrix[:0]
	for _, a := range s.own.fields[:s.own.paired] {
		for _, b := range s.shared.fields[:s.shared.paired] {
			s.matrix = append(s.matrix, 1+e.pairOffset(a, b))
		}
	}
	// The inputs that have no pairs keep a slope of 0.
	s.slopes = compute.Resize(s.slopes, s.own.pool.Width())
	clear(s.slopes)
	kernel.MatMul(s.slopes, s.matrix, shared, s.own.paired, e.table.Size(), s.shared.paired)
}

// forward returns the scores of some rows of the batch that was prepared for. The caller may change them.
func (s *sharing) forward(e *embedded, b *nn.Batch) []float32 {
	own := s.own.pool.Forward(b)
	scores := s.deep(own, b.Len())
	if e.between != nil {
		s.crossed = compute.Resize(s.crossed, b.Len())
		kernel.Affine(s.crossed, own, s.slopes, s.constant[:], b.Len(), 1, len(s.slopes), false)
		kernel.Add(scores, s.crossed)
		kernel.Add(scores, s.own.pairs.Forward(own))
	}
	for _, pairs := range e.within {
		kernel.Add(scores, pairs.Forward(b))
	}
	return scores
}

func (s *sharing) deep(x []float32, rows int) []float32 {
	for i := range s.layers {
		weights, bias := s.parameters[2*i].Value, s.parameters[2*i+1].Value
		if i == 0 {
			weights, bias = s.weights, s.bias
		}
		s.layers[i] = compute.Resize(s.layers[i], rows*len(bias))
		kernel.Affine(s.layers[i], x, weights, bias, rows, len(bias), len(x)/rows, i < len(s.layers)-1)
		x = s.layers[i]
	}
	return x
}
