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
	pairs   *nn.FieldPairs
	// These place each id's vector in the input, and its linear weight in the logits.
	vectors, linear   []kernel.Entry
	input             []float32
	logits, logitGrad []float32
}

func newDeepFM() *deepFM {
	return &deepFM{
		network: newNetwork(ctrLayers...), pairs: nn.NewFieldPairs(fields, tableWidth, ctrInputs, 1),
		vectors: make([]kernel.Entry, batchIDs), linear: make([]kernel.Entry, batchIDs),
		input: make([]float32, tableBatch*ctrInputs), logitGrad: make([]float32, tableBatch),
	}
}

// loss returns the batch's mean log loss.
func (m *deepFM) loss(l *lookup, b clickBatch) float64 {
	for id, key := range l.index() {
		example, field := uint32(id)/fields, uint32(id)%fields
		m.vectors[id] = kernel.Entry{Sum: example*ctrInputs + field*tableWidth, Row: key * ctrWidth, Value: 1}
		m.linear[id] = kernel.Entry{Sum: example, Row: key*ctrWidth + tableWidth, Value: 1}
	}
	kernel.Place(m.input, l.rows, m.vectors, tableWidth)
	numeric := kernel.Strided{Data: m.input[vectorInputs:], Stride: ctrInputs}
	kernel.CopyStrided(numeric, kernel.Strided{Data: b.numeric, Stride: numericColumns}, tableBatch, numericColumns)
	m.logits = m.pairs.Forward(m.input)
	kernel.Pool(m.logits, l.rows, m.linear, 1)
	kernel.Add(m.logits, m.Forward(m.input))
	return nn.Logistic(m.logitGrad, m.logits, b.clicks, nil) / tableBatch
}

// differentiate sets the gradients of the last loss, for the network and the rows.
func (m *deepFM) differentiate(l *lookup) {
	kernel.Scale(m.logitGrad, m.logitGrad, 1.0/tableBatch)
	inputGrad := m.BackwardToInput(m.logitGrad)
	m.pairs.Backward(m.logitGrad, inputGrad)
	clear(l.grad)
	kernel.PoolGrad(l.grad, inputGrad, m.vectors, tableWidth)
	kernel.PoolGrad(l.grad, m.logitGrad, m.linear, 1)
}
