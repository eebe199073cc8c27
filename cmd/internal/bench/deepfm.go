package bench

import (
	"math"
	"math/rand/v2"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

const (
	// A row is a vector and then a linear weight.
	ctrWidth       = tableWidth + 1
	numericColumns = 13
	vectorInputs   = fields * tableWidth
	ctrInputs      = vectorInputs + numericColumns
)

type clickBatch struct {
	ids             []uint64
	numeric, clicks []float32
}

// clickBatches draws clicks that depend on the first numeric column and the first field.
func clickBatches(random *rand.Rand, count int) []clickBatch {
	weights, batches := newZipf(), make([]clickBatch, count)
	for b := range batches {
		ranks, numeric, clicks := weights.ranks(random), make([]float32, tableBatch*numericColumns), make([]float32, tableBatch)
		for i := range numeric {
			numeric[i] = float32(random.NormFloat64())
		}
		for i := range clicks {
			if odds := float64(numeric[i*numericColumns]) + float64(ranks[i*fields]%2) - 1; random.Float64() < sigmoid(odds) {
				clicks[i] = 1
			}
		}
		for i, rank := range ranks {
			ranks[i] = rowOf(rank + uint64(tableRows/fields*(i%fields)))
		}
		batches[b] = clickBatch{ids: ranks, numeric: numeric, clicks: clicks}
	}
	return batches
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// deepFM adds up linear weights, the products of all pairs of vectors, and a network's output.
type deepFM struct {
	network
	// One lookup is pushed while the other is pulled.
	lookups [2]lookup
	// These hold the two parts of a lookup's rows, and then of their gradients.
	vectors [batchIDs * tableWidth]float32
	linear  [batchIDs]float32

	input             [tableBatch * ctrInputs]float32
	sums              [tableBatch * tableWidth]float32
	logits, logitGrad [tableBatch]float32
}

func newDeepFM() *deepFM { return &deepFM{network: newNetwork(ctrLayers...)} }

// loss returns the batch's mean log loss.
func (m *deepFM) loss(l *lookup, b clickBatch) float64 {
	for key := range l.keys.Len() {
		row := l.rows[key*ctrWidth:][:ctrWidth]
		copy(m.vectors[key*tableWidth:], row[:tableWidth])
		m.linear[key] = row[tableWidth]
	}
	for i := range tableBatch {
		index, input, sum := m.example(l, i)
		kernel.Gather(input, m.vectors[:], index, tableWidth)
		copy(m.input[i*ctrInputs+vectorInputs:], b.numeric[i*numericColumns:][:numericColumns])
		kernel.ColumnSums(sum, input, fields, tableWidth)
		logit := (kernel.Dot(sum, sum) - kernel.Dot(input, input)) / 2
		for _, key := range index {
			logit += m.linear[key]
		}
		m.logits[i] = logit
	}
	kernel.Add(m.logits[:], m.Forward(m.input[:]))
	return nn.Logistic(m.logitGrad[:], m.logits[:], b.clicks, nil) / tableBatch
}

// differentiate sets the gradients of the last loss, for the network and the rows.
func (m *deepFM) differentiate(l *lookup) {
	kernel.Scale(m.logitGrad[:], m.logitGrad[:], 1.0/tableBatch)
	inputGrad := m.BackwardToInput(m.logitGrad[:])
	clear(m.vectors[:l.keys.Len()*tableWidth])
	clear(m.linear[:l.keys.Len()])
	var firstRow [fields]uint32
	for i, g := range &m.logitGrad {
		index, input, sum := m.example(l, i)
		// The pairs give each vector the sum of the others.
		grad := inputGrad[i*ctrInputs:][:vectorInputs]
		kernel.Axpy(grad, input, -g)
		kernel.Gather(input, sum, firstRow[:], tableWidth)
		kernel.Axpy(grad, input, g)
		kernel.ScatterAdd(m.vectors[:], grad, index, tableWidth)
		for _, key := range index {
			m.linear[key] += g
		}
	}
	for key := range l.keys.Len() {
		row := l.grad[key*ctrWidth:][:ctrWidth]
		copy(row[:tableWidth], m.vectors[key*tableWidth:])
		row[tableWidth] = m.linear[key]
	}
}

// example returns the places of an example's keys, its vectors side by side, and their sum.
func (m *deepFM) example(l *lookup, i int) (index []uint32, input, sum []float32) {
	return l.index()[i*fields:][:fields], m.input[i*ctrInputs:][:vectorInputs], m.sums[i*tableWidth:][:tableWidth]
}
