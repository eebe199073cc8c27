package soak

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func TestASlowServerKeepsMemoryBounded(t *testing.T) {
	// Under the race detector, the gossip of 64 alone fills the cores.
	pushers := testkit.Size(64, 8)
	for _, load := range []struct {
		name                              string
		workers, slots, pushBytes, pushes int
		bound                             int64
	}{
		// A worker takes one push and the buffers of its connection's two ends, however much it has left to push.
		{"many pushers", pushers, 1, testkit.Size(128, 16) * kib, testkit.Size(2560, 128), int64(pushers) * (128*kib + 2*mib)},
		// However many pushes a worker has on their way, the server holds no more than its stream's window.
		{"one pusher with 128 slots", 1, 128, testkit.Size(mib, 32*kib), 128, 48 * mib},
	} {
		t.Run(load.name, func(t *testing.T) {
			config := jobtest.Config(t, load.workers, 1)
			// One lock, and Adam without vector instructions, make the server far slower than its sockets.
			config.Cluster.Slots, config.Cluster.Partitions, config.Cluster.Kernels = load.slots, 1, "go"
			jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
				weights := testkit.Must(c.Dense(ctx, "weights", load.pushBytes/4, ps.Adam(0.001)))
				total := testkit.Must(c.Counter(ctx, "total"))
				// The pushers share their gradient, so whatever the heap gains is on its way to the server.
				gradient := make([]float32, load.pushBytes/4)
				var started atomic.Int64
				together := make(chan struct{})
				push := jobtest.Calls(func(ctx context.Context, _ int) (int, error) {
					if started.Add(1) == int64(load.workers*load.slots) {
						close(together)
					}
					select {
					case <-together:
					case <-ctx.Done():
					}
					return 0, ps.Do(ctx, weights.PushOp(gradient), total.AddOp(1))
				})
				before := liveHeap()
				peak := peakHeap(func() {
					pass := coordinator.Pass{Name: "push", Pieces: load.pushes}
					jobtest.Check(coordinator.RunPass(ctx, c, pass, jobtest.Inline, push, nil))
				})
				wantLevel(t, "the heap's bytes", before, peak, load.bound)
				wantCount(ctx, t, total, load.pushes)
			})
		})
	}
}

// peakHeap samples the live heap while a function runs.
func peakHeap(run func()) int64 {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	result := make(chan int64, 1)
	go func() {
		peak := liveHeap()
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			peak = max(peak, liveHeap())
		}
		result <- peak
	}()
	run()
	stop()
	return <-result
}
