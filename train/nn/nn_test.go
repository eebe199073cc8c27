package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/train/nn"
)

// The gradients are checked in package model, through every built-in network.

func TestLayersOnAWorkedExample(t *testing.T) {
	table := nn.NewTable("t", 2, 0)
	table.Value = []float32{1, 2, 3, 4, 5, 6}
	// The first example has keys 0 and 1 in field 0, and key 2 in field 2. The second has none.
	b := &nn.Batch{
		Offsets: []uint32{0, 3, 3}, Index: []int32{0, 1, 2}, Values: []float32{1, 2, 1},
		Fields: []uint16{0, 0, 2}, Dense: []float32{7, 8},
	}
	mlp := nn.NewMLP("m", 1, 2, 1)
	for i, values := range [][]float32{{1, -1}, {0, 1}, {-2, 3}, {1}} {
		mlp.Parameters()[i].Value = values
	}
	for name, c := range map[string][2][]float32{
		"sum":                 {nn.NewSum(table).Forward(b), {12, 16, 0, 0}},
		"concat":              {nn.NewConcat(table, []int{2, 0}, 1).Forward(b), {5, 6, 7, 10, 7, 0, 0, 0, 0, 8}},
		"pairs of one field":  {nn.NewPairs(table, []int{0}, 1).Forward(b), {1*6 + 2*8, 0}},
		"pairs in two halves": {nn.NewPairs(table, []int{0, 2}, 2).Forward(b), {1*6 + 1*5 + 6*5, 2*8 + 2*6 + 8*6, 0, 0}},
		"mlp":                 {mlp.Forward([]float32{2, -1}), {-3, 7}},
	} {
		if !slices.Equal(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}

func TestLossesSurviveHugeScores(t *testing.T) {
	grad := make([]float32, 2)
	if loss := nn.Logistic(grad, []float32{1e4, -1e4}, []float32{0, 0}, nil); loss != 1e4 || !slices.Equal(grad, []float32{1, 0}) {
		t.Errorf("logistic: %v and %v", loss, grad)
	}
	if loss := nn.Softmax(grad, []float32{1e4, -1e4}, []float32{1}, []float32{2}); loss != 4e4 || !slices.Equal(grad, []float32{2, -2}) {
		t.Errorf("softmax: %v and %v", loss, grad)
	}
	nan := []float32{float32(math.NaN()), 0}
	if !math.IsNaN(nn.Logistic(grad, nan, []float32{0, 0}, nil)) || !math.IsNaN(nn.Softmax(grad, nan, []float32{1}, nil)) {
		t.Error("a score that is not a number gave a loss that is one")
	}
}

// Without weights the loss is worked out from a product, which this many examples would overflow.
func TestTheLogLossIsTheSameWithoutWeightsAsWithOnes(t *testing.T) {
	const examples = 5000
	scores, labels, grad := make([]float32, examples), make([]float32, examples), make([]float32, examples)
	for i := range scores {
		scores[i], labels[i] = float32(i%5-2)/100, float32(i%2)
	}
	got, want := nn.Logistic(grad, scores, labels, nil), nn.Logistic(grad, scores, labels, slices.Repeat([]float32{1}, examples))
	if !(math.Abs(got-want) < 1e-9) {
		t.Errorf("got %v, want %v", got, want)
	}
}
