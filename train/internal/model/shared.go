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
	n.scores = append(n.scores[:0], e.sharing.forward(e, &m.batch)...)
	for _, t := range n.terms {
		if t != e {
			kernel.Add(n.scores, t.Forward(&m.batch))
		}
	}
	return m.inTargetUnits(m.shifted(n.scores, 0))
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

	weights, bias, matrix, partners, slopes, scores []float32
	layers                                          [][]float32
}

// fieldSet is some fields, in rising order, and a layer that joins their vectors.
type fieldSet struct {
	fields []int
	pool   *nn.Pool
	// paired counts the first fields, which are those that have pairs.
	paired int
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
		return s
	}
	layers := make([][]float32, len(e.deep.Parameters())/2)
	return &sharing{pattern: slices.Clone(pattern), shared: set(true, 0), own: set(false, e.shape.Dense), layers: layers}
}

// forward gives the set's lists the weights of their places, and returns the vectors.
func (s fieldSet) forward(e *embedded, b *nn.Batch) []float32 {
	for _, places := range s.pool.Parameters() {
		all := e.pool.Parameters()[0]
		places.Value = places.Value[:0]
		for list, field := range e.shape.Lists {
			if slices.Contains(s.fields, field) {
				places.Value = append(places.Value, rowOf(all.Value, list, all.Size()/all.Shape[0])...)
			}
		}
	}
	return s.pool.Forward(b)
}

func (s *sharing) forward(e *embedded, b *nn.Batch) []float32 {
	first := *b
	first.Offsets = b.Offsets[:2]
	shared, own := s.shared.forward(e, &first), s.own.forward(e, b)
	s.scores = append(s.scores[:0], s.deep(e, shared, own, b.Len())...)
	if e.between != nil {
		s.addPairs(e, shared, own)
	}
	for _, pairs := range e.within {
		kernel.Add(s.scores, pairs.Forward(b))
	}
	return s.scores
}

func (s *sharing) deep(e *embedded, shared, own []float32, rows int) []float32 {
	parameters, dim := e.deep.Parameters(), e.table.Size()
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

	x := own
	for i := range s.layers {
		weights, bias := parameters[2*i].Value, parameters[2*i+1].Value
		if i == 0 {
			weights, bias = s.weights, s.bias
		}
		s.layers[i] = compute.Resize(s.layers[i], rows*len(bias))
		kernel.Affine(s.layers[i], x, weights, bias, rows, len(bias), len(x)/rows, i < len(s.layers)-1)
		x = s.layers[i]
	}
	return x
}

func (s *sharing) addPairs(e *embedded, shared, own []float32) {
	// Partners has, in the place of each vector, a weighted sum of others.
	dim := e.table.Size()
	s.weighPairs(e, s.shared, s.shared, 0.5)
	s.partners = compute.Resize(s.partners, s.shared.paired*dim)
	kernel.MatMul(s.partners, s.matrix, shared, s.shared.paired, dim, s.shared.paired)
	constant := kernel.Dot(s.partners, shared[:len(s.partners)])

	s.weighPairs(e, s.own, s.shared, 1)
	s.slopes = compute.Resize(s.slopes, s.own.paired*dim)
	kernel.MatMul(s.slopes, s.matrix, shared, s.own.paired, dim, s.shared.paired)

	s.weighPairs(e, s.own, s.own, 0.5)
	s.partners = compute.Resize(s.partners, len(s.slopes))
	for i := range s.scores {
		vectors := rowOf(own, i, s.own.pool.Width())[:len(s.slopes)]
		kernel.MatMul(s.partners, s.matrix, vectors, s.own.paired, dim, s.own.paired)
		s.scores[i] += constant + kernel.Dot(vectors, s.slopes) + kernel.Dot(vectors, s.partners)
	}
}

// weighPairs sets the matrix to the weights of the pairs between two sets, times a share. Within one set each pair is met twice.
func (s *sharing) weighPairs(e *embedded, rows, columns fieldSet, share float32) {
	s.matrix = s.matrix[:0]
	for _, a := range rows.fields[:rows.paired] {
		for _, b := range columns.fields[:columns.paired] {
			weight := share
			if a == b {
				weight = 0
			} else if e.weighted != nil {
				later := max(a, b)
				weight *= 1 + e.weighted.Weights().Value[later*(later-1)/2+min(a, b)]
			}
			s.matrix = append(s.matrix, weight)
		}
	}
}
