package train

import (
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

// Shape is what a network is built for:
//
//	Fields  []string // the groups of keys, by number: their columns' names, in lower case and without spaces or underscores
//	Dense   int      // the numeric features of an example
//	Outputs int      // the scores of an example: the classes of a multiclass task, and otherwise 1
//	Dim     int      // model.dim, or its default
//	Hidden  []int    // model.hidden, or its default
type Shape = model.Shape

// RegisterModel adds a value of model.type. Call it from an init function, so that every
// role has it, as must any program that loads the model. It panics if the name is taken.
//
// Build is called for each goroutine that runs the network, and must give a
// new one with the same parameters each time.
func RegisterModel(name string, build func(Shape) (nn.Network, error)) { model.Register(name, build) }
