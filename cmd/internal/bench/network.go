package bench

import (
	"context"
	"math/rand/v2"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/nn"
)

// network is an MLP whose weights lie end to end, so that one variable holds them.
type network struct {
	*nn.MLP
	weights, grad []float32
}

func newNetwork(widths ...int) network {
	n, size := network{MLP: nn.NewMLP("network", widths...)}, 0
	for _, p := range n.Parameters() {
		size += p.Size()
	}
	n.weights, n.grad = make([]float32, size), make([]float32, size)
	at := 0
	for _, p := range n.Parameters() {
		p.Value, p.Grad = n.weights[at:at+p.Size()], n.grad[at:at+p.Size()]
		at += p.Size()
	}
	return n
}

// randomize draws Glorot's starting weights.
func (n network) randomize(random *rand.Rand) {
	for _, p := range n.Parameters() {
		for i := range p.Value {
			p.Value[i] = p.Start * (2*random.Float32() - 1)
		}
	}
}

type setArgs struct {
	Variable ps.Dense
	Weights  []float32
}

// registerSet registers a closure that sets a variable's weights, since only a closure can write.
func registerSet() *closure.Func[setArgs, none] {
	return closure.Register("bench.set", func(ctx context.Context, a setArgs) (none, error) {
		return none{}, a.Variable.Set(ctx, a.Weights)
	})
}
