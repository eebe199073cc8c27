package nn_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/train/nn"
)

func TestAListIsPooledByPlacesFromBothEnds(t *testing.T) {
	table := nn.NewTable("t", 1, 0)
	table.Value = []float32{1, 10, 100, 1000}
	pool := nn.NewPool("p", table, nn.Shape{Fields: []string{"history", "item"}, Lists: []int{0}}, []int{0, 1}, 0)
	places := pool.Parameters()[0]
	places.Value = make([]float32, places.Size())
	// The first item counts twice, and the last four times.
	places.Value[0], places.Value[16] = 1, 3
	b := &nn.Batch{
		Offsets: []uint32{0, 4, 6}, Index: []int32{0, 1, 2, 3, 0, 3},
		Values: []float32{1, 1, 1, 1, 1, 1}, Fields: []uint16{0, 0, 0, 1, 0, 1},
	}
	if got, want := pool.Forward(b), []float32{412, 1000, 5, 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFieldsArePairedWithAndWithoutWeights(t *testing.T) {
	// There are three vectors of 2, and a number that takes no part.
	x := []float32{1, 2, 3, 4, 5, 6, 99}
	weighted := nn.NewWeightedPairs("p", []string{"a", "b", "c"}, 2, 7, 1)
	weighted.Weights().Value = []float32{0, 1, -1}
	for name, c := range map[string][2][]float32{
		"summed":   {nn.NewFieldPairs(3, 2, 7, 1).Forward(x), {11 + 17 + 39}},
		"apart":    {nn.NewFieldPairs(3, 2, 7, 2).Forward(x), {3 + 5 + 15, 8 + 12 + 24}},
		"weighted": {weighted.Forward(x), {11 + 2*17 + 0*39}},
	} {
		if !slices.Equal(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}

// pooled is a user's network. Its gradient is wrong unless scale is 1.
type pooled struct {
	table  *nn.Parameter
	pool   *nn.Pool
	layers *nn.MLP
	scale  float32
}

func (n pooled) Parameters() []*nn.Parameter {
	return slices.Concat([]*nn.Parameter{n.table}, n.pool.Parameters(), n.layers.Parameters())
}

func (n pooled) Forward(b *nn.Batch) []float32 { return n.layers.Forward(n.pool.Forward(b)) }

func (n pooled) Backward(b *nn.Batch, grad []float32) {
	toInput := n.layers.BackwardToInput(grad)
	for i := range toInput {
		toInput[i] *= n.scale
	}
	n.pool.Backward(b, toInput)
}

// paired is a network of weighted pairs alone.
type paired struct {
	table  *nn.Parameter
	concat *nn.Concat
	pairs  *nn.WeightedPairs
}

func (n paired) Parameters() []*nn.Parameter { return []*nn.Parameter{n.table, n.pairs.Weights()} }

func (n paired) Forward(b *nn.Batch) []float32 { return n.pairs.Forward(n.concat.Forward(b)) }

func (n paired) Backward(b *nn.Batch, grad []float32) {
	toInput := make([]float32, b.Len()*n.concat.Width())
	n.pairs.Backward(grad, toInput)
	n.concat.Backward(b, toInput)
}

// The weights' gradient is worked out a few fields at a time.
func TestWeightedPairsHaveTheRightGradientsForAnyNumberOfFields(t *testing.T) {
	const dim = 3
	for fields := []int{0, 1}; len(fields) < 16; fields = append(fields, len(fields)) {
		for _, outputs := range []int{1, dim} {
			shape := nn.Shape{Fields: make([]string, len(fields)), Dense: 1, Outputs: outputs}
			table := nn.NewTable("embedding", dim, 0.1)
			concat := nn.NewConcat(table, fields, 1)
			network := paired{table, concat, nn.NewWeightedPairs("pairs", shape.Fields, dim, concat.Width(), outputs)}
			if err := nn.CheckGradients(network, shape); err != nil {
				t.Errorf("%d fields and %d outputs: %v", len(fields), outputs, err)
			}
		}
	}
}

func TestLayersTakeAnEmptyBatch(t *testing.T) {
	table, b := nn.NewTable("t", 2, 0), &nn.Batch{}
	concat := nn.NewConcat(table, []int{0, 1}, 1)
	network := paired{table, concat, nn.NewWeightedPairs("pairs", []string{"a", "b"}, 2, concat.Width(), 1)}
	weights := network.pairs.Weights()
	weights.Value, weights.Grad = []float32{0}, []float32{7}
	scores := slices.Concat(network.Forward(b), nn.NewSum(table).Forward(b), nn.NewPairs(table, []int{0}, 1).Forward(b))
	network.Backward(b, nil)
	if len(scores) > 0 || weights.Grad[0] != 0 {
		t.Errorf("the scores are %v, and the gradient %v", scores, weights.Grad)
	}
}

func TestTheGradientCheckPassesARightNetworkAndNamesAWrongWeight(t *testing.T) {
	shape := nn.Shape{Fields: []string{"history", "item"}, Lists: []int{0}, Dense: 1, Numbers: []string{"price"}, Outputs: 2}
	table := nn.NewTable("embedding", 3, 0.1)
	pool := nn.NewPool("pool", table, shape, []int{0, 1}, 1)
	network := pooled{table, pool, nn.NewMLP("deep", pool.Width(), 8, 2), 1}
	if err := nn.CheckGradients(network, shape); err != nil {
		t.Error(err)
	}
	network.scale = 1.1
	if err := nn.CheckGradients(network, shape); err == nil || !strings.HasPrefix(err.Error(), "embedding[") {
		t.Errorf("a gradient that is a tenth too large gave %v", err)
	}
}
