package worker_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/worker"
)

func TestMain(m *testing.M) { jobtest.Main(m) }

type file struct{ closed *atomic.Int64 }

func (f file) Close() error {
	f.closed.Add(1)
	return nil
}

func files(opened, closed *atomic.Int64) *worker.Resource[int, file] {
	return worker.NewResource(func(context.Context, int) (file, error) {
		opened.Add(1)
		return file{closed}, nil
	})
}

func runEach(ctx context.Context, c *coordinator.Coordinator, name string, pieces int, f func(context.Context, int) error) {
	calls := jobtest.Calls(func(ctx context.Context, n int) (int, error) { return 0, f(ctx, n) })
	jobtest.Check(coordinator.RunPass(ctx, c, coordinator.Pass{Name: name, Pieces: pieces}, jobtest.Inline, calls, nil))
}

func TestAResourceIsOpenedOncePerWorkerAndClosedAtTheEnd(t *testing.T) {
	var opened, closed atomic.Int64
	resource, config := files(&opened, &closed), jobtest.Config(t, 3, 1)
	config.Cluster.Slots = 4
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		runEach(ctx, c, "read", 300, func(ctx context.Context, _ int) error {
			_, err := resource.Get(ctx, 0)
			// Otherwise two workers could finish the pass while the third is slow to start.
			for err == nil && opened.Load() < 3 {
				time.Sleep(time.Millisecond)
				err = ctx.Err()
			}
			return err
		})
		if _, err := resource.Get(ctx, 0); err == nil {
			t.Error("the program got a worker's resource")
		}
	})
	jobtest.Eventually(t, "the resources are closed", func() bool { return closed.Load() >= 3 })
	if opened.Load() != 3 || closed.Load() != 3 {
		t.Errorf("opened %d and closed %d", opened.Load(), closed.Load())
	}
}

func TestStaleResourcesAreClosedButNotWhileInUse(t *testing.T) {
	var opened, closed atomic.Int64
	resource := files(&opened, &closed)
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		var closedInUse int64
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			for key := range 100 {
				testkit.Must(resource.Get(ctx, key))
			}
			closedInUse = closed.Load()
			return nil
		}))
		if closedInUse != 0 || closed.Load() != 100-64 {
			t.Errorf("closed %d in use, and %d afterwards", closedInUse, closed.Load())
		}
	})
}

func TestAFailedOpenIsTriedAgain(t *testing.T) {
	var tries atomic.Int64
	resource := worker.NewResource(func(context.Context, string) (int64, error) {
		switch try := tries.Add(1); try {
		case 1:
			return 0, errors.New("not yet")
		case 2:
			panic("nor now")
		default:
			return try, nil
		}
	})
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		for try, fails := range []bool{true, true, false, false} {
			err := jobtest.Do(ctx, c, func(ctx context.Context) error {
				_, err := resource.Get(ctx, "data")
				return err
			})
			if (err != nil) != fails {
				t.Errorf("try %d gave %v", try+1, err)
			}
		}
	})
	if tries.Load() != 3 {
		t.Errorf("it was opened %d times", tries.Load())
	}
}

type parsed int

func (p parsed) Bytes() int { return int(p) }

func TestTheCacheKeepsWithinItsBudget(t *testing.T) {
	config := jobtest.Config(t, 1, 1)
	config.Cluster.CacheBytes = 10<<20 + 10_000
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		loads := func(name string, pieces int) int64 {
			var n atomic.Int64
			runEach(ctx, c, name, pieces, func(ctx context.Context, piece int) error {
				_, err := worker.Cached(ctx, fmt.Sprint(piece), func() (parsed, error) {
					n.Add(1)
					return 1 << 20, nil
				})
				return err
			})
			return n.Load()
		}
		if first, second := loads("a", 10), loads("b", 10); first != 10 || second != 0 {
			t.Errorf("ten pieces that fit were loaded %d times and then %d", first, second)
		}
		if _, again := loads("c", 30), loads("d", 30); again < 20 {
			t.Errorf("only %d of 30 pieces were loaded again, with room for 10", again)
		}
	})
}
