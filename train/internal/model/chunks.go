package model

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// A built-in network takes a large batch in chunks of examples, forward and then backward, so that its layers find each other's
// outputs in the L2 cache. The chunks depend on nothing but the network and the size of the batch, so every worker rounds alike.

// chunkInputs is how many pooled numbers a chunk has. A step keeps four buffers of that size.
var chunkInputs = 32 << 10

// chunkRows returns how many examples a network should take at once. A user's own network sees whole batches.
func chunkRows(built nn.Network) int {
	n, builtIn := built.(*network)
	if !builtIn || n.embedded == nil || n.embedded.pool == nil {
		return math.MaxInt32
	}
	// Each chunk costs a few passes over the dense weights, so it should be the larger.
	weights := 0
	for _, p := range n.parameters {
		if !p.Table {
			weights += p.Size()
		}
	}
	// So many rows fill whole tiles of a matrix product, and their vectors whole cache lines.
	const unit = 24
	return max(max(chunkInputs, weights*3/2)/n.embedded.pool.Width()/unit, 1) * unit
}

// chunks yields the batch in numbered parts. Each lasts until the next. The last also takes a remainder of less than half a chunk.
func (m *Model) chunks(yield func(int, *nn.Batch) bool) {
	b := &m.batch
	rows := b.Len()
	count := (rows + m.chunkRows/2) / m.chunkRows
	if count <= 1 {
		yield(0, b)
		return
	}
	for number := range count {
		first, end := number*m.chunkRows, (number+1)*m.chunkRows
		if number == count-1 {
			end = rows
		}
		part := func(matrix []float32) []float32 { return matrix[len(matrix)/rows*first : len(matrix)/rows*end] }
		m.chunk = *b
		m.chunk.Offsets = b.Offsets[first : end+1]
		m.chunk.Dense, m.chunk.Labels, m.chunk.Weights = part(b.Dense), part(b.Labels), part(b.Weights)
		if !yield(number, &m.chunk) {
			return
		}
	}
}

// addBackward is the network's Backward on m.grad, but it adds to the dense gradients as it does to the tables'.
func (m *Model) addBackward(chunk *nn.Batch) {
	for i, p := range m.Parameters {
		if !p.Table {
			p.Grad, m.spareGrads[i] = compute.Resize(m.spareGrads[i], len(p.Grad)), p.Grad
		}
	}
	m.Network.Backward(chunk, m.grad)
	for i, p := range m.Parameters {
		if !p.Table {
			p.Grad, m.spareGrads[i] = m.spareGrads[i], p.Grad
			kernel.Add(p.Grad, m.spareGrads[i])
		}
	}
}
