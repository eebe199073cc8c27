package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// MinTemperature keeps the exponential of an inner product, and any sum of those, within a float32.
const MinTemperature = 0.02

func init() {
	Register(Definition{
		Name: "towers", Embeds: true, Layered: true, Retrieves: true,
		DefaultFor: func(enc *feature.Encoding) bool { return enc.Task == feature.Retrieval },
		Sizes:      func(*feature.Encoding) (int, []int) { return 64, nil },
		Arrange: func(s *Spec, _ *feature.Encoding) error {
			s.Temperature = cmp.Or(s.Temperature, 0.12)
			return nil
		},
		Build: newTowers,
	})
}

// towers is the network of retrieval. A pair's score is the inner product of the user's and the item's vectors, divided by the
// temperature, plus the item's bias.
type towers struct {
	parameters []*nn.Parameter
	user, item *tower
	// biases has a number for each key, of which only those of the item's fields are used.
	biases      *nn.Concat
	dim         int
	temperature float32
	softmax     sampledSoftmax

	// These are the last outputs, and their gradients.
	users, items, itemBiases     []float32
	userGrad, itemGrad, biasGrad []float32

	scores, perField, userVectors, itemVectors []float32
}

func newTowers(spec Spec, enc *feature.Encoding, shape nn.Shape) (nn.Network, error) {
	if !(spec.Temperature >= MinTemperature) {
		return nil, fmt.Errorf("the temperature is %v", spec.Temperature)
	}
	// The penalty also keeps the vectors short, which keeps them turning as Adagrad's steps shrink.
	embedding := nn.NewTable("embedding", spec.Dim, 0.02)
	embedding.Rate, embedding.L2 = 4, 0.12
	linear := nn.NewTable("linear", 1, 0)
	t := &towers{
		user: newTower("user", embedding, shape, sideOf(enc, false)),
		item: newTower("item", embedding, shape, sideOf(enc, true)),
		dim:  spec.Dim, temperature: spec.Temperature,
	}
	t.biases = nn.NewConcat(linear, t.item.fields, 0)
	t.parameters = append(t.parameters, embedding, linear)
	t.parameters = append(t.parameters, t.user.parameters...)
	t.parameters = append(t.parameters, t.item.parameters...)
	return t, nil
}

func (t *towers) Parameters() []*nn.Parameter { return t.parameters }

// forwardUsers sets users, with the temperature folded in.
func (t *towers) forwardUsers(b *nn.Batch) {
	t.users = compute.Resize(t.users, b.Len()*t.dim)
	kernel.Scale(t.users, t.user.forward(b), 1/t.temperature)
}

// forwardItems sets items and itemBiases.
func (t *towers) forwardItems(b *nn.Batch) {
	t.items = t.item.forward(b)
	t.itemBiases = compute.Resize(t.itemBiases, b.Len())
	clear(t.itemBiases)
	fields := t.biases.Width()
	for i, bias := range t.biases.Forward(b) {
		t.itemBiases[i/fields] += bias
	}
}

// backward takes userGrad, itemGrad and biasGrad, which are the gradients of users, items and itemBiases.
func (t *towers) backward(users, items *nn.Batch) {
	kernel.Scale(t.userGrad, t.userGrad, 1/t.temperature)
	t.user.backward(users, t.userGrad)
	t.item.backward(items, t.itemGrad)
	fields := t.biases.Width()
	t.perField = compute.Resize(t.perField, items.Len()*fields)
	for i := range t.perField {
		t.perField[i] = t.biasGrad[i/fields]
	}
	t.biases.Backward(items, t.perField)
}

// Forward scores each row's own pair.
func (t *towers) Forward(b *nn.Batch) []float32 {
	t.forwardUsers(b)
	t.forwardItems(b)
	t.scores = compute.Resize(t.scores, b.Len())
	for i := range t.scores {
		t.scores[i] = kernel.Dot(rowOf(t.users, i, t.dim), rowOf(t.items, i, t.dim)) + t.itemBiases[i]
	}
	return t.scores
}

func (t *towers) Backward(b *nn.Batch, grad []float32) {
	t.userGrad = compute.Resize(t.userGrad, len(t.users))
	t.itemGrad = compute.Resize(t.itemGrad, len(t.items))
	t.biasGrad = append(t.biasGrad[:0], grad...)
	for i, slope := range grad {
		kernel.Scale(rowOf(t.userGrad, i, t.dim), rowOf(t.items, i, t.dim), slope)
		kernel.Scale(rowOf(t.itemGrad, i, t.dim), rowOf(t.users, i, t.dim), slope)
	}
	t.backward(b, b)
}

func rowOf(matrix []float32, i, width int) []float32 { return matrix[i*width : (i+1)*width] }

func (t *towers) factorises() bool { return true }

func (t *towers) factors(m *Model, ofItems bool) []float32 {
	vectors := t.vectors(&m.batch, ofItems)
	return slices.Clone(vectors[:len(vectors)-t.vectorWidth()])
}

func (t *towers) vectorWidth() int { return t.dim + 1 }

// vectors ends an item's vector with its bias, and a user's with 1.
func (t *towers) vectors(b *nn.Batch, ofItems bool) []float32 {
	if ofItems {
		t.forwardItems(b)
		t.itemVectors = t.itemVectors[:0]
		for i, bias := range t.itemBiases {
			t.itemVectors = append(t.itemVectors, rowOf(t.items, i, t.dim)...)
			t.itemVectors = append(t.itemVectors, bias)
		}
		return t.itemVectors
	}
	t.forwardUsers(b)
	t.userVectors = t.userVectors[:0]
	for i := range b.Len() {
		t.userVectors = append(t.userVectors, rowOf(t.users, i, t.dim)...)
		t.userVectors = append(t.userVectors, 1)
	}
	return t.userVectors
}
