package ps

import (
	"context"
	"slices"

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
	// sums of squares, Adam its first and second moments, and FTRL z and n.
	Slots [][]float32
	// Steps has the count of updates for each row, or one count for a dense variable.
	Steps []uint32
}

// SetState replaces the optimizer's state of the rows that are stored, and ignores other ids. It does not use the records' weights,
// and leaves the rows' own as they are. Like every write, it is for closures.
func (t Table) SetState(ctx context.Context, r Records) error {
	width := t.Width()
	if err := r.check(ctx, variable.Handle(t), len(r.IDs)); err != nil {
		return err
	}
	length := len(r.Slots)*width + 1
	b := newBatch(r.IDs, length)
	defer batches.Put(b)
	for i, place := range b.keys.Index() {
		row := b.rows[int(place)*length:][:length]
		for s, slot := range r.Slots {
			copy(row[s*width:], slot[i*width:][:width])
		}
		row[length-1] = float32(r.Steps[i])
	}
	return Do(ctx, Op{client.Op{
		Variable: variable.Handle(t), Kind: frame.SetState, Keys: b.keys.inner(), Floats: b.rows, Slots: len(r.Slots),
	}})
}

// SetState replaces the optimizer's state. It does not use the records' weights, and leaves the variable's own as they are.
// Like every write, it is for closures.
func (d Dense) SetState(ctx context.Context, r Records) error {
	if err := r.check(ctx, variable.Handle(d), 1); err != nil {
		return err
	}
	return Do(ctx, Op{client.Op{
		Variable: variable.Handle(d), Kind: frame.SetState, Floats: slices.Concat(r.Slots...), Slots: len(r.Slots), Steps: r.Steps[0],
	}})
}

// check fails the closure unless the state is that of so many rows. A dense variable counts as one.
func (r Records) check(ctx context.Context, v variable.Handle, rows int) error {
	if len(r.Steps) != rows {
		return client.Refuse(ctx, client.WrongLength(v, len(r.Steps), rows))
	}
	for _, slot := range r.Slots {
		if len(slot) != rows*v.Size() {
			return client.Refuse(ctx, client.WrongLength(v, len(slot), rows*v.Size()))
		}
	}
	return nil
}
