package model

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

func TestEachHeadHasTheGradientOfItsOwnLabels(t *testing.T) {
	enc := &feature.Encoding{Task: feature.MultiLabel, Labels: []feature.Head{
		{Task: feature.Binary, ConstantLoss: math.Ln2 / 4},
		{Task: feature.Multiclass, Classes: []string{"a", "b"}, FirstScore: 1, ConstantLoss: math.Ln2},
		{Task: feature.Regression, TargetMean: 10, TargetDeviation: 2, FirstScore: 3, ConstantLoss: 4},
	}}
	none := float32(math.NaN())
	m := &Model{enc: enc, heads: enc.Heads()}
	m.batch.Offsets = []uint32{0, 0, 0}
	m.batch.Labels = m.standardLabels([]float32{1, none, 16, none, 0, none})
	loss := m.loss(make([]float32, 8), 2)
	// The first label is rare, so its gradient of a half is doubled.
	if want := []float32{-1, 0, 0, -3, 0, -0.5, 0.5, 0}; !slices.Equal(m.grad, want) {
		t.Errorf("the gradient is %v, want %v", m.grad, want)
	}
	if want := 2 * (4 + 1 + 9) / 3.0; math.Abs(loss-want) > 1e-6 {
		t.Errorf("the loss is %v, want %v", loss, want)
	}
}
