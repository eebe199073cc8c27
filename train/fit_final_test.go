package train

import (
	"context"
	"slices"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func TestRestoringAFullJointTableLeavesNoStartingValues(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		parts := []ps.Part{
			{Name: "linear", Width: 1, Optimizer: ps.Adagrad(1), Start: ps.Constant(5)},
			{Name: "embedding", Width: 2, Optimizer: ps.RowwiseAdagrad(1), Start: ps.Constant(5)},
		}
		joint, tables, err := c.JointTable(ctx, "rows", parts, ps.SaveState(), ps.MemoryBudget(256<<10))
		jobtest.Check(err)
		// Each call pushes to more new keys than the budget has room for.
		next := uint64(0)
		overfill := func() {
			jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
				for range 20 {
					keys := make([]uint64, 300)
					for i := range keys {
						keys[i] = next
						next++
					}
					if err := joint.Push(ctx, keys, slices.Repeat([]float32{1}, 3*len(keys))); err != nil {
						return err
					}
				}
				return nil
			}))
		}
		overfill()
		jobtest.Check(c.SaveWeights(ctx))
		overfill()
		jobtest.Check(variables{{Table: &tables[0], Joint: &joint}, {Table: &tables[1]}}.restore(ctx, c))

		var keys []uint64
		jobtest.Check(joint.Scan(ctx, func(page []uint64, _ []float32) error {
			keys = append(keys, page...)
			return nil
		}))
		for _, table := range tables {
			got, want := testkit.Must(table.Lookup(ctx, keys)), testkit.Must(table.Saved().Lookup(ctx, keys))
			if len(got) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s has other weights than its twin, in %d rows", table.Name(), len(keys))
			}
			state, saved := testkit.Must(table.LookupState(ctx, keys)), testkit.Must(table.Saved().LookupState(ctx, keys))
			if !slices.Equal(state.Slots[0], saved.Slots[0]) || !slices.Equal(state.Steps, saved.Steps) {
				t.Errorf("%s has another state than its twin", table.Name())
			}
		}
	})
}
