package train

import (
	"slices"

	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/nn"
)

const (
	// streamMemory is the most updates that a weight's sum of squares stands for in a stream. Its steps then stay about as large as they
	// were after that many. With fewer, the noise of the steps costs accuracy on data that does not drift.
	streamMemory = 2048
	// streamDenseShare slows the dense variables of a built-in network that has tables. Every row moves them, and any moment's weights
	// are served, with no cooldown before it. At the full rate they would follow the last few users.
	streamDenseShare = 0.35
)

// streamBatches returns how many batches a range of a stream is trained in. A small range means that there is time to spare,
// and small batches then learn more from a new user's first rows. A backlog's full ranges keep the usual size.
func streamBatches(t Train, rows int64) int {
	const ampleBatches, smallest = 32, 16
	size := int64(batchSize(t, 0))
	if t.BatchSize == nil {
		size = min(max(rows/ampleBatches, smallest), size)
	}
	return int(max(rows-1, 0)/size + 1)
}

// rateShare returns the share of the learning rate that a stream gives a parameter of a built-in network, beside the parameter's own.
func (f *fitting) rateShare(p *nn.Parameter) float32 {
	isTable := func(p *nn.Parameter) bool { return p.Table }
	if f.data.Stream == nil || p.Table || !slices.ContainsFunc(f.parameters, isTable) {
		return 1
	}
	return streamDenseShare
}

// forgets reports whether a parameter's optimizer has sums that a stream would let grow for ever.
func (f *fitting) forgets(parameter int) bool {
	if module := f.spec.Module; module != nil && !module.Tensors[parameter].Trained() {
		return false
	}
	return f.data.Stream != nil && slices.Contains([]string{adagrad, "ftrl"}, familyOf(f.Config.Train.Optimizer))
}

// agingOptions are those of a variable that keep it young.
func (f *fitting) agingOptions(parameter int) (options []ps.Option) {
	if f.forgets(parameter) {
		options = append(options, ps.ForgetAfter(streamMemory))
	}
	if f.parameters[parameter].Table {
		options = append(options, ps.ExpireAfter(f.Config.Model.ExpireAfter))
	}
	return options
}
