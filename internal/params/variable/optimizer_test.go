package variable

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
)

// textbook is one weight, updated in float64 just as the papers write it.
type textbook struct {
	w, a, b float64
	t       int
}

func (x *textbook) step(o *pb.Optimizer, g, scale float64) {
	rate, beta1, beta2, epsilon := float64(o.Rate)*scale, float64(o.Beta1), float64(o.Beta2), float64(o.Epsilon)
	x.t++
	switch o.Kind {
	case pb.Optimizer_SGD:
		x.w -= rate * g
	case pb.Optimizer_MOMENTUM: // Polyak's heavy ball.
		x.a = beta1*x.a + g
		x.w -= rate * x.a
	case pb.Optimizer_ADAGRAD: // Duchi, Hazan and Singer, 2011.
		x.a += g * g
		x.w -= rate * g / (math.Sqrt(float64(o.Start)+x.a) + epsilon)
	case pb.Optimizer_ADAM: // Kingma and Ba, 2015, Algorithm 1.
		x.a, x.b = beta1*x.a+(1-beta1)*g, beta2*x.b+(1-beta2)*g*g
		mean, variance := x.a/(1-math.Pow(beta1, float64(x.t))), x.b/(1-math.Pow(beta2, float64(x.t)))
		x.w -= rate * mean / (math.Sqrt(variance) + epsilon)
	case pb.Optimizer_FTRL: // McMahan et al., 2013, Algorithm 1, with each loss weighted by its scale.
		rate = float64(o.Rate)
		sigma := (math.Sqrt(x.b+g*g) - math.Sqrt(x.b)) / rate
		x.a, x.b = x.a+scale*g-sigma*x.w, x.b+g*g
		x.w = 0
		if math.Abs(x.a) > float64(o.L1) {
			x.w = -(x.a - math.Copysign(float64(o.L1), x.a)) / ((beta1+math.Sqrt(x.b))/rate + float64(o.L2))
		}
	}
}

// Each optimizer comes with its weight after gradients 3 and -4 from zero, worked out on paper.
var optimizers = []struct {
	*pb.Optimizer
	want [2]float64
}{
	{&pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 0.1}, [2]float64{-0.3, 0.1}},
	// The velocity is 3, then 2.7-4.
	{&pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 0.1, Beta1: 0.9}, [2]float64{-0.3, -0.17}},
	// The sum is 16, then 32.
	{&pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 0.1, Start: 7, Epsilon: 1}, [2]float64{-0.06, -0.06 + 0.4/(4*math.Sqrt2+1)}},
	// The corrected moments are 3 and 9, then -5/3 and 13.
	{
		&pb.Optimizer{Kind: pb.Optimizer_ADAM, Rate: 0.1, Beta1: 0.5, Beta2: 0.75, Epsilon: 1},
		[2]float64{-0.075, -0.075 + 0.5/3/(math.Sqrt(13)+1)},
	},
	// z and n are 3 and 9, then 3-4+20/16.4 and 25, which is within l1.
	{&pb.Optimizer{Kind: pb.Optimizer_FTRL, Rate: 0.1, Beta1: 1, L1: 0.5, L2: 1}, [2]float64{-2.5 / 41, 0}},
}

// eachShape runs a test for each optimizer, on a dense variable and on a table's row.
func eachShape(t *testing.T, size uint64, test func(t *testing.T, h held, keys []uint64, want [2]float64)) {
	for _, o := range optimizers {
		for v, keys := range map[*pb.Variable][]uint64{denseOf(size): nil, tableOf(size): {7}} {
			t.Run(o.Kind.String()+"/"+v.Kind.String(), func(t *testing.T) {
				v.Optimizer = o.Optimizer
				test(t, hold(t, v), keys, o.want)
			})
		}
	}
}

func near(got float32, want float64) bool {
	return math.Abs(float64(got)-want) <= 2e-5*max(math.Abs(want), 0.1)
}

func TestOptimizersGiveTheValuesWorkedOut(t *testing.T) {
	eachShape(t, 1, func(t *testing.T, h held, keys []uint64, want [2]float64) {
		for i, g := range []float32{3, -4} {
			h.push(keys, g)
			if !near(h.pull(keys...)[0], want[i]) {
				t.Errorf("step %d: %v, want %v", i+1, h.pull(keys...), want[i])
			}
		}
	})
}

func TestOptimizersFollowTheirFormulasAcrossCheckpoints(t *testing.T) {
	const size = 37
	eachShape(t, size, func(t *testing.T, h held, keys []uint64, _ [2]float64) {
		random, model, gradient := rand.New(rand.NewPCG(1, 2)), make([]textbook, size), make([]float32, size)
		for step := range 30 {
			scale := 1 / float32(1+step/10)
			for i := range model {
				gradient[i] = float32(random.NormFloat64())
				model[i].step(h.v.Optimizer, float64(gradient[i]), float64(scale))
			}
			h.write(frame.Push, scale, keys, gradient...)
			if step%7 == 3 {
				h = h.reloaded()
			}
			for i, got := range h.pull(keys...) {
				if !near(got, model[i].w) {
					t.Fatalf("step %d, weight %d: %v, want %v", step+1, i, got, model[i].w)
				}
			}
		}
	})
}

func TestSetStartsTheOptimizerAfresh(t *testing.T) {
	eachShape(t, 2, func(t *testing.T, h held, keys []uint64, _ [2]float64) {
		fresh := hold(t, h.v)
		h.push(keys, 5, 5)
		for _, each := range []held{h, fresh} {
			each.write(frame.Set, 1, keys, 0.25, -2)
			// FTRL recomputes its weights at every step, and must arrive at these.
			each.push(keys, 0, 0)
			if !near(each.pull(keys...)[0], 0.25) || !near(each.pull(keys...)[1], -2) {
				t.Errorf("no gradient moved the weights to %v", each.pull(keys...))
			}
			each.push(keys, 1, -1)
		}
		if !slices.Equal(h.pull(keys...), fresh.pull(keys...)) {
			t.Errorf("%v, and with no history %v", h.pull(keys...), fresh.pull(keys...))
		}
	})
}

func TestARateOfZeroMovesNothing(t *testing.T) {
	eachShape(t, 1, func(t *testing.T, h held, keys []uint64, _ [2]float64) {
		h.write(frame.Push, 0, keys, 3)
		if h.pull(keys...)[0] != 0 {
			t.Errorf("got %v", h.pull(keys...))
		}
		h.push(keys, 3)
		if !(h.pull(keys...)[0] < 0) {
			t.Errorf("the next step gave %v", h.pull(keys...))
		}
	})
}

// withHistory returns a variable that started away from zero and has taken some steps, at several multiples of its rate.
func withHistory(h held, keys []uint64) held {
	h = hold(h.t, h.v)
	h.write(frame.Set, 1, keys, 1.5, -2)
	for _, scale := range []float32{1, 0.6, 2, 0.1, 1} {
		h.write(frame.Push, scale, keys, -3, 1)
	}
	return h
}

func TestAMultipleOfTheRateScalesTheStepAndNotTheWeights(t *testing.T) {
	eachShape(t, 2, func(t *testing.T, h held, keys []uint64, _ [2]float64) {
		whole := withHistory(h, keys)
		before := whole.pull(keys...)
		whole.push(keys, -2, 4)
		after := whole.pull(keys...)
		for _, scale := range []float32{math.SmallestNonzeroFloat32, 1e-9, 0.01, 0.6, 3} {
			scaled := withHistory(h, keys)
			scaled.write(frame.Push, scale, keys, -2, 4)
			for i, got := range scaled.pull(keys...) {
				if want := before[i] + scale*(after[i]-before[i]); before[i] == after[i] || !near(got, float64(want)) {
					t.Errorf("a whole step goes from %v to %v, and %v of it to %v", before[i], after[i], scale, got)
				}
			}
		}
	})
}

func TestFTRLGivesExactZerosAtAnyMultiple(t *testing.T) {
	for _, scale := range []float32{0.01, 0.6, 1, 3} {
		v := denseOf(2)
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_FTRL, Rate: 0.1, Beta1: 1, L1: 5}
		h := hold(t, v)
		h.write(frame.Set, 1, nil, 0, 1e-4)
		// The first weight sees only noise, and the second is pushed back to zero.
		h.write(frame.Push, scale, nil, 1, 1)
		h.write(frame.Push, scale, nil, -1, 0)
		if got := h.pull(); got[0] != 0 || got[1] != 0 {
			t.Errorf("at %v the weights are %v", scale, got)
		}
	}
}

func TestAnFTRLCheckpointOfTheFirstReleaseKeepsItsWeights(t *testing.T) {
	for v, keys := range map[*pb.Variable][]uint64{denseOf(2): nil, tableOf(2): {7}} {
		// That release applied a multiple of 0.1 as a tenth of the rate.
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_FTRL, Rate: 0.01, Beta1: 1, L1: 0.5}
		old := hold(t, v)
		old.push(keys, 3, -4)
		want := old.pull(keys...)
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_FTRL, Rate: 0.1, Beta1: 1, L1: 0.5}
		resumed := old.reloaded()
		resumed.push(keys, 0, 0)
		if got := resumed.pull(keys...); !near(got[0], float64(want[0])) || !near(got[1], float64(want[1])) {
			t.Errorf("the weights were %v, and no gradient moved them to %v", want, got)
		}
	}
}

func TestACheckpointChangesNoBitOfWhatFollows(t *testing.T) {
	const size = 37
	eachShape(t, size, func(t *testing.T, h held, keys []uint64, _ [2]float64) {
		random, restarted, gradient := rand.New(rand.NewPCG(1, 2)), hold(t, h.v), make([]float32, size)
		for range 300 {
			for i := range gradient {
				gradient[i] = float32(random.NormFloat64() * math.Pow(10, float64(random.IntN(7)-3)))
			}
			scale := random.Float32()
			h.write(frame.Push, scale, keys, gradient...)
			restarted.write(frame.Push, scale, keys, gradient...)
			restarted = restarted.reloaded()
		}
		if !slices.Equal(h.pull(keys...), restarted.pull(keys...)) {
			t.Errorf("%v, and with restarts %v", h.pull(keys...), restarted.pull(keys...))
		}
	})
}

func TestAdamCountsEachRowsOwnSteps(t *testing.T) {
	v := tableOf(1)
	v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_ADAM, Rate: 0.1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}
	h := hold(t, v)
	for range 20 {
		h.push([]uint64{1}, 1)
	}
	h.push([]uint64{2}, 3)
	if !near(h.pull(2)[0], -0.1) {
		t.Errorf("a row's first step was %v", h.pull(2))
	}
	remembered, computed := NewRule(v, onePartition), &Rule{Variable: v}
	for step := uint32(1); step < 1<<30; step += step/3 + 1 {
		if got, want := remembered.correction(step), computed.correction(step); got != want {
			t.Errorf("step %d: correction %v, want %v", step, got, want)
		}
	}
}
