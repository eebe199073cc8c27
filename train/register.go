package train

import (
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

// RegisterModel adds a value of model.type. Call it from an init function, so that every
// role has it, as must any program that loads the model. It panics if the name is taken.
//
// Build is called for each goroutine that runs the network, and must give a
// new one with the same parameters each time.
func RegisterModel(name string, build func(nn.Shape) (nn.Network, error)) {
	model.Register(model.Definition{
		Name: name, Custom: true, Embeds: true, Layered: true,
		Build: func(_ model.Spec, _ *feature.Encoding, shape nn.Shape) (nn.Network, error) { return build(shape) },
	})
}
