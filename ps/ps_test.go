package ps_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func TestMain(m *testing.M) { jobtest.Main(m) }

func onCluster(t *testing.T, program func(context.Context, *coordinator.Coordinator)) {
	t.Helper()
	jobtest.Run(t, jobtest.Config(t, 1, 3), program)
}

func expect(t *testing.T, what string, got []float32, want ...float32) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %.12v, want %.12v", what, got[:min(len(got), 12)], want[:min(len(want), 12)])
	}
}

func TestTableRows(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		table := testkit.Must(c.Table(ctx, "items", 3, ps.SGD(1), ps.Constant(1)))
		ids := []uint64{0, math.MaxUint64, 0}
		expect(t, "a pull of absent rows", testkit.Must(table.Pull(ctx, ids[:1])), 1, 1, 1)
		expect(t, "a lookup after that pull", testkit.Must(table.Lookup(ctx, ids[:1])), 0, 0, 0)
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			return table.Push(ctx, ids, []float32{1, 2, 3, 4, 5, 6, 10, 10, 10})
		}))
		expect(t, "after a push", testkit.Must(table.Pull(ctx, ids)), -10, -11, -12, -3, -4, -5, -10, -11, -12)
		jobtest.Check(c.SaveWeights(ctx))
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			return table.Set(ctx, ids, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9})
		}))
		expect(t, "after a set", testkit.Must(table.Lookup(ctx, ids[:2])), 7, 8, 9, 4, 5, 6)
		expect(t, "the saved twin", testkit.Must(table.Saved().Lookup(ctx, ids[:1])), -10, -11, -12)
		expect(t, "no ids", testkit.Must(table.Pull(ctx, nil)))
	})
}

func TestABatchOfManyMessagesArrivesWhole(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		const rows, width, length = 60_000, 17, 2_000_003
		table := testkit.Must(c.Table(ctx, "items", width, ps.SGD(1), ps.Constant(0)))
		dense := testkit.Must(c.Dense(ctx, "w", length, ps.SGD(1)))
		ids, gradient, want := make([]uint64, rows), make([]float32, length), map[uint64]float32{}
		for i := range ids {
			ids[i] = uint64(i) * 7919
		}
		for i := range gradient {
			gradient[i] = float32(i)
		}
		var keys ps.Keys
		keys.Reset(ids)
		pulledRows, pulledDense := make([]float32, rows*width), make([]float32, length)
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			return ps.Do(ctx, dense.PullOp(pulledDense), table.PullOp(&keys, pulledRows),
				table.PushOp(&keys, gradient[:rows*width]), dense.PushOp(gradient))
		}))
		for i, g := range gradient {
			if pulledDense[i] != -g || i < len(pulledRows) && pulledRows[i] != -g {
				t.Fatalf("the reads of a call miss its writes at %d", i)
			}
		}
		for place, id := range keys.IDs() {
			want[id] = -float32(place * width)
		}
		scanned := map[uint64]float32{}
		jobtest.Check(table.Scan(ctx, func(ids []uint64, rows []float32) error {
			for i, id := range ids {
				scanned[id] = rows[i*width]
			}
			return nil
		}))
		if n := testkit.Must(table.Rows(ctx)); n != rows || !maps.Equal(scanned, want) {
			t.Errorf("the table has %d rows, and a scan found %d", n, len(scanned))
		}
	})
}

func TestAdmissionCountsRepeatsWithinABatch(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		table := testkit.Must(c.Table(ctx, "items", 2, ps.SGD(1), ps.Constant(0), ps.AdmitAfter(3)))
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			return table.Push(ctx, []uint64{1, 2, 1, 2, 1}, slices.Repeat([]float32{1}, 10))
		}))
		expect(t, "ids seen three times and twice", testkit.Must(table.Lookup(ctx, []uint64{1, 2})), -3, -3, 0, 0)
	})
}

func TestEachOptimizerReachesTheServersWithItsSettings(t *testing.T) {
	// Two steps from 0 with the gradient 2, worked out by hand.
	cases := map[string]struct {
		optimizer ps.Optimizer
		want      float64
	}{
		"sgd":      {ps.SGD(0.5), -2},
		"momentum": {ps.Momentum(0.5, 0.25), -1 - 1.25},
		"adagrad":  {ps.AdagradWith(0.5, 5, 1), -1/(3.0+1) - 1/(math.Sqrt(13)+1)},
		"adam":     {ps.AdamWith(0.5, 0.5, 0.75, 2), 2 * -0.5 * 2 / (2 + 2)},
		"ftrl":     {ps.FTRL(0.5, 1, 1, 2), -(4 + (math.Sqrt(8)-2)/0.5/8 - 1) / ((1+math.Sqrt(8))/0.5 + 2)},
	}
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		for name, test := range cases {
			w := testkit.Must(c.Dense(ctx, name, 1, test.optimizer))
			jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
				return errors.Join(w.Push(ctx, []float32{2}), w.Push(ctx, []float32{2}))
			}))
			if got := testkit.Must(w.Pull(ctx))[0]; math.Abs(float64(got)-test.want) > 1e-6 {
				t.Errorf("%s: got %v, want %v", name, got, test.want)
			}
		}
	})
}

func TestABadPushFailsItsClosureEvenIfIgnored(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		table, dense := testkit.Must(c.Table(ctx, "items", 2, ps.SGD(1))), testkit.Must(c.Dense(ctx, "w", 2, ps.SGD(1)))
		counter := testkit.Must(c.Counter(ctx, "count"))
		nan := float32(math.NaN())
		for want, push := range map[string]func(context.Context) error{
			"diverged":          func(ctx context.Context) error { return ps.Do(ctx, counter.AddOp(1), dense.PushOp([]float32{0, nan})) },
			"needs 2 floats":    func(ctx context.Context) error { return dense.Push(ctx, []float32{1}) },
			"needs 4 floats":    func(ctx context.Context) error { return table.Push(ctx, []uint64{1, 2}, []float32{1}) },
			"handle is empty":   func(ctx context.Context) error { return ps.Counter{}.Add(ctx, 1) },
			"can only be read":  func(ctx context.Context) error { return dense.Saved().Push(ctx, []float32{1, 1}) },
			"was given nil key": func(ctx context.Context) error { return ps.Do(ctx, table.PushOp(nil, nil)) },
		} {
			err := jobtest.Do(ctx, c, func(ctx context.Context) error {
				_, _ = push(ctx), counter.Add(ctx, 1)
				return nil
			})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if got := testkit.Must(counter.Value(ctx)); got != 0 {
			t.Errorf("the counter is %d", got)
		}
	})
}

func TestOnlyARunningClosureWrites(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		counter := testkit.Must(c.Counter(ctx, "count"))
		var returned context.Context
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			returned = context.WithoutCancel(ctx)
			return counter.Add(ctx, math.MaxInt64)
		}))
		callers := map[string]context.Context{"the program": ctx, "a stranger": t.Context(), "a closure that has returned": returned}
		for who, ctx := range callers {
			if err := counter.Add(ctx, -1); status.Code(err) != codes.FailedPrecondition {
				t.Errorf("%s got %v", who, err)
			}
		}
		if got := testkit.Must(counter.Value(ctx)); got != math.MaxInt64 {
			t.Errorf("the counter is %d", got)
		}
	})
}

func TestANarrowWireRoundsOnlyWhatTrainingMoves(t *testing.T) {
	config := jobtest.Config(t, 1, 2)
	config.Cluster.Wire = "bfloat16"
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		// bfloat16 has 8 bits of precision, so 257 is a tie that rounds down and 259 one that rounds up.
		const huge = math.MaxFloat32
		table, dense := testkit.Must(c.Table(ctx, "items", 3, ps.SGD(1))), testkit.Must(c.Dense(ctx, "w", 3, ps.SGD(1)))
		counter := testkit.Must(c.Counter(ctx, "count"))
		var keys ps.Keys
		keys.Reset([]uint64{7})
		pulled, lookedUp, count := make([]float32, 3), make([]float32, 3), int64(0)
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			return ps.Do(ctx, table.SetOp(&keys, []float32{257, 259, huge}), dense.PushOp([]float32{257, 259, -1}), counter.AddOp(257),
				table.PullOp(&keys, pulled), table.LookupOp(&keys, lookedUp), counter.ValueOp(&count))
		}))
		expect(t, "a worker's pull", pulled, 256, 260, math.Float32frombits(0x7f7f0000))
		expect(t, "a worker's lookup", lookedUp, 257, 259, huge)
		expect(t, "the program's pull", testkit.Must(table.Pull(ctx, keys.IDs())), 257, 259, huge)
		expect(t, "after a push", testkit.Must(dense.Pull(ctx)), -256, -260, 1)
		if count != 257 {
			t.Errorf("the counter is %d", count)
		}
	})
}

type handles struct {
	Table   ps.Table
	Dense   ps.Dense
	Counter ps.Counter
}

var returnHandles = closure.Register("handles", func(_ context.Context, h handles) (handles, error) { return h, nil })

func TestHandlesTravel(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		sent := handles{
			testkit.Must(c.Table(ctx, "items", 2, ps.SGD(1), ps.AdmitAfter(2))).Saved(),
			testkit.Must(c.Dense(ctx, "w", 5, ps.SGD(1))), testkit.Must(c.Counter(ctx, "count")),
		}
		if got := testkit.Must(testkit.Must(coordinator.Schedule(ctx, c, returnHandles, sent)).Fetch(ctx)); got != sent {
			t.Errorf("got %v, want %v", got, sent)
		}
	})
}
