package ps

import (
	"math"
	"time"

	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// Optimizer is how the servers apply a variable's gradients. A table keeps its
// state by row, and touches only the rows that are pushed.
type Optimizer variable.Setting

func optimizer(o *pb.Optimizer) Optimizer {
	return Optimizer(variable.NewSetting(func(v *pb.Variable) { v.Optimizer = o }))
}

// SGD is plain gradient descent: w -= rate*g.
func SGD(rate float32) Optimizer { return optimizer(&pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: rate}) }

// Momentum is the heavy ball: v = momentum*v + g, and w -= rate*v.
func Momentum(rate, momentum float32) Optimizer {
	return optimizer(&pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: rate, Beta1: momentum})
}

// Adagrad is AdagradWith(rate, 0.1, 1e-7).
func Adagrad(rate float32) Optimizer { return AdagradWith(rate, 0.1, 1e-7) }

// AdagradWith keeps s, from start: s += g*g, and w -= rate*g/(sqrt(s)+epsilon).
func AdagradWith(rate, start, epsilon float32) Optimizer {
	return optimizer(&pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: rate, Start: start, Epsilon: epsilon})
}

// RowwiseAdagrad is RowwiseAdagradWith(rate, 0.1, 1e-7).
func RowwiseAdagrad(rate float32) Optimizer { return RowwiseAdagradWith(rate, 0.1, 1e-7) }

// RowwiseAdagradWith keeps one s for a whole row, from start: s += mean(g*g), and w -= rate*g/(sqrt(s)+epsilon).
// A row takes about half the memory that it does with Adagrad. A dense variable has no rows, and refuses this optimizer.
func RowwiseAdagradWith(rate, start, epsilon float32) Optimizer {
	return optimizer(&pb.Optimizer{Kind: pb.Optimizer_ROWWISE_ADAGRAD, Rate: rate, Start: start, Epsilon: epsilon})
}

// Adam is AdamWith(rate, 0.9, 0.999, 1e-7).
func Adam(rate float32) Optimizer { return AdamWith(rate, 0.9, 0.999, 1e-7) }

// AdamWith is Adam with bias correction. Each row of a table counts its own steps.
func AdamWith(rate, beta1, beta2, epsilon float32) Optimizer {
	return optimizer(&pb.Optimizer{Kind: pb.Optimizer_ADAM, Rate: rate, Beta1: beta1, Beta2: beta2, Epsilon: epsilon})
}

// FTRL is FTRL-Proximal with a rate per coordinate of rate/(beta+sqrt(n)). A pass's
// multiple of the rate weights the gradients in z, and so in the sum that l1 is a threshold on.
func FTRL(rate, beta, l1, l2 float32) Optimizer {
	return optimizer(&pb.Optimizer{Kind: pb.Optimizer_FTRL, Rate: rate, Beta1: beta, L1: l1, L2: l2})
}

// Option changes a variable as it is declared. Without one, a table starts as
// Normal(0.01) and keeps every row, and a dense variable starts as zeros.
type Option variable.Setting

func option(apply func(*pb.Variable)) Option { return Option(variable.NewSetting(apply)) }

// Part describes one of the tables that share the rows of a joint table.
type Part struct {
	Name      string
	Width     int
	Optimizer Optimizer
	// Start is Constant, Uniform or Normal, or the zero Option for Normal(0.01).
	Start Option
}

func start(kind pb.Init_Kind, scale float32) Option {
	return option(func(v *pb.Variable) { v.Init = &pb.Init{Kind: kind, Scale: scale} })
}

// Constant starts every weight at one value.
func Constant(value float32) Option { return start(pb.Init_CONSTANT, value) }

// Uniform starts weights evenly between -limit and limit.
func Uniform(limit float32) Option { return start(pb.Init_UNIFORM, limit) }

// Normal starts weights around 0 in a bell shape, within 3.5 deviations.
func Normal(deviation float32) Option { return start(pb.Init_NORMAL, deviation) }

// SaveState has the coordinator's SaveWeights copy the optimizer's state with the weights, so that a later job finds it in a
// [Checkpoint]. The saved twin is then as large as the variable. One that was first declared without it stays without it.
func SaveState() Option { return option(func(v *pb.Variable) { v.SavesState = true }) }

// AdmitAfter has a table give an id a row only once it has occurred n times in pushes. Its gradients until then are dropped.
func AdmitAfter(n int) Option {
	return option(func(v *pb.Variable) { v.MinCount = uint32(min(max(n, 0), math.MaxInt32)) })
}

// EvictAfter drops a table's row once that many pushes to its partition of the table have not touched it.
func EvictAfter(pushes int) Option {
	return option(func(v *pb.Variable) { v.MaxAge = uint32(min(max(pushes, 0), math.MaxInt32)) })
}

// ExpireAfter drops a table's row once the time of the pushes, which [Op.At] states, has moved on by more than age since the row's last
// one. The row may stay for a sixteenth longer. Rows that were set before the first such push count as pushed to then.
func ExpireAfter(age time.Duration) Option {
	return option(func(v *pb.Variable) { v.ExpireAfter = uint32(min(max(math.Ceil(age.Seconds()), 0), math.MaxUint32)) })
}

// ForgetAfter keeps the steps of Adagrad and FTRL from shrinking for ever. Whenever the sums of squares of a row, or of a dense variable,
// stand for that many updates or more, they are cut to the share of half that many. The weights stay as they are.
func ForgetAfter(updates int) Option {
	return option(func(v *pb.Variable) { v.Memory = uint32(min(max(updates, 0), math.MaxInt32)) })
}

// MemoryBudget drops the stalest rows to keep a table within that many bytes on all servers together.
func MemoryBudget(bytes int64) Option {
	return option(func(v *pb.Variable) { v.MaxBytes = uint64(bytes) })
}
