package ps

import (
	"context"
	"math"

	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
)

// Records are weights with their optimizer's state: those of some of a table's rows, or of a dense variable.
type Records struct {
	// IDs has the id of each row. It is nil for a dense variable.
	IDs     []uint64
	Weights []float32
	// Slots holds the state, and each slot is laid out as Weights is. SGD has none, Momentum has its velocity, Adagrad its
	// sums of squares, Adam its first and second moments, and FTRL z and n. RowwiseAdagrad has one slot, with one sum for each row.
	// A joint table has none, as its parts have them.
	Slots [][]float32
	// Steps has the count of updates for each row, or one count for a dense variable.
	Steps []uint32
}

// LookupState returns the optimizer's state for each id, without the weights. An absent row has the state of a new one, and so has
// every row of a saved twin that was declared without [SaveState].
func (t Table) LookupState(ctx context.Context, ids []uint64) (Records, error) {
	layout := stateLayout{variable.Handle(t).Slots(), variable.Handle(t).SlotWidth()}
	b := newBatch(ids, layout.length())
	defer batches.Put(b)
	if err := Do(ctx, t.op(frame.LookupState, &b.keys, b.rows)); err != nil {
		return Records{}, err
	}
	r := Records{IDs: ids, Slots: make([][]float32, layout.slots)}
	for _, place := range b.keys.Index() {
		r.Steps = append(r.Steps, layout.unpack(&r, b.rows, int(place)))
	}
	return r, nil
}

// SetState replaces the optimizer's state of the rows that are stored, and ignores other ids. It does not use the records' weights,
// and leaves the rows' own as they are. Like every write, it is for closures.
func (t Table) SetState(ctx context.Context, r Records) error {
	if err := r.check(ctx, variable.Handle(t), len(r.IDs), variable.Handle(t).SlotWidth()); err != nil {
		return err
	}
	layout := stateLayout{len(r.Slots), variable.Handle(t).SlotWidth()}
	b := newBatch(r.IDs, layout.length())
	defer batches.Put(b)
	for i, place := range b.keys.Index() {
		layout.pack(b.rows, int(place), r, i, r.Steps[i])
	}
	return Do(ctx, t.op(frame.SetState, &b.keys, b.rows))
}

// LookupState returns the optimizer's state, as [Table.LookupState] does.
func (d Dense) LookupState(ctx context.Context) (Records, error) {
	layout := stateLayout{variable.Handle(d).Slots(), 1}
	packed := make([]float32, d.Len()*layout.length())
	if err := Do(ctx, d.op(frame.LookupState, packed)); err != nil {
		return Records{}, err
	}
	r := Records{Slots: make([][]float32, layout.slots), Steps: make([]uint32, 1)}
	for i := range d.Len() {
		r.Steps[0] = layout.unpack(&r, packed, i)
	}
	return r, nil
}

// SetState replaces the optimizer's state. It does not use the records' weights, and leaves the variable's own as they are.
// Like every write, it is for closures.
func (d Dense) SetState(ctx context.Context, r Records) error {
	if err := r.check(ctx, variable.Handle(d), 1, d.Len()); err != nil {
		return err
	}
	layout := stateLayout{len(r.Slots), 1}
	packed := make([]float32, d.Len()*layout.length())
	for i := range d.Len() {
		layout.pack(packed, i, r, i, r.Steps[0])
	}
	return Do(ctx, d.op(frame.SetState, packed))
}

// stateLayout is how the state of a row travels: its part of each slot, and then its steps. Each element of a dense variable is a row.
type stateLayout struct{ slots, width int }

func (l stateLayout) length() int { return l.slots*l.width + 1 }

// pack writes the records' row i at a place in packed.
func (l stateLayout) pack(packed []float32, place int, r Records, i int, steps uint32) {
	row := packed[place*l.length():][:l.length()]
	for s, slot := range r.Slots {
		copy(row[s*l.width:], slot[i*l.width:][:l.width])
	}
	row[len(row)-1] = float32(steps)
}

// unpack appends the row at a place in packed to the records' slots, and returns its steps.
func (l stateLayout) unpack(r *Records, packed []float32, place int) uint32 {
	row := packed[place*l.length():][:l.length()]
	for s := range r.Slots {
		r.Slots[s] = append(r.Slots[s], row[s*l.width:][:l.width]...)
	}
	return uint32(min(float64(row[len(row)-1]), math.MaxUint32))
}

// check fails the closure unless the state is that of so many rows, with that many floats in each slot. A dense variable is one row.
func (r Records) check(ctx context.Context, v variable.Handle, rows, width int) error {
	if len(r.Steps) != rows {
		return client.Refuse(ctx, client.WrongLength(v, len(r.Steps), rows))
	}
	for _, slot := range r.Slots {
		if len(slot) != rows*width {
			return client.Refuse(ctx, client.WrongLength(v, len(slot), rows*width))
		}
	}
	return nil
}
