package train_test

import (
	"log"

	"github.com/muster/muster/train"
	"github.com/muster/muster/train/nn"
)

// votes is a network in which each key of an example adds its own weight to the score.
type votes struct {
	*nn.Sum
	weights *nn.Parameter
}

func (v votes) Parameters() []*nn.Parameter { return []*nn.Parameter{v.weights} }

func init() {
	train.RegisterModel("votes", func(shape nn.Shape) (nn.Network, error) {
		weights := nn.NewTable("weights", shape.Outputs, 0)
		return votes{nn.NewSum(weights), weights}, nil
	})
}

// The package's own example has trainAndPredict, which sets Model.Type to its argument.
func ExampleRegisterModel() {
	if err := trainAndPredict("votes"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 3000 examples were applied
	// news: yes
	// shop: no
}
