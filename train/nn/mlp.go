package nn

import (
	"fmt"
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
)

// MLP is a stack of affine layers with ReLU between them, and none after the last.
type MLP struct{ layers []affine }

type affine struct {
	weight, bias       *Parameter
	inputs, outputs    int
	in, out, inputGrad []float32
}

// NewMLP returns a network with the given widths, that of its input first. Its
// parameters are NAME.0.weight, of shape [inputs, outputs], NAME.0.bias, and so on.
// Weights start as Glorot and Bengio (2010) propose, and biases at 0.
func NewMLP(name string, widths ...int) *MLP {
	m := &MLP{}
	for i, outputs := range widths[1:] {
		inputs := widths[i]
		start := float32(math.Sqrt(6 / float64(inputs+outputs)))
		m.layers = append(m.layers, affine{
			weight: &Parameter{Name: fmt.Sprintf("%s.%d.weight", name, i), Shape: []int{inputs, outputs}, Start: start, Rate: 1},
			bias:   &Parameter{Name: fmt.Sprintf("%s.%d.bias", name, i), Shape: []int{outputs}, Rate: 1, Bias: true},
			inputs: inputs, outputs: outputs,
		})
	}
	return m
}

// Parameters returns each layer's weight and then its bias.
func (m *MLP) Parameters() []*Parameter {
	var all []*Parameter
	for _, l := range m.layers {
		all = append(all, l.weight, l.bias)
	}
	return all
}

// Forward returns the outputs for x, which must not change before Backward.
func (m *MLP) Forward(x []float32) []float32 {
	for i := range m.layers {
		l := &m.layers[i]
		n := len(x) / l.inputs
		l.in, l.out = x, compute.Resize(l.out, n*l.outputs)
		kernel.Affine(l.out, x, l.weight.Value, l.bias.Value, n, l.outputs, l.inputs, i < len(m.layers)-1)
		x = l.out
	}
	return x
}

// Backward takes the gradient of the outputs and sets those of the parameters.
func (m *MLP) Backward(grad []float32) { m.backward(grad) }

// BackwardToInput is Backward that also returns the gradient of the input.
func (m *MLP) BackwardToInput(grad []float32) []float32 {
	return m.layers[0].toInput(m.backward(grad))
}

// backward returns the gradient of the first layer's outputs.
func (m *MLP) backward(grad []float32) []float32 {
	for i := len(m.layers) - 1; ; i-- {
		l := &m.layers[i]
		n := len(grad) / l.outputs
		kernel.MatMulTA(l.weight.Grad, l.in, grad, l.inputs, l.outputs, n)
		kernel.ColumnSums(l.bias.Grad, grad, n, l.outputs)
		if i == 0 {
			return grad
		}
		grad = l.toInput(grad)
		kernel.ReLUGrad(grad, l.in)
	}
}

func (l *affine) toInput(grad []float32) []float32 {
	l.inputGrad = compute.Resize(l.inputGrad, len(l.in))
	kernel.MatMulTB(l.inputGrad, grad, l.weight.Value, len(grad)/l.outputs, l.inputs, l.outputs)
	return l.inputGrad
}
