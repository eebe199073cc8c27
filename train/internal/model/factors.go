package model

import (
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// factoriser is a network that may score a pair as the inner product of a user's vector and an item's.
type factoriser interface {
	factorises() bool
	// factors is [Model.Factors] for the model that runs the network.
	factors(m *Model, ofItems bool) []float32
}

// Factorises reports whether a pair's score is the inner product of a user's vector and an item's, whatever their features.
func (m *Model) Factorises() bool {
	f, may := m.Network.(factoriser)
	return may && f.factorises() && m.enc.Outputs() == 1 && !m.enc.Sparse()
}

// Factors returns a new vector for each row of the batch but the last, which must have no features. The others must have only a user's,
// or only an item's. The model must be one that [Model.Factorises].
func (m *Model) Factors(ofItems bool) []float32 { return m.Network.(factoriser).factors(m, ofItems) }

func (n *network) factorises() bool { return n.embedded == nil || n.embedded.deep == nil }

// factors splits a score into what the user alone scores, what the item alone adds to the score of nothing, and the inner product of
// their paired vectors. So a user's vector ends with the first of these and 1, and an item's with 1 and the second.
func (n *network) factors(m *Model, ofItems bool) (out []float32) {
	rows, scores := m.batch.Len()-1, m.Scores()
	for i, vector := range m.pairedVectors(n.embedded, ofItems)[:rows] {
		if ofItems {
			out = append(append(out, vector...), 1, scores[i]-scores[rows])
			continue
		}
		kernel.Scale(vector, vector, float32(m.heads[0].TargetUnit()))
		out = append(append(out, vector...), scores[i], 1)
	}
	return out
}

// pairedVectors returns a vector for each row that was just scored. The inner product of a user's and an item's is the sum of the pairs
// between them. If pairs have weights, it has a part for each of the item's fields. Otherwise it is the sum of the row's embeddings.
func (m *Model) pairedVectors(e *embedded, ofItems bool) [][]float32 {
	vectors := make([][]float32, m.batch.Len())
	if e == nil {
		return vectors
	}
	dim, pooled := m.embeddingWidth(), e.pool.Forward(&m.batch)
	if e.weighted != nil {
		// The scores may have been worked out in chunks, and the layer holds only the last.
		e.weighted.Forward(pooled)
	}
	itemFields := sideOf(m.enc, true).fields
	for i := range vectors {
		row := rowOf(pooled, i, e.pool.Width())
		if e.weighted == nil {
			vectors[i] = make([]float32, dim)
			for vector := range slices.Chunk(row, dim) {
				kernel.Add(vectors[i], vector)
			}
			continue
		}
		for _, field := range itemFields {
			part := e.weighted.Partners(i, field)
			if ofItems {
				part = rowOf(row, field, dim)
			}
			vectors[i] = append(vectors[i], part...)
		}
	}
	return vectors
}

// Embedding returns the place of the table of embeddings among the parameters, or -1. A module's only table is that, whatever its name.
func (m *Model) Embedding() int {
	isTable := func(p *nn.Parameter) bool { return p.Table }
	if first := slices.IndexFunc(m.Parameters, isTable); m.Network == nil && !slices.ContainsFunc(m.Parameters[first+1:], isTable) {
		return first
	}
	return slices.IndexFunc(m.Parameters, func(p *nn.Parameter) bool { return p.Table && p.Name == "embedding" })
}

func (m *Model) embeddingWidth() int { return m.Parameters[m.Embedding()].Size() }
