package variable

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/pb"
)

// Rule initialises and updates a variable's weights. It works on n weights and their state, which has n floats for each of
// the optimizer's slots, or one for row-wise Adagrad. It never changes, so all of a variable's shares use the same one.
type Rule struct {
	*pb.Variable
	partitions int
	seed       uint64
	// corrections caches Adam's bias corrections by step, since a table needs one for every row that it updates.
	corrections []correction
	// converged is set if the last correction serves for all later steps.
	converged bool
	// members has each table in a row: the parts of a joint table, or else the table itself. Together they fill a record.
	members []member
	// record counts the floats of a row after its head. A part has its joint table's.
	record int
	// isPart says that the rows belong to a joint table.
	isPart bool
}

type correction struct{ rate, epsilon float32 }

// NewRule returns the rule of a description that passed Check.
func NewRule(v *pb.Variable, job *pb.Job) *Rule {
	r := &Rule{Variable: v, partitions: int(job.Partitions), seed: compute.HashName(v.Name, job.Seed)}
	if v.Kind == pb.Variable_TABLE && v.Optimizer.GetKind() == pb.Optimizer_ADAM {
		limit := r.correction(math.MaxUint32)
		for step := uint32(0); step < 1<<15 && !r.converged; step++ {
			c := r.correction(step)
			r.corrections = append(r.corrections, c)
			r.converged = c == limit && math.Pow(float64(v.Optimizer.Beta1), float64(step)) < 0x1p-24
		}
	}
	if v.Kind == pb.Variable_TABLE {
		r.addMembers(job)
	}
	return r
}

func (r *Rule) addMembers(job *pb.Job) {
	layout, length := layoutOf(r.Variable)
	r.record = length
	if len(r.Parts) == 0 {
		r.members = []member{{r, layout[0]}}
	}
	for i, part := range Parts(r.Variable) {
		rule := NewRule(part, job)
		rule.isPart, rule.record = true, length
		r.members = append(r.members, member{rule, layout[i]})
	}
}

// WithParts returns the rule itself, and then those of its parts if it is a joint table's.
func (r *Rule) WithParts() []*Rule {
	rules := []*Rule{r}
	for i := range r.Parts {
		rules = append(rules, r.members[i].Rule)
	}
	return rules
}

// recordLength returns how many floats n weights take with their optimizer state.
func recordLength(o *pb.Optimizer, n int) int {
	switch o.GetKind() {
	case pb.Optimizer_MOMENTUM, pb.Optimizer_ADAGRAD:
		return 2 * n
	case pb.Optimizer_ADAM, pb.Optimizer_FTRL:
		return 3 * n
	case pb.Optimizer_ROWWISE_ADAGRAD:
		return n + 1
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

// reset gives weights that were just set the state of new ones.
func (r *Rule) reset(weights, state []float32) {
	clear(state)
	switch o := r.Optimizer; o.GetKind() {
	case pb.Optimizer_ADAGRAD, pb.Optimizer_ROWWISE_ADAGRAD:
		for i := range state {
			state[i] = o.Start
		}
	case pb.Optimizer_FTRL:
		r.align(weights, state)
	}
}

// align sets FTRL's z to match the weights, because the next update derives the weights from z. That is needed
// for weights that were set, and for those in a checkpoint of v0.1, which scaled the rate itself. A z that already
// matches is left unchanged.
func (r *Rule) align(weights, state []float32) {
	// The tolerances are far above what rounding leaves between a weight and its z.
	const relative, absolute = 1e-5, 1e-20
	o := r.Optimizer
	if o.GetKind() != pb.Optimizer_FTRL {
		return
	}
	z, squares := state[:len(weights)], state[len(weights):]
	for i, w := range weights {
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

// update applies a gradient as the weights' step-th, counting from 1. Scale multiplies the distance that the weights move.
func (r *Rule) update(weights, state, gradient []float32, step uint32, scale float32) {
	o, n := r.Optimizer, len(gradient)
	rate := o.Rate * scale
	switch o.Kind {
	case pb.Optimizer_SGD:
		kernel.SGD(weights, gradient, rate)
	case pb.Optimizer_MOMENTUM:
		kernel.Momentum(weights, state, gradient, rate, o.Beta1)
	case pb.Optimizer_ADAGRAD:
		kernel.Adagrad(weights, state, gradient, rate, o.Epsilon)
	case pb.Optimizer_ADAM:
		c := r.correction(step)
		kernel.Adam(weights, state[:n], state[n:], gradient, rate*c.rate, o.Beta1, o.Beta2, c.epsilon)
	case pb.Optimizer_FTRL:
		kernel.FTRL(weights, state[:n], state[n:], gradient, o.Rate, o.Beta1, o.L1, o.L2, scale)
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
