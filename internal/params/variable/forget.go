package variable

import "github.com/muster/muster/internal/pb"

// A sum below this becomes 0, before it sinks into the denormals that slow a processor down.
const leastSum = 0x1p-100

// forget readies weights that have had so many updates for one more. It returns how many their sums now stand for.
//
// The steps of Adagrad and FTRL shrink with the root of a sum of squares that only grows. Once a sum stands for the variable's Memory of
// updates, or for the far more that an earlier job made, it is cut to the share of half that many. The steps then stop shrinking.
// Each operation is rounded on its own, so every processor gets the same bits.
func (r *Rule) forget(weights, state []float32, steps uint32) uint32 {
	if r.Memory == 0 || steps < r.Memory {
		return steps
	}
	o, kept := r.Optimizer, r.Memory/2
	share := float32(kept) / float32(steps)
	sums := state[len(state)-slotWidth(o, len(weights)):]
	for i, sum := range sums {
		sums[i] = max(sum*share, o.Start)
		if sums[i] < leastSum {
			sums[i] = 0
		}
	}
	// FTRL derives its weights from z and the sums, and they must stay where they are.
	r.align(weights, state)
	return kept
}

// sumsSquares reports whether an optimizer's last slot is a sum of squares that never decays.
func sumsSquares(o *pb.Optimizer) bool {
	return isAdagrad(o) || o.GetKind() == pb.Optimizer_FTRL
}

func isAdagrad(o *pb.Optimizer) bool { return o.GetKind() == pb.Optimizer_ADAGRAD || isRowwise(o) }
