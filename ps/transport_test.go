package ps_test

import (
	"context"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func TestEveryTransportCarriesTheSameValues(t *testing.T) {
	for _, sharing := range []string{"auto", "never"} {
		for _, wire := range []string{"float32", "bfloat16"} {
			t.Run(sharing+"/"+wire, func(t *testing.T) {
				config := jobtest.Config(t, 1, 2)
				config.Cluster.SharedMemory, config.Cluster.Wire = sharing, wire
				jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
					trainOnSmallIntegers(ctx, t, c)
					if mapped := shm.Mapped(os.Getpid()); (mapped > 0) != (sharing == "auto" && runtime.GOOS == "linux") {
						t.Errorf("%d arenas are mapped", mapped)
					}
				})
				if mapped := shm.Mapped(os.Getpid()); mapped > 0 {
					t.Errorf("%d arenas have outlived the job", mapped)
				}
			})
		}
	}
}

// trainOnSmallIntegers pushes and pulls values that bfloat16 holds exactly, in calls that mix every layout of an op.
func trainOnSmallIntegers(ctx context.Context, t *testing.T, c *coordinator.Coordinator) {
	const rows, width, length, steps = 5001, 3, 700_001, 3
	table := testkit.Must(c.Table(ctx, "items", width, ps.SGD(1), ps.Constant(0)))
	dense, counter := testkit.Must(c.Dense(ctx, "w", length, ps.SGD(1))), testkit.Must(c.Counter(ctx, "count"))
	ids, gradient := make([]uint64, rows), make([]float32, length)
	for i := range ids {
		ids[i] = uint64(i)
	}
	for i := range gradient {
		gradient[i] = float32(i % 61)
	}
	var keys ps.Keys
	keys.Reset(ids)
	pulledRows, lookedUp, weights, count := make([]float32, rows*width), make([]float32, rows*width), make([]float32, length), int64(0)
	step := func(ctx context.Context, gradient []float32) error {
		return ps.Do(ctx, table.PushOp(&keys, gradient[:rows*width]), dense.PushOp(gradient), counter.AddOp(1),
			table.PullOp(&keys, pulledRows), counter.ValueOp(&count), dense.PullOp(weights), table.LookupOp(&keys, lookedUp))
	}
	for range steps - 1 {
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error { return step(ctx, gradient) }))
	}
	for _, at := range []int{0, length - 1} {
		diverged := slices.Clone(gradient)
		diverged[at] = float32(math.NaN())
		err := jobtest.Do(ctx, c, func(ctx context.Context) error { return step(ctx, diverged) })
		if !fault.HasReason(err, fault.Diverged) {
			t.Errorf("a NaN at %d gives %v", at, err)
		}
	}
	jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error { return step(ctx, gradient) }))
	want := make([]float32, length)
	for i, g := range gradient {
		want[i] = -steps * g
	}
	expect(t, "the dense variable", weights, want...)
	expect(t, "the rows that were pulled", pulledRows, want[:rows*width]...)
	expect(t, "the rows that were looked up", lookedUp, want[:rows*width]...)
	if count != steps {
		t.Errorf("the counter is %d", count)
	}
}
