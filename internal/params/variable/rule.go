package variable

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/pb"
)

// Rule initialises and updates a variable's weights. It works on a record: n weights followed by n floats for each of
// the optimizer's slots. It never changes, so all of a variable's shares use the same one.
type Rule struct {
	*pb.Variable
	partitions int
	seed       uint64
	// corrections caches Adam's bias corrections by step, since a table needs one for every row that it updates.
	corrections []correction
	// converged is set if the last correction serves for all later steps.
	converged bool
}

type correction struct{ rate, epsilon float32 }

// NewRule returns the rule of a description that passed Check.
func NewRule(v *pb.Variable, job *pb.Job) *Rule {
	r := &Rule{Variable: v, partitions: int(job.Partitions), seed: compute.HashName(v.Name, job.Seed)}
	if v.Kind == pb.Variable_TABLE && v.Optimizer.Kind == pb.Optimizer_ADAM {
		limit := r.correction(math.MaxUint32)
		for step := uint32(0); step < 1<<15 && !r.converged; step++ {
			c := r.correction(step)
			r.corrections = append(r.corrections, c)
			r.converged = c == limit && math.Pow(float64(v.Optimizer.Beta1), float64(step)) < 0x1p-24
		}
	}
	return r
}

// recordLength returns how many floats n weights take with their optimizer state.
func recordLength(o *pb.Optimizer, n int) int {
	switch o.GetKind() {
	case pb.Optimizer_MOMENTUM, pb.Optimizer_ADAGRAD:
		return 2 * n
	case pb.Optimizer_ADAM, pb.Optimizer_FTRL:
		return 3 * n
	}
	return n
}

// start fills weights with their starting values. These depend only on the
// seed, the variable's name, the key and the position.
func (r *Rule) start(weights []float32, key uint64, position int) {
	scale := r.Init.GetScale()
	state := compute.HashKey(key^r.seed) + uint64(position)*compute.HashStep
	switch r.Init.GetKind() {
	case pb.Init_UNIFORM:
		for i := range weights {
			state += compute.HashStep
			weights[i] = float32(int32(compute.HashKey(state))) * (scale / (1 << 31))
		}
	case pb.Init_NORMAL:
		// A sum of four uniform draws needs no logarithm, so every processor gets the same bits.
		const mean, deviation = 2 * 65535, 37837.227
		for i := range weights {
			state += compute.HashStep
			x := compute.HashKey(state)
			sum := int32(x&0xffff + x>>16&0xffff + x>>32&0xffff + x>>48)
			weights[i] = float32(sum-mean) * (scale / deviation)
		}
	default:
		for i := range weights {
			weights[i] = scale
		}
	}
}

// reset gives a record the optimizer state of weights that were just set.
func (r *Rule) reset(record []float32, n int) {
	state := record[n:]
	clear(state)
	switch o := r.Optimizer; o.Kind {
	case pb.Optimizer_ADAGRAD:
		for i := range state {
			state[i] = o.Start
		}
	case pb.Optimizer_FTRL:
		r.align(record, n)
	}
}

// align sets FTRL's z to match a record's weights, because the next update derives the weights from z. That is needed
// for weights that were set, and for those in a checkpoint of v0.1, which scaled the rate itself. A z that already
// matches is left unchanged.
func (r *Rule) align(record []float32, n int) {
	// The tolerances are far above what rounding leaves between a weight and its z.
	const relative, absolute = 1e-5, 1e-20
	o := r.Optimizer
	if o.Kind != pb.Optimizer_FTRL {
		return
	}
	z, squares := record[n:2*n], record[2*n:]
	for i, w := range record[:n] {
		if w == 0 {
			z[i] = min(max(z[i], -o.L1), o.L1)
			continue
		}
		root := float32(math.Sqrt(float64(squares[i])))
		fitting := -float32(w*((o.Beta1+root)/o.Rate+o.L2)) - float32(math.Copysign(float64(o.L1), float64(w)))
		if math.Abs(float64(z[i]-fitting)) > relative*math.Abs(float64(fitting))+absolute {
			z[i] = fitting
		}
	}
}

// update applies a gradient as the record's step-th, counting from 1. Scale multiplies the distance that the weights move.
func (r *Rule) update(record, gradient []float32, step uint32, scale float32) {
	o, n := r.Optimizer, len(gradient)
	weights, rate := record[:n], o.Rate*scale
	switch o.Kind {
	case pb.Optimizer_SGD:
		kernel.SGD(weights, gradient, rate)
	case pb.Optimizer_MOMENTUM:
		kernel.Momentum(weights, record[n:], gradient, rate, o.Beta1)
	case pb.Optimizer_ADAGRAD:
		kernel.Adagrad(weights, record[n:], gradient, rate, o.Epsilon)
	case pb.Optimizer_ADAM:
		c := r.correction(step)
		kernel.Adam(weights, record[n:2*n], record[2*n:], gradient, rate*c.rate, o.Beta1, o.Beta2, c.epsilon)
	case pb.Optimizer_FTRL:
		kernel.FTRL(weights, record[n:2*n], record[2*n:], gradient, o.Rate, o.Beta1, o.L1, o.L2, scale)
	}
}

// correction folds Adam's bias correction into its rate and epsilon.
func (r *Rule) correction(step uint32) correction {
	if last := len(r.corrections) - 1; int(step) <= last || r.converged {
		return r.corrections[min(int(step), last)]
	}
	o := r.Optimizer
	root := math.Sqrt(1 - math.Pow(float64(o.Beta2), float64(step)))
	return correction{float32(root / (1 - math.Pow(float64(o.Beta1), float64(step)))), float32(root * float64(o.Epsilon))}
}

// nextStep counts a step without wrapping round.
func nextStep(step uint32) uint32 { return max(step, step+1) }

// IsTable reports whether r, which may be nil, is a table's rule.
func (r *Rule) IsTable() bool { return r != nil && r.Kind == pb.Variable_TABLE }

// alignRows aligns each row of a table that was just imported.
func (t *Table) alignRows() {
	if t.rule.Optimizer.Kind != pb.Optimizer_FTRL {
		return
	}
	for row := range uint32(t.rows.Len()) {
		_, record := t.rows.Row(row)
		t.rule.align(record, t.width)
	}
}
