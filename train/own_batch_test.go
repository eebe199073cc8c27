package train_test

import (
	"testing"

	"github.com/muster/muster/train"
	"github.com/muster/muster/train/nn"
)

// dropper changes its batch in place, as dropout on the inputs would.
type dropper struct {
	*nn.Sum
	weights *nn.Parameter
}

func init() {
	train.RegisterModel("dropper", func(shape nn.Shape) (nn.Network, error) {
		weights := nn.NewTable("weights", shape.Outputs, 0)
		return dropper{nn.NewSum(weights), weights}, nil
	})
}

func (d dropper) Parameters() []*nn.Parameter { return []*nn.Parameter{d.weights} }

func (d dropper) Forward(b *nn.Batch) []float32 {
	if b.Values[0] == 0 {
		panic("the batch shows what was dropped from another")
	}
	b.Values[0] = 0
	return d.Sum.Forward(b)
}

func TestANetworkMayChangeItsBatch(t *testing.T) {
	t.Parallel()
	// The batches of a single epoch come another way than those of several.
	for _, epochs := range []int{1, 2} {
		r := newTrial(t, table(t, "binary", 1000, 1))
		r.Config.Model.Type, r.Config.Train.Epochs, r.Config.Train.BatchSize = "dropper", epochs, new(16)
		r.run(t)
	}
}
