package coordinator_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

func TestAGroupFailsAloneAndIsFreed(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 2, 2), func(ctx context.Context, c *coordinator.Coordinator) {
		outer := testkit.Must(c.Counter(ctx, "count"))
		release := make(chan struct{})
		jobtest.Start(ctx, c, func(ctx context.Context) error {
			<-release
			return outer.Add(ctx, 1)
		})
		var inner ps.Counter
		var ended *coordinator.Coordinator
		err := c.Group(ctx, "trial", func(g *coordinator.Coordinator) error {
			inner, ended = testkit.Must(g.Counter(ctx, "count")), g
			jobtest.Check(coordinator.NewState[int](g, "step").Store(ctx, 1))
			jobtest.Check(coordinator.NewKept[int](g, "score").Store(ctx, 2))
			jobtest.Start(ctx, g, func(ctx context.Context) error { return errors.Join(inner.Add(ctx, 5), errors.New("bad trial")) })
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "bad trial") {
			t.Errorf("the group gave %v", err)
		}
		close(release)
		jobtest.Check(c.Join(ctx))
		if got := testkit.Must(outer.Value(ctx)); got != 1 {
			t.Errorf("the outer counter is %d", got)
		}
		if _, err := inner.Value(ctx); status.Code(err) != codes.NotFound {
			t.Errorf("the freed counter gave %v", err)
		}
		if _, err := coordinator.Schedule(ctx, ended, square, 1); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("scheduling in the ended group gave %v", err)
		}
		err = c.Group(ctx, "trial", func(g *coordinator.Coordinator) error {
			_, step, _ := coordinator.NewState[int](g, "step").Load()
			score, _, _ := coordinator.NewKept[int](g, "score").Load()
			if count := testkit.Must(testkit.Must(g.Counter(ctx, "count")).Value(ctx)); count != 0 || step || score != 2 {
				t.Errorf("a namesake has the count %d, a step: %v, and the score %d", count, step, score)
			}
			explode()
			return nil
		})
		if e, ok := errors.AsType[*coordinator.Error](err); !ok || !strings.Contains(e.Stack, "explode") {
			t.Errorf("the panicking group gave %v", err)
		}
	})
}

func TestAProgramThatSchedulesByHandResumesFromItsOwnCheckpoint(t *testing.T) {
	config := jobtest.Config(t, 2, 1)
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		counter, steps := testkit.Must(c.Counter(ctx, "count")), coordinator.NewState[int](c, "steps")
		release := make(chan struct{})
		jobtest.Start(ctx, c, func(ctx context.Context) error {
			<-release
			return counter.Add(ctx, 1)
		})
		if err := c.Checkpoint(ctx); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("a checkpoint before Join gave %v", err)
		}
		close(release)
		jobtest.Check(errors.Join(c.Join(ctx), steps.Store(ctx, 1), c.Checkpoint(ctx)))
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error { return counter.Add(ctx, 1) }))
		jobtest.Check(errors.Join(steps.Store(ctx, 2), coordinator.NewKept[int](c, "runs").Store(ctx, 1)))
	})
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		steps, _, _ := coordinator.NewState[int](c, "steps").Load()
		runs, _, _ := coordinator.NewKept[int](c, "runs").Load()
		if count := testkit.Must(testkit.Must(c.Counter(ctx, "count")).Value(ctx)); count != 1 || steps != 1 || runs != 1 {
			t.Errorf("the count is %d, the steps %d and the runs %d", count, steps, runs)
		}
		if !strings.Contains(c.Resumed(), "checkpoints/") {
			t.Errorf("it %s", c.Resumed())
		}
		if _, err := c.Table(ctx, "count", 4, ps.SGD(1)); err == nil || !strings.Contains(err.Error(), "kind counter, not kind table") {
			t.Errorf("declaring it as a table gave %v", err)
		}
	})
}

func TestOneGroupCannotVouchForAnother(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		jobtest.Check(c.Group(ctx, "trial", func(g *coordinator.Coordinator) error {
			counter := testkit.Must(g.Counter(ctx, "count"))
			jobtest.Check(jobtest.Do(ctx, g, func(ctx context.Context) error { return counter.Add(ctx, 1) }))
			if err := c.Checkpoint(ctx); status.Code(err) != codes.FailedPrecondition {
				t.Errorf("a checkpoint of a push whose progress is not stored gave %v", err)
			}
			return errors.Join(coordinator.NewState[int](g, "steps").Store(ctx, 1), c.Checkpoint(ctx))
		}))
	})
}

func TestAFailingProfileFallsBackAndIsCounted(t *testing.T) {
	config := jobtest.Config(t, 2, 1)
	config.NodeLabels = map[string]string{"zone": "a"}
	config.Scheduling.Profiles = map[string]coordinator.Profile{
		"here": {Labels: map[string]string{"zone": "a"}}, "nowhere": {Labels: map[string]string{"zone": "b"}},
		"broken": {Scorer: "explodes"},
	}
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		for _, profile := range []string{"here", "cached", "nowhere", "broken", "unknown"} {
			testkit.Must(testkit.Must(coordinator.Schedule(ctx, c, square, 2, coordinator.WithProfile(profile))).Fetch(ctx))
		}
	})
	if s := testkit.Must(job.ReadStatus(config.Out)); s.Fallbacks != 3 {
		t.Errorf("%d fallbacks were counted", s.Fallbacks)
	}
}

func init() {
	coordinator.RegisterScorer("explodes", func(coordinator.Candidate) (float64, bool) {
		explode()
		return 0, true
	})
}
