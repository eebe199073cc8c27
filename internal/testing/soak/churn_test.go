package soak

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
	"github.com/muster/muster/job"
)

// addWorkers runs workers until the function that it returns is called.
func addWorkers(ctx context.Context, coordinatorAddr string, workers int) (leave func()) {
	ctx, cancel := context.WithCancel(ctx)
	network := &rpc.Network{Log: zap.NewNop(), Meter: new(meter.Meter)}
	joining := node.Config{
		Network: network, Join: coordinatorAddr, LostAfter: time.Minute, JoinTimeout: time.Minute, Level: zap.NewAtomicLevel(),
	}
	config := executor.Config{Config: joining, Slots: 1}
	var running sync.WaitGroup
	for range workers {
		// Its error only says that it was told to leave.
		running.Go(func() { _ = executor.Run(ctx, config) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func TestUnderWorkerChurnHeapGoroutinesAndLedgerLevelOff(t *testing.T) {
	const extra, warmUp = 4, 5
	waves := testkit.Size(40, 20)
	config := jobtest.Config(t, 1, 1)
	config.Access.Insecure, config.Cluster.Sockets = true, "tcp"
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		addr := status(t, config, "the status has nodes", func(s job.Status) bool { return len(s.Nodes) > 0 }).Nodes[0].Addr
		total := testkit.Must(c.Counter(ctx, "total"))
		var pushed, over atomic.Int64
		// A closure pushes and then stays until its wave is over, so every extra worker leaves in the middle of one.
		linger := jobtest.Calls(func(ctx context.Context, wave int) (int, error) {
			err := total.Add(ctx, 1)
			for pushed.Add(1); over.Load() <= int64(wave) && ctx.Err() == nil; {
				time.Sleep(time.Millisecond)
			}
			if err != nil {
				return 0, err
			}
			return 0, ctx.Err()
		})
		churn := func(waves int) {
			for range waves {
				leave := addWorkers(ctx, addr, extra)
				jobtest.Eventually(t, "the extra workers have joined", func() bool { return c.Workers() == 1+extra })
				pushed.Store(0)
				for range 1 + extra {
					testkit.Must(coordinator.Schedule(ctx, c, jobtest.Inline, linger(int(over.Load()))))
				}
				jobtest.Eventually(t, "every worker has pushed", func() bool { return pushed.Load() == 1+extra })
				leave()
				over.Add(1)
				jobtest.Check(c.Join(ctx))
				jobtest.Eventually(t, "the extra workers have gone", func() bool { return c.Workers() == 1 })
			}
		}
		churn(warmUp)
		ledger, heap, goroutines := checkpointBytes(ctx, t, config, c), restingHeap(), runtime.NumGoroutine()
		churn(waves)
		jobtest.Eventually(t, "their goroutines have ended", func() bool { return runtime.NumGoroutine() < goroutines+waves/2 })
		wantLevel(t, "the checkpoint's bytes", ledger, checkpointBytes(ctx, t, config, c), kib)
		// Gossip remembers the dead for a while, at under a kilobyte each.
		// An extra worker that stayed long enough to suspect one of them is itself held by that timer, for up to a minute.
		bound := heap + int64(waves)*extra*2*kib
		t.Logf("the heap's bytes: from %d to %d, with a bound of %d", heap, restingHeap(), bound)
		jobtest.Eventually(t, "the heap is within its bound", func() bool { return liveHeap() <= bound })
		wantCount(ctx, t, total, (warmUp+waves)*(1+extra))
	})
}
