package dataset

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Setup is what all the tasks of one stage of a scan share. It is plain data, as are [Task] and [Result].
type Setup struct {
	Options Options
	// Encoding, if set, decides which rows are bad. With Learn the usable rows are digested, and without it they are checked.
	Encoding *feature.Encoding
	Learn    bool
	// Undecoded has layouts detected without regard to the text's encoding.
	Undecoded bool
	Layouts   []*source.Layout
	// Examples has the first file of each layout, if Learn is set.
	Examples []File
}

// Task is a piece of a scan that any machine can do. One of its fields is set.
type Task struct {
	Detect []stampedFile `json:",omitempty"`
	Unit   *unit         `json:",omitempty"`
	Verify []fileCheck   `json:",omitempty"`
	Times  *timeTask     `json:",omitempty"`
}

// Result is the outcome of a task, in the field of the same name.
type Result struct {
	Detect []detection   `json:",omitempty"`
	Unit   *unitResult   `json:",omitempty"`
	Verify []fileReport  `json:",omitempty"`
	Times  *timeFindings `json:",omitempty"`
}

// Executor does the tasks of one stage. It is safe for concurrent use.
type Executor struct {
	*Setup
	// learner only makes watchers.
	learner *feature.Learner
}

// NewExecutor returns the executor of a setup's tasks.
func NewExecutor(setup *Setup) (e *Executor, err error) {
	e = &Executor{Setup: setup}
	if setup.Learn {
		examples := make([]source.File, len(setup.Examples))
		for i := range examples {
			examples[i] = setup.Examples[i].source(setup.Layouts)
		}
		e.learner, err = feature.NewLearner(examples, setup.Options.roles())
	}
	return e, err
}

// Do does a task. What is wrong with the data is a part of the result, so that the first fault in the data's order is the one named.
// An error says that this machine has failed, or does not see the files that were listed.
func (e *Executor) Do(ctx context.Context, task Task) (r Result, err error) {
	switch {
	case task.Unit != nil:
		r.Unit, err = e.scanUnit(ctx, task.Unit)
	case task.Times != nil:
		r.Times, err = e.readTimes(ctx, task.Times)
	case task.Verify != nil:
		r.Verify, err = e.verify(ctx, task.Verify)
	default:
		r.Detect, err = e.detect(ctx, task.Detect)
	}
	return r, orCancelled(ctx, err)
}

// seeListed returns the stamp that a file has on this machine, which must see it in the size that it was listed with.
// Its time may differ, as a machine may have its own copy.
func seeListed(ctx context.Context, file source.File, listed Stamp) (Stamp, error) {
	stamp, err := stampOf(ctx, file)
	if err == nil && stamp.Size != listed.Size {
		err = changed(file.Path, fmt.Sprintf("it holds %d bytes and held %d", stamp.Size, listed.Size))
	}
	if data, ok := errors.AsType[*DataError](err); ok {
		err = &DataError{Path: data.Path, Err: fmt.Errorf("this machine does not see the data as it was listed: %w", data.Err)}
	}
	return stamp, err
}

// failure is a fault in the data or the options, as plain data. If neither Row nor Option is set, it is a [DataError].
type failure struct {
	Row        *RowError    `json:",omitempty"`
	Option     *OptionError `json:",omitempty"`
	Path, Text string
}

// asFailure returns err as a failure if it is a fault in the data or the options, and otherwise as it is.
func asFailure(ctx context.Context, err error) (*failure, error) {
	if err == nil || ctx.Err() != nil {
		return nil, orCancelled(ctx, err)
	}
	if row, ok := errors.AsType[*RowError](err); ok {
		return &failure{Row: row}, nil
	}
	if option, ok := errors.AsType[*OptionError](err); ok {
		return &failure{Option: option}, nil
	}
	if data, ok := errors.AsType[*DataError](err); ok {
		return &failure{Path: data.Path, Text: data.Err.Error()}, nil
	}
	return nil, err
}

// err returns the error that f stands for. f may be nil.
func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.Row != nil:
		return f.Row
	case f.Option != nil:
		return f.Option
	}
	return &DataError{Path: f.Path, Err: errors.New(f.Text)}
}
