package ps_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

// storedRows returns each row's weight, its one slot and its steps, and how many rows the scan has visited.
func storedRows(t *testing.T, from *ps.Checkpoint, table string) (rows map[uint64][3]float32, visited int) {
	rows = map[uint64][3]float32{}
	for partition := range from.Partitions() {
		testkit.NoError(t, from.Verify(t.Context(), partition))
		testkit.NoError(t, from.ScanTable(t.Context(), table, partition, func(r ps.Records) error {
			for i, id := range r.IDs {
				rows[id] = [3]float32{r.Weights[i], r.Slots[0][i], float32(r.Steps[i])}
			}
			visited += len(r.IDs)
			return nil
		}))
	}
	return rows, visited
}

func newest(t *testing.T, folder string) *ps.Checkpoint {
	return testkit.Must(ps.OpenCheckpoint(t.Context(), folder, testkit.Must(ps.NewestCheckpoint(t.Context(), folder))))
}

func TestACheckpointGivesTheSavedStateOrElseTheLatest(t *testing.T) {
	const count, length = 20_000, 10_000
	ids, ramp := make([]uint64, count), make([]float32, count)
	for i := range ramp {
		ids[i], ramp[i] = uint64(i), float32(i)
	}
	config := jobtest.Config(t, 1, 2)
	config.Cluster.Partitions, config.Checkpoint.Keep = 4, 1
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		optimizer, zero := ps.Momentum(1, 0.5), ps.Constant(0)
		latest := testkit.Must(c.Table(ctx, "latest", 1, optimizer, zero))
		saved := testkit.Must(c.Table(ctx, "saved", 1, optimizer, zero, ps.SaveState()))
		dense := testkit.Must(c.Dense(ctx, "dense", 2, optimizer))
		long := testkit.Must(c.Dense(ctx, "long", length, optimizer, ps.SaveState()))
		push := func(rows int) {
			jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
				jobtest.Check(latest.Push(ctx, ids[:rows], ramp[:rows]))
				jobtest.Check(saved.Push(ctx, ids[:rows], ramp[:rows]))
				jobtest.Check(long.Push(ctx, ramp[:length]))
				return dense.Push(ctx, []float32{2, 4})
			}))
		}
		// Only checkpoints of 64 MiB or more are stored as changes.
		ballast := testkit.Must(c.Table(ctx, "ballast", 1000, optimizer))
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error { return ballast.Set(ctx, ids[:9000], make([]float32, 9e6)) }))
		push(count)
		jobtest.Check(c.SaveWeights(ctx))
		jobtest.Check(c.Checkpoint(ctx))
		push(10)
		jobtest.Check(c.Checkpoint(ctx))
		if got := testkit.Must(saved.Saved().Lookup(ctx, []uint64{8, 9})); !slices.Equal(got, []float32{-8, -9}) {
			t.Errorf("the twin has %v", got)
		}
		asked := []uint64{9, count, 8}
		for table, want := range map[ps.Table]ps.Records{
			saved:         {IDs: asked, Slots: [][]float32{{13.5, 0, 12}}, Steps: []uint32{2, 0, 2}},
			saved.Saved(): {IDs: asked, Slots: [][]float32{{9, 0, 8}}, Steps: []uint32{1, 0, 1}},
		} {
			if got := testkit.Must(table.LookupState(ctx, asked)); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		now, then := testkit.Must(long.LookupState(ctx)), testkit.Must(long.Saved().LookupState(ctx))
		if now.Slots[0][9000] != 13500 || now.Steps[0] != 2 || !slices.Equal(then.Slots[0], ramp[:length]) || then.Steps[0] != 1 {
			t.Errorf("got %v and then %v, after %v and %v steps", then.Slots[0][:3], now.Slots[0][:3], then.Steps, now.Steps)
		}
	})
	from := newest(t, config.Out)
	latest, visited := storedRows(t, from, "latest")
	if len(latest) != count || visited <= count || latest[8] != [3]float32{-20, 12, 2} || latest[80] != [3]float32{-80, 80, 1} {
		t.Errorf("%d visits, with changes, gave %d rows, such as %v and %v", visited, len(latest), latest[8], latest[80])
	}
	if saved, _ := storedRows(t, from, "saved"); len(saved) != count || saved[8] != [3]float32{-8, 8, 1} {
		t.Errorf("%d saved rows, such as %v", len(saved), saved[8])
	}
	want := ps.Records{Weights: []float32{-5, -10}, Slots: [][]float32{{3, 6}}, Steps: []uint32{2}}
	if got := testkit.Must(from.ReadDense(t.Context(), "dense")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := testkit.Must(from.ReadDense(t.Context(), "long")); !slices.Equal(got.Slots[0], ramp[:length]) || got.Steps[0] != 1 {
		t.Errorf("the saved velocities begin %v, after %v steps", got.Slots[0][:3], got.Steps)
	}
	if size, optimizer := from.Describe("long"); size != length || optimizer != "momentum" {
		t.Errorf("got %d and %s", size, optimizer)
	}

	for _, path := range testkit.Must(filepath.Glob(config.Out + "/checkpoints/*/server-*")) {
		content := testkit.Must(os.ReadFile(path))
		content[len(content)-1]++
		testkit.NoError(t, os.WriteFile(path, content, 0o666))
	}
	if from.Verify(t.Context(), 3) == nil {
		t.Error("damage went unnoticed")
	}
}

func TestSetStateChangesNoWeightAndCreatesNoRow(t *testing.T) {
	const length = 10_000
	config := jobtest.Config(t, 1, 2)
	config.Cluster.Replicas = 2
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		table := testkit.Must(c.Table(ctx, "items", 2, ps.Momentum(1, 0.5)))
		dense := testkit.Must(c.Dense(ctx, "dense", length, ps.Momentum(1, 0.5)))
		velocities := make([]float32, length)
		for i := range velocities {
			velocities[i] = float32(-2 * i)
		}
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			jobtest.Check(table.Set(ctx, []uint64{1, 2}, []float32{10, 20, 30, 40}))
			state := ps.Records{IDs: []uint64{3, 2}, Slots: [][]float32{{8, 8, 2, 4}}, Steps: []uint32{1, 1}}
			jobtest.Check(table.SetState(ctx, state))
			jobtest.Check(table.Push(ctx, []uint64{1, 2}, make([]float32, 4)))
			jobtest.Check(dense.SetState(ctx, ps.Records{Slots: [][]float32{velocities}, Steps: []uint32{1}}))
			return dense.Push(ctx, make([]float32, length))
		}))
		rows, stored := testkit.Must(table.Lookup(ctx, []uint64{1, 2})), testkit.Must(table.Rows(ctx))
		if !slices.Equal(rows, []float32{10, 20, 29, 38}) || stored != 2 {
			t.Errorf("got %v, of %d rows", rows, stored)
		}
		for i, weight := range testkit.Must(dense.Lookup(ctx)) {
			if weight != float32(i) {
				t.Fatalf("weight %d is %v", i, weight)
			}
		}
		twoSlots := ps.Records{Slots: [][]float32{velocities, velocities}, Steps: []uint32{1}}
		if jobtest.Do(ctx, c, func(ctx context.Context) error { return dense.SetState(ctx, twoSlots) }) == nil {
			t.Error("another optimizer's state was taken")
		}
	})
}
