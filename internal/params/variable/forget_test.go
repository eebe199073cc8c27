package variable

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
)

var summingOptimizers = []*pb.Optimizer{
	{Kind: pb.Optimizer_ADAGRAD, Rate: 0.3, Start: 0.1, Epsilon: 1e-7},
	{Kind: pb.Optimizer_FTRL, Rate: 0.3, Beta1: 1, L1: 0.01},
}

// stepsToShift trains a weight on noisy draws around 1, and counts the steps that it takes to pass 0 once they lie around -1.
func stepsToShift(h held, keys []uint64, before int) (steps int) {
	random := rand.New(rand.NewPCG(1, 2))
	step := func(target float32) { h.push(keys, h.pull(keys...)[0]-target+2*float32(random.NormFloat64())) }
	for range before {
		step(1)
	}
	for ; h.pull(keys...)[0] > 0; steps++ {
		step(-1)
	}
	return steps
}

func TestAShiftIsLearnedAsFastAfterManyStepsAsEarlyOn(t *testing.T) {
	const memory, many = 2048, 300_000
	for _, o := range summingOptimizers {
		for _, v := range []*pb.Variable{denseOf(1), tableOf(1)} {
			var keys []uint64
			if v.Kind == pb.Variable_TABLE {
				keys = []uint64{7}
			}
			v.Optimizer = o
			early, frozen := stepsToShift(hold(t, v), keys, memory), stepsToShift(hold(t, v), keys, many)
			v.Memory = memory
			late := stepsToShift(hold(t, v), keys, many)

			// An earlier job has left the sums of more steps than can be counted.
			warm := hold(t, v)
			warm.write(frame.Set, 1, keys, 1)
			state := make([]float32, Slots(o)+1)
			state[len(state)-2], state[len(state)-1] = 4*math.MaxUint32, math.MaxUint32
			warm.write(frame.SetState, 1, keys, state...)
			warm.push(keys, 0)
			if math.Abs(float64(warm.pull(keys...)[0]-1)) > 1e-4 {
				t.Errorf("%v: forgetting has moved a weight of 1 to %v", o.Kind, warm.pull(keys...))
			}
			carried := stepsToShift(warm, keys, 0)
			if max(late, carried) > early*3/2 || frozen < 8*early {
				t.Errorf("%v, %v: a shift takes %d steps early on, %d late, %d after a warm start, and %d late without forgetting",
					o.Kind, v.Kind, early, late, carried, frozen)
			}
		}
	}
}

func TestIdleSumsSinkNoLowerThanTheyBegan(t *testing.T) {
	for start, want := range map[float32]float32{0.1: 0.1, 0: 0} {
		v := denseOf(1)
		v.Optimizer, v.Memory = &pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 1, Start: start, Epsilon: 1e-10}, 2
		h := hold(t, v)
		h.push(nil, 1)
		for range 110 {
			h.push(nil, 0)
		}
		if sum := h.Share.(*dense).record[1]; sum != want {
			t.Errorf("from %v the sum has sunk to %v", start, sum)
		}
	}
}

func TestOnlySumsOfSquaresCanBeForgotten(t *testing.T) {
	v := denseOf(1)
	v.Memory = 100
	if Check(v, 1) == nil {
		t.Error("SGD was given a memory")
	}
}
