package model

import (
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// Factorises reports whether a pair's score is the inner product of a user's vector and an item's, whatever their features.
// That holds for towers, and for a sum of weights and pairs with one output.
func (m *Model) Factorises() bool {
	if _, retrieves := m.Network.(*towers); retrieves {
		return true
	}
	n, builtIn := m.Network.(*network)
	if !builtIn || m.enc.Outputs() != 1 || m.enc.Sparse() {
		return false
	}
	e := n.embedded()
	return e == nil || e.deep == nil
}

// embedded returns the term that reads the embeddings, or nil.
func (n *network) embedded() *embedded {
	for _, t := range n.terms {
		if e, is := t.(*embedded); is {
			return e
		}
	}
	return nil
}

// Factors appends a vector for each row of the batch but the last, which must have no features. The others must have only a user's,
// or only an item's. The model must be one that [Model.Factorises].
//
// Outside retrieval, a score is what the user alone scores, plus what the item alone adds to the score of nothing, plus the inner
// product of their paired vectors. So a user's vector ends with the first of these and 1, and an item's with 1 and the second.
func (m *Model) Factors(out []float32, ofItems bool) []float32 {
	rows := m.batch.Len() - 1
	n, builtIn := m.Network.(*network)
	switch {
	case !builtIn && ofItems:
		return append(out, m.ItemVectors()[:rows*m.VectorWidth()]...)
	case !builtIn:
		return append(out, m.UserVectors()[:rows*m.VectorWidth()]...)
	}
	scores := m.Scores()
	for i, vector := range m.pairedVectors(n.embedded(), ofItems)[:rows] {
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
	weighted, hasWeights := e.between.(*nn.WeightedPairs)
	itemFields := sideOf(m.enc, true).fields
	for i := range vectors {
		row := rowOf(pooled, i, e.pool.Width())
		if !hasWeights {
			vectors[i] = make([]float32, dim)
			for vector := range slices.Chunk(row, dim) {
				kernel.Add(vectors[i], vector)
			}
			continue
		}
		for _, field := range itemFields {
			part := weighted.Partners(i, field)
			if ofItems {
				part = rowOf(row, field, dim)
			}
			vectors[i] = append(vectors[i], part...)
		}
	}
	return vectors
}

// Embedding returns the place of the table of embeddings among the parameters, or -1.
func (m *Model) Embedding() int {
	return slices.IndexFunc(m.Parameters, func(p *nn.Parameter) bool { return p.Table && p.Name == "embedding" })
}

func (m *Model) embeddingWidth() int { return m.Parameters[m.Embedding()].Size() }
