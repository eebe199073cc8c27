package nn_test

import (
	"fmt"

	"github.com/muster/muster/train/nn"
)

func ExampleMLP() {
	layer := nn.NewMLP("line", 2, 1)
	weight, bias := layer.Parameters()[0], layer.Parameters()[1]
	// The trainer does this before each step, with what it has pulled.
	weight.Value, bias.Value = []float32{1, 2}, []float32{0.5}
	weight.ResetGrad()
	bias.ResetGrad()

	scores, targets := layer.Forward([]float32{1, 0, 0, 1}), []float32{1.5, 0.5}
	grad := make([]float32, len(scores))
	fmt.Println("scores", scores, "loss", nn.Squared(grad, scores, targets, nil))
	layer.Backward(grad)
	fmt.Println(weight.Name, weight.Grad)
	fmt.Println(bias.Name, bias.Grad)
	// Output:
	// scores [1.5 2.5] loss 2
	// line.0.weight [0 2]
	// line.0.bias [2]
}

func ExampleSum() {
	table := nn.NewTable("embedding", 2, 0.1)
	// The batch has two distinct keys. Its first example has both, and its second only the second.
	table.Value = []float32{1, 2, 10, 20}
	table.ResetGrad()
	batch := &nn.Batch{Offsets: []uint32{0, 2, 3}, Index: []int32{0, 1, 1}, Values: []float32{1, 1, 1}, Fields: []uint16{0, 1, 1}}

	sum := nn.NewSum(table)
	fmt.Println("sums", sum.Forward(batch))
	sum.Backward(batch, []float32{1, 0, 1, 3})
	fmt.Println("gradient", table.Grad)
	// Output:
	// sums [11 22 10 20]
	// gradient [1 0 2 3]
}

func ExampleLogistic() {
	scores, labels, grad := []float32{0, 0}, []float32{1, 0}, make([]float32, 2)
	loss := nn.Logistic(grad, scores, labels, nil)
	fmt.Printf("loss %.3f, gradient %.1f\n", loss, grad)
	// Output: loss 1.386, gradient [-0.5 0.5]
}
