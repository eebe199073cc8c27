package model

import (
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// The methods in this file are for the model of a module. That has no Network, as its caller runs the module elsewhere.

// Offset returns what is added to the module's scores.
func (m *Model) Offset() float32 { return m.offset }

// ScoresFrom is [Model.Scores], given the module's own.
func (m *Model) ScoresFrom(scores []float32) []float32 { return m.inTargetUnits(m.shifted(scores, 0)) }

// NoteScores takes the scores of a step whose loss is the module's own, for [Model.TrainedScores].
func (m *Model) NoteScores(scores []float32, shift float32) { m.shifted(scores, shift) }

// LoadTargets takes a batch for [Model.LossFrom]. It returns the labels and weights as the loss uses them, and the sum of those weights.
func (m *Model) LoadTargets(rows *feature.Rows, o Objective) (labels, weights []float32, weight float64) {
	m.batch = nn.Batch{Offsets: rows.Offsets, Labels: rows.Labels, Weights: rows.Weights}
	weight = m.standardise(o)
	if m.batch.Weights == nil {
		return m.batch.Labels, slices.Repeat([]float32{1}, rows.Len()), weight
	}
	return m.batch.Labels, m.batch.Weights, weight
}

// LossFrom returns the summed loss of the module's scores, and its gradient by them.
func (m *Model) LossFrom(scores []float32, shift float32, weight float64) (loss float64, gradient []float32) {
	loss = m.loss(m.shifted(scores, shift), weight)
	return loss, m.grad
}

// Decay adds a share of the penalties to a gradient, as PyTorch's weight_decay does. There are none unless the job states them.
func (o Objective) Decay(gradient, values []float32, share float32) {
	if o.L2 != nil {
		shrink(gradient, values, share*o.L1, share**o.L2)
	} else if o.L1 != 0 {
		shrink(gradient, values, share*o.L1, 0)
	}
}
