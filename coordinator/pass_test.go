package coordinator_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

func adding(counter ps.Counter) func(int) jobtest.Call {
	return jobtest.Calls(func(ctx context.Context, n int) (int, error) { return n, counter.Add(ctx, 1) })
}

func TestAPassRunsEachPieceAndOnlyOnce(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 3, 2), func(ctx context.Context, c *coordinator.Coordinator) {
		counter := testkit.Must(c.Counter(ctx, "count"))
		pass, sum := coordinator.Pass{Name: "train", Pieces: 200}, 0
		jobtest.Check(coordinator.RunPass(ctx, c, pass, jobtest.Inline, adding(counter), func(_, result int) { sum += result }))
		if err := coordinator.RunPass(ctx, c, pass, jobtest.Inline, adding(counter), nil); status.Code(err) != codes.AlreadyExists {
			t.Errorf("the same pass again gave %v", err)
		}
		pass.Epoch++
		jobtest.Check(coordinator.RunPass(ctx, c, pass, jobtest.Inline, adding(counter), nil))
		if got := testkit.Must(counter.Value(ctx)); got != 400 || sum != 199*200/2 {
			t.Errorf("the counter is %d, and the results add up to %d", got, sum)
		}
	})
}

func TestGatherMergesInPieceOrder(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 2, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		later := make(chan struct{})
		var once atomic.Bool
		calls := jobtest.Calls(func(_ context.Context, n int) (int, error) {
			if n == 0 {
				<-later
			} else if n == 9 && !once.Swap(true) {
				close(later)
			}
			return n, nil
		})
		var merged []int
		sumPass := coordinator.Pass{Name: "sum", Pieces: 100}
		jobtest.Check(coordinator.Gather(ctx, c, sumPass, jobtest.Inline, calls, func(_, result int) error {
			merged = append(merged, result)
			return nil
		}))
		if len(merged) != 100 || !slices.IsSorted(merged) {
			t.Errorf("merged %v", merged)
		}
	})
}

func TestASlowPieceIsStartedAgainAndCountsOnce(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 2, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		counter := testkit.Must(c.Counter(ctx, "count"))
		var tries atomic.Int64
		calls := jobtest.Calls(func(ctx context.Context, n int) (int, error) {
			err := counter.Add(ctx, 1)
			if n == 19 && tries.Add(1) == 1 {
				return 0, untilCancelled(ctx)
			}
			return 0, err
		})
		jobtest.Check(coordinator.RunPass(ctx, c, coordinator.Pass{Name: "train", Pieces: 20}, jobtest.Inline, calls, nil))
		if got := testkit.Must(counter.Value(ctx)); got != 20 || tries.Load() < 2 {
			t.Errorf("the counter is %d after %d tries", got, tries.Load())
		}
	})
}

func TestAFailedPassLeavesTheQueueAlone(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 2, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		calls := jobtest.Calls(func(_ context.Context, n int) (int, error) {
			if n == 30 {
				return 0, errors.New("piece 30 is bad")
			}
			return 0, nil
		})
		err := coordinator.RunPass(ctx, c, coordinator.Pass{Name: "train", Pieces: 1000}, jobtest.Inline, calls, nil)
		if err == nil || !strings.Contains(err.Error(), "piece 30 is bad") {
			t.Errorf("got %v", err)
		}
		if err := c.Join(ctx); err != nil {
			t.Errorf("Join gave %v", err)
		}
		invalid := []coordinator.Pass{{Pieces: 1}, {Name: "a", Pieces: -1}, {Name: "b", Pieces: 1, Rate: func(int) float32 { return 0 }}}
		for _, pass := range invalid {
			if err := coordinator.RunPass(ctx, c, pass, jobtest.Inline, calls, nil); status.Code(err) != codes.InvalidArgument {
				t.Errorf("pass %q gave %v", pass.Name, err)
			}
		}
	})
}

// descend trains in rounds whose last is partial, stopping the job at a piece if stop is set.
func descend(t *testing.T, config job.Config, stopAt int) (weights []float32, count int64) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := job.InProcess(ctx, config, func(ctx context.Context, c *coordinator.Coordinator) error {
		w := testkit.Must(c.Dense(ctx, "w", 20_000, ps.Adagrad(0.1), ps.Normal(1)))
		counter := testkit.Must(c.Counter(ctx, "count"))
		calls := jobtest.Calls(func(ctx context.Context, n int) (int, error) {
			if n == stopAt {
				stop()
				return 0, untilCancelled(ctx)
			}
			gradient, err := w.Pull(ctx)
			random := rand.New(rand.NewPCG(uint64(n), 0))
			for i := range gradient {
				gradient[i] *= random.Float32()
			}
			return 0, errors.Join(err, ps.Do(ctx, w.PushOp(gradient), counter.AddOp(1)))
		})
		pass := coordinator.Pass{Name: "train", Pieces: 43, Round: 5, Rate: func(piece int) float32 { return 1 / float32(piece+1) }}
		if err := coordinator.RunPass(ctx, c, pass, jobtest.Inline, calls, nil); err != nil {
			return err
		}
		weights, count = testkit.Must(w.Pull(ctx)), testkit.Must(counter.Value(ctx))
		return nil
	})
	if stopped := errors.Is(err, context.Canceled); stopped != (stopAt >= 0) || err != nil && !stopped {
		t.Fatalf("the job ended with %v", err)
	}
	return weights, count
}

func TestRoundsGiveTheSameBitsOnAnyClusterAndAcrossAStop(t *testing.T) {
	want, _ := descend(t, jobtest.Config(t, 1, 1), -1)
	config := jobtest.Config(t, 4, 3)
	descend(t, config, 22)
	config.Cluster.Servers = 2
	if got, count := descend(t, config, -1); count != 43 || !slices.Equal(got, want) {
		t.Errorf("the counter is %d, and the weights are equal: %v", count, slices.Equal(got, want))
	}
}

func TestAStoppedPassResumesAndCountsExactly(t *testing.T) {
	config := jobtest.Config(t, 2, 2)
	var ran, count int64
	run := func(stopAt int) error {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		return job.InProcess(ctx, config, func(ctx context.Context, c *coordinator.Coordinator) error {
			counter := testkit.Must(c.Counter(ctx, "count"))
			calls := jobtest.Calls(func(ctx context.Context, n int) (int, error) {
				err := counter.Add(ctx, 1)
				if n == stopAt {
					stop()
					return 0, untilCancelled(ctx)
				}
				return 0, err
			})
			ran = 0
			pass := coordinator.Pass{Name: "train", Pieces: 300}
			err := coordinator.RunPass(ctx, c, pass, jobtest.Inline, calls, func(int, int) { ran++ })
			count, _ = counter.Value(ctx)
			return err
		})
	}
	if err := run(200); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if err := run(-1); err != nil || count != 300 || ran == 0 || ran == 300 {
		t.Errorf("the counter is %d after %d more pieces: %v", count, ran, err)
	}
}
