package train

import (
	"cmp"
	"context"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/ps"
)

// finalStage says how far the pass over the held-out rows has come. Its values are stored.
type finalStage string

const (
	finalRestoring finalStage = "restoring"
	finalTraining  finalStage = "training"
	finalDone      finalStage = "done"
)

// endsOnHeldOut reports whether the fit trains on its held-out rows once they have served to choose an epoch.
// The latest rows say the most about tomorrow, and a model that had never seen them would be stale.
// A chain of warm starts meets each row on one day only, so it would lose its held-out rows for good.
func (f *fitting) endsOnHeldOut() bool {
	data := f.data
	warm := data.Origin != nil && f.state.Tuned && f.stopsEarly && data.Validation.Found == nil
	// An earlier model that no epoch has beaten stays as it is, and sampled negatives are calibrated on rows that are not trained on.
	return data.Train.Found.Cut != nil || warm && f.state.Best > 0 && !data.sampled()
}

// trainOnHeldOut applies each held-out row once to the chosen weights. The held-out metrics stay those from before.
// Each stage is stored before it begins, and rolls back with the weights, so after a restart it is repeated or carried on.
func (f *fitting) trainOnHeldOut(ctx context.Context) error {
	enter := func(stage finalStage) error {
		f.state.Final = stage
		return f.stored.Store(ctx, f.state)
	}
	if f.state.Final == "" {
		if err := enter(finalRestoring); err != nil {
			return err
		}
	}
	if f.state.Final == finalRestoring {
		if err := f.restoreBest(ctx); err != nil {
			return err
		}
		if err := enter(finalTraining); err != nil {
			return err
		}
	}
	if f.state.Final == finalDone {
		return nil
	}
	f.note("training once on the %d held-out rows too; their metrics are from before that", f.data.heldOut.rows())
	if err := f.finalPass(ctx); err != nil {
		return err
	}
	if f.stopsEarly {
		if err := f.c.SaveWeights(ctx); err != nil {
			return err
		}
	}
	return enter(finalDone)
}

func (f *fitting) finalPass(ctx context.Context) error {
	data := f.data.heldOut
	data.Negatives = f.data.train.Negatives
	_, pieceRows := data.pieces()
	work := passWork{
		name: "train/final", epoch: 1, data: data, batches: (pieceRows-1)/f.batchSize + 1,
		// The rate falls to 0, because no held-out rows are left to notice if the last batches sway the model.
		rate: func(done float64) float64 { return 1 - done },
	}
	return f.apply(ctx, work, func(stepResult) {})
}

// restoreBest gives the variables the weights of the best epoch again, and the state that their optimizer had then.
func (f *fitting) restoreBest(ctx context.Context) error {
	if f.state.Best == f.state.Epochs {
		return nil
	}
	return f.weights.restore(ctx, f.c)
}

// restoration is a dense variable or a table, with the tables that have that table's state: its parts, or else itself.
type restoration struct {
	Dense  *ps.Dense  `cbor:",omitempty"`
	Table  *ps.Table  `cbor:",omitempty"`
	States []ps.Table `cbor:",omitempty"`
}

// restore sets the variables to their saved twins. A joint table is set whole. If its parts were set one by one, a row that was
// evicted between two of them would come back with starting values in the first, and which rows those are would depend on timing.
func (all variables) restore(ctx context.Context, c *coordinator.Coordinator) error {
	var pieces []restoration
	var joint restoration
	for _, v := range all {
		switch {
		case v.Table == nil:
			pieces = append(pieces, restoration{Dense: v.Dense})
		case all.apart():
			pieces = append(pieces, restoration{Table: v.Table, States: []ps.Table{*v.Table}})
		default:
			joint.Table = cmp.Or(joint.Table, v.Joint)
			joint.States = append(joint.States, *v.Table)
		}
	}
	if joint.Table != nil {
		pieces = append(pieces, joint)
	}
	pass := coordinator.Pass{Name: "train/restore", Pieces: len(pieces)}
	return coordinator.RunPass(ctx, c, pass, restoreVariable, func(i int) restoration { return pieces[i] }, nil)
}

// restoreVariable makes the same pushes each time that it runs, because a scan's pages depend only on the keys.
var restoreVariable = closure.Register("train/restore", func(ctx context.Context, r restoration) (struct{}, error) {
	if r.Table != nil {
		return struct{}{}, r.restoreTable(ctx)
	}
	return struct{}{}, restoreDense(ctx, *r.Dense)
})

func restoreDense(ctx context.Context, dense ps.Dense) error {
	weights, err := dense.Saved().Lookup(ctx)
	if err != nil {
		return err
	}
	state, err := dense.Saved().LookupState(ctx)
	if err != nil {
		return err
	}
	if err := dense.Set(ctx, weights); err != nil {
		return err
	}
	return dense.SetState(ctx, state)
}

// restoreRows sets some rows, and then their saved state, because setting a row resets its state.
func (r restoration) restoreRows(ctx context.Context, keys []uint64, rows []float32) error {
	if err := r.Table.Set(ctx, keys, rows); err != nil {
		return err
	}
	for _, table := range r.States {
		state, err := table.Saved().LookupState(ctx, keys)
		if err != nil {
			return err
		}
		if err := table.SetState(ctx, state); err != nil {
			return err
		}
	}
	return nil
}

func (r restoration) restoreTable(ctx context.Context) error {
	table, best := *r.Table, r.Table.Saved()
	var restored int64
	err := best.Scan(ctx, func(keys []uint64, rows []float32) error {
		restored += int64(len(keys))
		return r.restoreRows(ctx, keys, rows)
	})
	if err != nil {
		return err
	}
	if rows, err := table.Rows(ctx); err != nil || rows == restored {
		return err
	}
	// Some rows were made after the best epoch. They become zeros, which is how that epoch scored their keys, with a new row's state.
	return table.Scan(ctx, func(keys []uint64, _ []float32) error {
		rows, err := best.Lookup(ctx, keys)
		if err != nil {
			return err
		}
		return r.restoreRows(ctx, keys, rows)
	})
}
