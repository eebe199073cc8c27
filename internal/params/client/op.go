package client

import (
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// Op is one read or write of one variable.
type Op struct {
	Variable variable.Handle
	Kind     frame.Kind
	Keys     *Keys
	// Floats is what a table or a dense variable is sent, or is read into.
	Floats []float32
	// Amount is added to a counter, and Count is where one is read into.
	Amount int64
	Count  *int64
	// Time and Events are as in a frame.Op.
	Time   uint32
	Events uint16
}

var errNoHandle = fault.New(codes.InvalidArgument,
	"the variable's handle is empty: get one from the coordinator, and pass it in an exported field of the arguments")

func (op *Op) check() *fault.Error {
	v, want := op.Variable, op.Variable.Size()*op.unit()
	switch {
	case v.Kind() == pb.Variable_KIND_UNSPECIFIED:
		return errNoHandle
	case op.Kind.Writes() && v.IsSaved():
		return fault.New(codes.InvalidArgument, "the saved twin of %q can only be read", v.Name())
	case op.Kind == frame.Push && v.IsPart():
		return fault.New(codes.InvalidArgument, "table %q is a part of a joint table: push to that", v.Name())
	case v.Kind() == pb.Variable_COUNTER && !op.Kind.Writes() && op.Count == nil:
		return fault.New(codes.InvalidArgument, "counter %q cannot be read into nil", v.Name())
	case v.Kind() == pb.Variable_COUNTER:
		return nil
	case v.Kind() == pb.Variable_TABLE && op.Keys == nil:
		return fault.New(codes.InvalidArgument, "table %q was given nil keys", v.Name())
	case v.Kind() == pb.Variable_TABLE:
		want = len(op.Keys.ids) * op.unit()
	}
	if len(op.Floats) != want {
		return WrongLength(v, len(op.Floats), want)
	}
	return nil
}

// errDiverged is the error for a write whose floats are not all finite. That is checked where they are copied, while
// they are in the cache.
func (op *Op) errDiverged() *fault.Error {
	return fault.Because(fault.Diverged, codes.OutOfRange,
		"the model has diverged: a push to %q holds a NaN or an infinity; lower the learning rate, or check the inputs' scale",
		op.Variable.Name())
}

// unit returns how many floats the op has for a table's row, or for an element of a dense variable.
func (op *Op) unit() int {
	switch {
	case op.Kind.MovesState():
		return op.Variable.Slots()*op.Variable.SlotWidth() + 1
	case op.Variable.Kind() == pb.Variable_TABLE:
		return op.Variable.Size()
	}
	return 1
}

// WrongLength is the error for a slice that does not fit its variable.
func WrongLength(v variable.Handle, got, want int) *fault.Error {
	if v.Kind() == pb.Variable_KIND_UNSPECIFIED {
		return errNoHandle
	}
	return fault.New(codes.InvalidArgument, "variable %q needs %d floats here, not %d", v.Name(), want, got)
}
