package nn

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// CheckGradients compares a network's Backward with finite differences of its Forward, and names the first weight where they differ.
// Call it from a test, with a small shape. It makes up a batch and weights, and overwrites the network's.
// It cannot check a loss that Backward adds of its own.
func CheckGradients(network Network, shape Shape) error {
	const keys = 9
	random := rand.New(rand.NewPCG(1, 2))
	batch := randomBatch(random, shape, keys)
	for _, p := range network.Parameters() {
		p.Reserve(keys)
		fill(random, p.Value)
		p.ResetGrad()
	}
	scores := network.Forward(batch)
	if want := batch.Len() * shape.Outputs; len(scores) != want {
		return fmt.Errorf("the network gave %d scores for %d examples, not %d", len(scores), batch.Len(), want)
	}
	// The loss is a sum of the scores with random slopes, which are then its gradient.
	slopes := make([]float32, len(scores))
	fill(random, slopes)
	network.Backward(batch, slices.Clone(slopes))
	return CheckLoss(network.Parameters(), func() (loss float64) {
		for i, score := range network.Forward(batch) {
			loss += float64(slopes[i]) * float64(score)
		}
		return loss
	})
}

// CheckLoss compares each parameter's Grad with finite differences of a loss that reads their Values.
// Of a large parameter it tries 256 weights, evenly spread.
func CheckLoss(parameters []*Parameter, loss func() float64) error {
	const tried = 256
	// The loss may well set the gradients again.
	claimed := make([][]float32, len(parameters))
	for i, p := range parameters {
		claimed[i] = slices.Clone(p.Grad)
	}
	for i, p := range parameters {
		count := min(len(p.Value), tried)
		for n := range count {
			at := n * len(p.Value) / count
			if slope, agrees := compareSlope(&p.Value[at], float64(claimed[i][at]), loss); !agrees {
				return fmt.Errorf("%s[%d]: the gradient is %.4g, and finite differences give %.4g", p.Name, at, claimed[i][at], slope)
			}
		}
	}
	return nil
}

// compareSlope returns the central difference at a weight. Near the kink of a ReLU only one side has the slope, so either side may agree,
// and a smaller step is tried too.
func compareSlope(weight *float32, claimed float64, loss func() float64) (central float64, agrees bool) {
	value, here := *weight, loss()
	defer func() { *weight = value }()
	for _, step := range []float64{1.0 / 256, 1.0 / 1024, 1.0 / 4096} {
		*weight = value + float32(step)
		above := loss()
		*weight = value - float32(step)
		below := loss()
		central = (above - below) / (2 * step)
		for _, slope := range []float64{central, (above - here) / step, (here - below) / step} {
			if math.Abs(slope-claimed) < 0.003+0.005*math.Abs(claimed) {
				return central, true
			}
		}
	}
	return central, false
}

// randomBatch returns examples in which a field has no key, one or several, and keys repeat.
func randomBatch(random *rand.Rand, shape Shape, keys int32) *Batch {
	const examples = 7
	b := &Batch{Offsets: []uint32{0}, Dense: make([]float32, examples*shape.Dense), Labels: make([]float32, examples)}
	fill(random, b.Dense)
	for range examples {
		for field := range shape.Fields {
			for range random.IntN(4) {
				b.Index = append(b.Index, random.Int32N(keys))
				b.Values = append(b.Values, random.Float32())
				b.Fields = append(b.Fields, uint16(field))
			}
		}
		b.Offsets = append(b.Offsets, uint32(len(b.Index)))
	}
	return b
}

func fill(random *rand.Rand, values []float32) {
	for i := range values {
		values[i] = random.Float32() - 0.5
	}
}
