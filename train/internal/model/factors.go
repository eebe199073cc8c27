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
// product of the sums of their embeddings. So a user's vector ends with the first of these and 1, and an item's with 1 and the second.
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
	var pooled, sum []float32
	if e := n.embedded(); e != nil {
		pooled, sum = e.pool.Forward(&m.batch), make([]float32, m.embeddingWidth())
	}
	for i := range rows {
		if len(sum) > 0 {
			clear(sum)
			for vector := range slices.Chunk(rowOf(pooled, i, len(pooled)/(rows+1)), len(sum)) {
				kernel.Add(sum, vector)
			}
		}
		if ofItems {
			out = append(append(out, sum...), 1, scores[i]-scores[rows])
			continue
		}
		kernel.Scale(sum, sum, float32(m.heads[0].TargetUnit()))
		out = append(append(out, sum...), scores[i], 1)
	}
	return out
}

// Embedding returns the place of the table of embeddings among the parameters, or -1.
func (m *Model) Embedding() int {
	return slices.IndexFunc(m.Parameters, func(p *nn.Parameter) bool { return p.Table && p.Name == "embedding" })
}

func (m *Model) embeddingWidth() int { return m.Parameters[m.Embedding()].Size() }
