package train

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
)

// The trainer's own reasons.
const (
	reasonBadData  = fault.BadData
	reasonBadRow   = fault.BadRow
	reasonBadModel = fault.BadModel
)

// explain gives an error from reading the data its reason, and returns any other error as it is.
func explain(err error) error {
	switch {
	case fault.Restartable(err):
		return err
	case is[*dataset.OptionError](err):
		return setting.Invalid("%v", err)
	case is[*dataset.RowError](err):
		return fault.Because(reasonBadRow, codes.InvalidArgument, "%v", err)
	case is[*dataset.DataError](err):
		return fault.Because(reasonBadData, codes.FailedPrecondition, "%v", err)
	}
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func cutShort(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func badModel(err error) error {
	err = storage.BlameMachine(err)
	if cutShort(err) || is[*fault.Error](err) {
		return err
	}
	return fault.Because(reasonBadModel, codes.FailedPrecondition, "%v", err)
}

func unwritable(dir string, err error) error {
	err = storage.BlameMachine(err)
	if cutShort(err) || is[*fault.Error](err) {
		return err
	}
	return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition, "the model could not be written to %s: %v", dir, err)
}

func diverged(format string, args ...any) error {
	return fault.Because(fault.Diverged, codes.OutOfRange, "the model has diverged: "+format+"; lower train.learning_rate", args...)
}

func incompatible(format string, args ...any) error {
	return fault.Because(fault.Incompatible, codes.FailedPrecondition,
		"the folder holds another job: "+format+". Resume with what it had, or use another folder", args...)
}
