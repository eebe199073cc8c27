package client

import (
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute/kernel"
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
	// Slots and Steps are for SetState. With them, Floats holds a table's rows as they are sent, or a dense variable's slots end to end.
	Slots int
	Steps uint32
	// Amount is added to a counter, and Count is where one is read into.
	Amount int64
	Count  *int64
}

var errNoHandle = fault.New(codes.InvalidArgument,
	"the variable's handle is empty: get one from the coordinator, and pass it in an exported field of the arguments")

func (op *Op) check() *fault.Error {
	v, want := op.Variable, op.Variable.Size()
	if op.Kind == frame.SetState {
		want = op.stateLength()
	}
	switch {
	case v.Kind() == pb.Variable_KIND_UNSPECIFIED:
		return errNoHandle
	case op.Kind.Writes() && v.IsSaved():
		return fault.New(codes.InvalidArgument, "the saved twin of %q can only be read", v.Name())
	case v.Kind() == pb.Variable_COUNTER && !op.Kind.Writes() && op.Count == nil:
		return fault.New(codes.InvalidArgument, "counter %q cannot be read into nil", v.Name())
	case v.Kind() == pb.Variable_COUNTER:
		return nil
	case v.Kind() == pb.Variable_TABLE && op.Keys == nil:
		return fault.New(codes.InvalidArgument, "table %q was given nil keys", v.Name())
	case v.Kind() == pb.Variable_TABLE:
		want *= len(op.Keys.ids)
	}
	if len(op.Floats) != want {
		return WrongLength(v, len(op.Floats), want)
	}
	if op.Kind.Writes() && !kernel.AllFinite(op.Floats) {
		return fault.Because(fault.Diverged, codes.OutOfRange,
			"the model has diverged: a push to %q holds a NaN or an infinity; lower the learning rate, or check the inputs' scale",
			v.Name())
	}
	return nil
}

// stateLength returns how many of a SetState's floats belong to one row of a table, or to a dense variable.
func (op *Op) stateLength() int {
	if op.Variable.Kind() == pb.Variable_TABLE {
		return op.Slots*op.Variable.Size() + 1
	}
	return op.Slots * op.Variable.Size()
}

// stateOf returns what a SetState sends for the rows of a table, or the elements of a dense variable, from lo up to hi.
func (op *Op) stateOf(lo, hi int) (ids []uint64, floats []float32) {
	if op.Variable.Kind() == pb.Variable_TABLE {
		return op.Keys.ids[lo:hi], op.Floats[lo*op.stateLength() : hi*op.stateLength()]
	}
	for slot := range slices.Chunk(op.Floats, op.Variable.Size()) {
		floats = append(floats, slot[lo:hi]...)
	}
	return nil, append(floats, float32(op.Steps))
}

// WrongLength is the error for a slice that does not fit its variable.
func WrongLength(v variable.Handle, got, want int) *fault.Error {
	if v.Kind() == pb.Variable_KIND_UNSPECIFIED {
		return errNoHandle
	}
	return fault.New(codes.InvalidArgument, "variable %q needs %d floats here, not %d", v.Name(), want, got)
}
