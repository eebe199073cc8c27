package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/worker"
)

const (
	// freshSquares is where Adagrad's sums of squares begin.
	freshSquares = 0.1
	// trainedSquares stands in for the sum of a trained weight whose own is not known, where new ones begin at freshSquares.
	// A small sum would let the first steps undo what the model has learned.
	trainedSquares = 10
)

// freshSlots returns the value that each slot of an optimizer's state has for a new weight.
func freshSlots(optimizer string, squares float32) []float32 {
	return map[string][]float32{adagrad: {squares}, "momentum": {0}, "adam": {0, 0}, "ftrl": {0, 0}}[optimizer]
}

// assumedSlots is freshSlots for a trained weight whose state is not known. It is nil if a new weight's state serves.
func assumedSlots(optimizer string, squares float32) []float32 {
	return map[string][]float32{adagrad: {squares * (trainedSquares / freshSquares)}, "ftrl": {0, trainedSquares}}[optimizer]
}

// transfer says how one of the earlier model's parameters becomes one of the new job's.
type transfer struct {
	Source model.Source
	To     variable
	// Optimizer names a family. It is empty for weights that have no state to carry, such as a module's buffers.
	Optimizer string
	// Rowwise says that the new table has one of Adagrad's sums for each row.
	Rowwise bool
	// Squares is where Adagrad's sums begin for this parameter.
	Squares float32
}

func (t transfer) name() string {
	if t.To.Table != nil {
		return t.To.Table.Name()
	}
	return t.To.Dense.Name()
}

// setState gives the variable the state of some of the earlier model's records.
// Where one job has a sum for each row and the other one for each weight, a row's sum is the mean of its weights' sums.
func (t transfer) setState(ctx context.Context, r ps.Records) error {
	if t.To.Table != nil && len(r.Slots[0]) == len(r.IDs) {
		r.Slots[0] = repeatEach(r.Slots[0], cmp.Or(t.Source.From, t.To.Table.Width()))
	}
	for i, fresh := range freshSlots(t.Optimizer, t.Squares) {
		r.Slots[i] = t.Source.Take(r.Slots[i], fresh)
	}
	if t.To.Table == nil {
		return t.To.Dense.SetState(ctx, r)
	}
	if t.Rowwise {
		r.Slots[0] = rowMeans(r.Slots[0], t.To.Table.Width())
	}
	return t.To.Table.SetState(ctx, r)
}

func repeatEach(values []float32, times int) []float32 {
	repeated := make([]float32, len(values)*times)
	for i := range repeated {
		repeated[i] = values[i/times]
	}
	return repeated
}

// rowMeans undoes repeatEach to the bit.
func rowMeans(values []float32, width int) []float32 {
	means := make([]float32, 0, len(values)/width)
	for row := range slices.Chunk(values, width) {
		var sum float64
		for _, value := range row {
			sum += float64(value)
		}
		means = append(means, float32(sum/float64(width)))
	}
	return means
}

// assumeState gives some of the earlier model's weights a state that suits trained ones, in case their own cannot be carried.
func (t transfer) assumeState(ctx context.Context, keys []uint64, weights int) error {
	r := ps.Records{IDs: keys, Steps: make([]uint32, max(len(keys), 1))}
	for _, value := range assumedSlots(t.Optimizer, t.Squares) {
		r.Slots = append(r.Slots, slices.Repeat([]float32{value}, weights))
	}
	if r.Slots == nil {
		return nil
	}
	return t.setState(ctx, r)
}

// countSame counts the records whose weights are those that the variable has. A dense variable is one record.
func (t transfer) countSame(ctx context.Context, r ps.Records) (same int64, err error) {
	var loaded []float32
	if t.To.Table != nil {
		loaded, err = t.To.Table.Lookup(ctx, r.IDs)
	} else {
		loaded, err = t.To.Dense.Lookup(ctx)
	}
	stored := t.Source.Take(r.Weights, 0)
	if err != nil || len(stored) != len(loaded) {
		return 0, err
	}
	width := len(loaded) / len(r.Steps)
	for i := range r.Steps {
		if slices.Equal(stored[i*width:][:width], loaded[i*width:][:width]) {
			same++
		}
	}
	return same, nil
}

type checkpointKey struct{ Dir, Name string }

var earlierCheckpoints = worker.NewResource(func(ctx context.Context, key checkpointKey) (*ps.Checkpoint, error) {
	return ps.OpenCheckpoint(ctx, key.Dir, key.Name)
})

// stateArgs asks for the tables of one of the earlier job's partitions, or else for one dense variable.
type stateArgs struct {
	From      checkpointKey
	Partition int
	Transfers []transfer
}

// read visits the piece's records.
func (a stateArgs) read(ctx context.Context, from *ps.Checkpoint, visit func(transfer, ps.Records) error) error {
	for _, t := range a.Transfers {
		if t.To.Table == nil {
			r, err := from.ReadDense(ctx, t.name())
			if err != nil {
				return err
			}
			return visit(t, r)
		}
		if err := from.ScanTable(ctx, t.name(), a.Partition, func(r ps.Records) error { return visit(t, r) }); err != nil {
			return err
		}
	}
	return nil
}

// stateCheck is what a piece of a checkpoint has shown.
type stateCheck struct {
	// Same counts, by variable, the records that have the model's weights.
	Same map[string]int64
	// Unreadable says why the piece cannot be read.
	Unreadable string
}

var checkStatePiece = closure.Register("train/check-state", func(ctx context.Context, a stateArgs) (stateCheck, error) {
	check := stateCheck{Same: map[string]int64{}}
	from, err := earlierCheckpoints.Get(ctx, a.From)
	if err == nil && a.Partition >= 0 {
		err = from.Verify(ctx, a.Partition)
	}
	var lookupErr error
	if err == nil {
		err = a.read(ctx, from, func(t transfer, r ps.Records) error {
			var same int64
			same, lookupErr = t.countSame(ctx, r)
			check.Same[t.name()] += same
			return lookupErr
		})
	}
	if err == nil || lookupErr != nil || mayPass(err) {
		return check, err
	}
	return stateCheck{Unreadable: err.Error()}, nil
})

var carryStatePiece = closure.Register("train/carry-state", func(ctx context.Context, a stateArgs) (struct{}, error) {
	from, err := earlierCheckpoints.Get(ctx, a.From)
	if err == nil {
		err = a.read(ctx, from, func(t transfer, r ps.Records) error { return t.setState(ctx, r) })
	}
	if err != nil {
		return struct{}{}, badOrigin(err)
	}
	return struct{}{}, nil
})

// mayPass reports whether an error of reading says nothing about the files. The job must not settle for less because of one.
func mayPass(err error) bool {
	blamed := storage.BlameMachine(err)
	return cutShort(err) || fault.Restartable(err) || !is[*fault.Error](err) && is[*fault.Error](blamed)
}

// errNotCarried wraps the reasons for which a job goes on without the earlier one's state.
var errNotCarried = errors.New("the optimizer's state is not carried over")

func notCarried(format string, args ...any) error {
	return fmt.Errorf("%w, as %s", errNotCarried, fmt.Sprintf(format, args...))
}

// carryState gives the loaded weights the state that they had in the earlier job, or returns errNotCarried.
//
// A folder's checkpoint need not be that of its model: the job may have been taken further, or the model replaced. So the workers first
// compare the weights beside the state with the model's own, and the state is carried only if they are the same.
// The exception is a published version: its job's checkpoints are cut at other moments, and the newest has the closest state there is.
func (o *origin) carryState(ctx context.Context, c *coordinator.Coordinator, transfers []transfer) error {
	pieces, err := o.statePieces(ctx, transfers)
	if err != nil {
		return err
	}
	piece := func(i int) stateArgs { return pieces[i] }
	same, unreadable := map[string]int64{}, ""
	pass := coordinator.Pass{Name: "train/check-state", Pieces: len(pieces)}
	err = coordinator.Gather(ctx, c, pass, checkStatePiece, piece, func(_ int, check stateCheck) error {
		for name, count := range check.Same {
			same[name] += count
		}
		if unreadable == "" {
			unreadable = check.Unreadable
		}
		return nil
	})
	if err != nil {
		return err
	}
	if unreadable != "" {
		return notCarried("the checkpoint cannot be read: %s", unreadable)
	}
	if o.Version == 0 {
		if err := o.checkAllSame(ctx, transfers, same); err != nil {
			return err
		}
	}
	pass = coordinator.Pass{Name: "train/carry-state", Epoch: int(o.Version), Pieces: len(pieces)}
	err = coordinator.RunPass(ctx, c, pass, carryStatePiece, piece, nil)
	if o.Version != 0 && fault.HasReason(err, reasonBadModel) {
		// A job that still runs deletes its checkpoints in time.
		return notCarried("the checkpoint could not be read to its end: %v", err)
	}
	return err
}

// checkAllSame returns errNotCarried unless the checkpoint had the same weights for every record of the variables.
func (o *origin) checkAllSame(ctx context.Context, transfers []transfer, same map[string]int64) (err error) {
	for _, t := range transfers {
		want := int64(1)
		if t.To.Table != nil {
			if want, err = t.To.Table.Rows(ctx); err != nil {
				return err
			}
			// A joint table also has a row for a key that only another of its parts had.
			want = min(want, int64(o.Rows[t.Source.Parameter]))
		}
		if same[t.name()] < want {
			return notCarried("the folder's checkpoint has other weights than its model")
		}
	}
	return nil
}

// statePieces checks that the earlier job's checkpoint has the variables, and divides it among closures.
func (o *origin) statePieces(ctx context.Context, transfers []transfer) ([]stateArgs, error) {
	if o.Checkpoint == "" {
		return nil, notCarried("the folder has no checkpoint")
	}
	from, err := ps.OpenCheckpoint(ctx, o.Dir, o.Checkpoint)
	if err != nil && mayPass(err) {
		return nil, badOrigin(err)
	} else if err != nil {
		return nil, notCarried("the checkpoint cannot be read: %v", err)
	}
	key := checkpointKey{o.Dir, o.Checkpoint}
	var pieces []stateArgs
	var tables []transfer
	for _, t := range transfers {
		switch size, optimizer := from.Describe(t.name()); {
		case size == 0 || t.Source.From != 0 && size != t.Source.From:
			return nil, notCarried("the folder's checkpoint does not hold this model, and a sweep's never does")
		case familyOf(optimizer) != t.Optimizer:
			return nil, notCarried("the earlier job used %s, and this one uses %s", optimizer, t.Optimizer)
		case t.To.Table != nil:
			tables = append(tables, t)
		default:
			pieces = append(pieces, stateArgs{From: key, Partition: -1, Transfers: []transfer{t}})
		}
	}
	// Every partition is a piece even without tables, as that piece checks the checksums for the dense variables too.
	for partition := range from.Partitions() {
		pieces = append(pieces, stateArgs{From: key, Partition: partition, Transfers: tables})
	}
	return pieces, nil
}
