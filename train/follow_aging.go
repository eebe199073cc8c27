package train

import (
	"slices"
	"time"

	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

const (
	// streamMemory is the most updates that a weight's sum of squares stands for in a stream. Its steps then stay about as large as they
	// were after that many. With fewer, the noise of the steps costs accuracy on data that does not drift.
	streamMemory = 2048
	// streamDenseShare slows the dense variables of a built-in network that has tables. Every row moves them, and any moment's weights
	// are served, with no cooldown before it. At the full rate they would follow the last few users.
	streamDenseShare = 0.35
	// farFuture is how long after its arrival an event's time may lie. Later ones are placeholders such as 2099, or mistakes.
	farFuture = 5 * 365 * 24 * time.Hour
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
	return f.data.Stream != nil && slices.Contains([]string{"adagrad", "ftrl"}, f.Config.Train.Optimizer)
}

// streamEncoding returns the encoding that a stream is read with. Its rows have their times if those decide when rows expire.
func (f *fitting) streamEncoding() *feature.Encoding {
	enc := f.data.groupedEncoding()
	if f.Config.Model.ExpireAfter == 0 {
		return enc
	}
	return enc.WithTime(enc.ColumnName(f.Config.Data.Time))
}

// datePush gives the push that waits in the stepper's ops the time of its batch, and reports whether the batch has one.
func (s *stepper) datePush(arrived time.Time) bool {
	when, events := arrived, s.batch.Len()
	if len(s.batch.Times) > 0 {
		when, events = middleTime(s.batch.Times, arrived.Add(farFuture))
	}
	for i, op := range s.ops {
		s.ops[i] = op.At(when, events)
	}
	return events > 0
}

// middleTime returns the median of the times that can be believed, which a few wrong ones do not move, and how many have reached it.
// It overwrites the times.
func middleTime(times []uint32, latest time.Time) (middle time.Time, events int) {
	times = slices.DeleteFunc(times, func(t uint32) bool { return t == feature.NoTime || int64(t) > latest.Unix() })
	if len(times) == 0 {
		return time.Time{}, 0
	}
	slices.Sort(times)
	median := times[(len(times)-1)/2]
	return time.Unix(int64(median), 0), len(times) - slices.Index(times, median)
}

// warnOfNoTimes says once that a stream's rows cannot make the tables' rows expire.
func (f *following) warnOfNoTimes(r streamResult) {
	// A few such rows are no sign of a wrong column.
	const many = 1000
	switch {
	case f.Config.Model.ExpireAfter == 0 || f.untimed >= many:
	case r.Timed:
		f.untimed = 0
	default:
		f.untimed += r.Good
		if f.untimed >= many {
			f.note("warning: %d rows in a row have no date or time since 1970 in the column %q of data.time, so nothing expires",
				f.untimed, f.Config.Data.Time)
		}
	}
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
