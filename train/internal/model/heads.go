package model

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// headBatch is one head's share of a batch.
type headBatch struct{ scores, labels, weights, grad []float32 }

// lossOf returns the loss that a head is trained by.
func lossOf(head feature.Head) func(grad, scores, labels, weights []float32) float64 {
	switch head.Task {
	case feature.Multiclass:
		return nn.Softmax
	case feature.Regression:
		return nn.Squared
	}
	return nn.Logistic
}

// standardLabels returns a batch's labels with each regression's target brought to zero mean and unit deviation.
func (m *Model) standardLabels(labels []float32) []float32 {
	m.labels = append(m.labels[:0], labels...)
	for h, head := range m.heads {
		if head.Task != feature.Regression {
			continue
		}
		for i := h; i < len(labels); i += len(m.heads) {
			m.labels[i] = float32((float64(labels[i]) - head.TargetMean) / head.TargetUnit())
		}
	}
	return m.labels
}

// headLoss is a head's summed loss, and the weight of the examples that have its label.
type headLoss struct{ loss, labelled float64 }

// loss sets m.grad, and returns the summed loss of a batch of the given weight.
func (m *Model) loss(scores []float32, weight float64) float64 {
	m.resetLoss()
	m.addLoss(&m.batch, scores)
	return m.totalLoss(weight)
}

func (m *Model) resetLoss() {
	m.headLosses = compute.Resize(m.headLosses, len(m.heads))
	clear(m.headLosses)
}

// addLoss adds the losses of some examples to the heads', and sets m.grad to their gradient.
func (m *Model) addLoss(b *nn.Batch, scores []float32) {
	m.grad = compute.Resize(m.grad, len(scores))
	if len(m.heads) == 1 {
		m.headLosses[0].loss += lossOf(m.heads[0])(m.grad, scores, b.Labels, b.Weights)
		return
	}
	for h, head := range m.heads {
		m.headLosses[h].labelled += m.gather(b, h, scores)
		m.headLosses[h].loss += lossOf(head)(m.part.grad, m.part.scores, m.part.labels, m.part.weights)
		kernel.Scale(m.part.grad, m.part.grad, m.emphasis(head))
		outputs, width := head.Outputs(), m.enc.Outputs()
		for i := range b.Len() {
			copy(head.Scores(m.grad[i*width:]), m.part.grad[i*outputs:])
		}
	}
}

// totalLoss returns the summed loss of a batch of the given weight.
// With several heads it is the weight times the mean of their losses, each as a share of a constant guess's.
func (m *Model) totalLoss(weight float64) float64 {
	if len(m.heads) == 1 {
		return m.headLosses[0].loss
	}
	var sum, counted float64
	for h, head := range m.heads {
		loss, labelled := m.headLosses[h].loss, m.headLosses[h].labelled
		if head.Task == feature.Regression {
			loss *= 2 * head.TargetUnit() * head.TargetUnit()
		}
		if labelled > 0 {
			sum += loss / labelled / head.ConstantLoss
			counted++
		}
	}
	return weight * sum / max(counted, 1)
}

// emphasis returns what a head's gradient is multiplied by. The gradients of a rare label are small, by about the root of its entropy,
// and the other labels would drown them in the weights that they share.
func (m *Model) emphasis(head feature.Head) float32 {
	const most = 8
	if head.Task == feature.Regression {
		return 1
	}
	return float32(min(max(math.Sqrt(math.Ln2/head.ConstantLoss), 1), most))
}

// gather fills m.part for a head, and returns its weight. A row that lacks the head's label weighs nothing there.
func (m *Model) gather(b *nn.Batch, h int, scores []float32) (labelled float64) {
	part, width := &m.part, m.enc.Outputs()
	part.scores, part.labels, part.weights = part.scores[:0], part.labels[:0], part.weights[:0]
	for i := range b.Len() {
		label, weight := b.Labels[i*len(m.heads)+h], float32(1)
		if b.Weights != nil {
			weight = b.Weights[i]
		}
		if feature.Missing(label) {
			label, weight = 0, 0
		}
		part.scores = append(part.scores, m.heads[h].Scores(scores[i*width:])...)
		part.labels = append(part.labels, label)
		part.weights = append(part.weights, weight)
		labelled += float64(weight)
	}
	part.grad = compute.Resize(part.grad, len(part.scores))
	return labelled
}
