package soak

import (
	"context"
	"testing"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

var addOne = closure.Register("soak.add", func(ctx context.Context, total ps.Counter) (struct{}, error) {
	return struct{}{}, total.Add(ctx, 1)
})

func TestManyClosuresLeaveMemoryAndTheLedgerLevel(t *testing.T) {
	warmUp, closures := testkit.Size(20_000, 2000), testkit.Size(100_000, 10_000)
	config := jobtest.Config(t, 2, 1)
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		total := testkit.Must(c.Counter(ctx, "total"))
		after := func(n int) (ledger, heap int64) {
			for range n {
				testkit.Must(coordinator.Schedule(ctx, c, addOne, total))
			}
			jobtest.Check(c.Join(ctx))
			return checkpointBytes(ctx, t, config, c), restingHeap()
		}
		ledgerBefore, heapBefore := after(warmUp)
		ledger, heap := after(closures)
		wantLevel(t, "the heap's bytes", heapBefore, heap, mib)
		wantLevel(t, "the checkpoint's bytes", ledgerBefore, ledger, kib)
		wantCount(ctx, t, total, warmUp+closures)
	})
}
