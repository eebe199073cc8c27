package coordinator_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

// tally is the cursor of a log whose events are 1, 2, 3 and so on. A change is how many more were taken.
type tally struct{ taken int }

func (c *tally) Apply(change []byte) error {
	more, err := strconv.Atoi(string(change))
	c.taken += more
	return err
}

func (c *tally) Snapshot() ([]byte, error) { return []byte(strconv.Itoa(c.taken)), nil }

func (c *tally) Restore(snapshot []byte) error { return c.Apply(snapshot) }

// following is a feed that adds each event to a counter.
type following struct {
	*coordinator.Feed[int]
	tally
	sum ps.Counter
}

func follow(ctx context.Context, c *coordinator.Coordinator) *following {
	f := &following{sum: testkit.Must(c.Counter(ctx, "sum"))}
	f.Feed = testkit.Must(coordinator.OpenFeed[int](ctx, c, "events", &f.tally))
	return f
}

// run starts the feed, and returns a function that ends it.
func (f *following) run(ctx context.Context, options coordinator.FeedOptions) (stop func()) {
	calls := jobtest.Calls(func(ctx context.Context, event int) (int, error) { return 0, f.sum.Add(ctx, int64(event)) })
	return running(ctx, f.Feed, options, func(_, event int) jobtest.Call { return calls(event) })
}

func running[P any](ctx context.Context, feed *coordinator.Feed[P], o coordinator.FeedOptions, args func(int, P) jobtest.Call) func() {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- coordinator.RunFeed(ctx, feed, o, jobtest.Inline, args, nil) }()
	return func() {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			panic(err)
		}
	}
}

func (f *following) take(ctx context.Context, count int) error {
	var events []int
	for i := range count {
		events = append(events, f.taken+1+i)
	}
	return f.Append(ctx, []byte(strconv.Itoa(count)), events...)
}

func (f *following) catchUp(ctx context.Context, t *testing.T) {
	t.Helper()
	jobtest.Eventually(t, "every piece has finished", func() bool { return len(f.Progress().Unfinished) == 0 })
	if got, want := testkit.Must(f.sum.Value(ctx)), int64(f.taken*(f.taken+1)/2); got != want {
		t.Errorf("%d events add up to %d, want %d", f.taken, got, want)
	}
}

func TestAFeedResumesWithItsPiecesAndRounds(t *testing.T) {
	for _, round := range []int{0, 4} {
		config := jobtest.Config(t, 2, 2)
		config.Checkpoint.Keep = 2
		jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
			f := follow(ctx, c)
			stop := f.run(ctx, coordinator.FeedOptions{Round: round})
			jobtest.Check(errors.Join(f.take(ctx, 6), f.take(ctx, 0), f.take(ctx, 1)))
			f.catchUp(ctx, t)
			jobtest.Check(c.Checkpoint(ctx))
			jobtest.Check(errors.Join(f.take(ctx, 2), f.take(ctx, 5)))
			f.catchUp(ctx, t)
			stop()
			if err := f.take(ctx, 1); err == nil || f.taken != 14 {
				t.Errorf("a feed that had ended gave %v, and its cursor is at %d", err, f.taken)
			}
		})
		jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
			f := follow(ctx, c)
			later := []int{8, 9, 10, 11, 12, 13, 14}
			if p := f.Progress(); p.Stored != 14 || f.taken != 14 || !slices.Equal(p.Unfinished, later) ||
				!slices.Equal(p.Uncovered, later) {
				t.Errorf("it resumed at %d with %+v", f.taken, p)
			}
			defer f.run(ctx, coordinator.FeedOptions{Round: round})()
			jobtest.Check(f.take(ctx, 3))
			f.catchUp(ctx, t)
			for _, want := range []int{10, 0} {
				jobtest.Check(c.Checkpoint(ctx))
				if got := f.Progress().Uncovered; len(got) != want {
					t.Errorf("%v are uncovered, want %d", got, want)
				}
			}
		})
	}
}

func TestAFeedsBacklogIsBoundedAndAHungPieceHoldsUpNothing(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 2, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		f := follow(ctx, c)
		jobtest.Check(f.take(ctx, 1024))
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		if err := f.take(brief, 1); !errors.Is(err, context.DeadlineExceeded) || f.taken != 1024 {
			t.Errorf("with a full backlog Append gave %v, and the cursor is at %d", err, f.taken)
		}
		var hung atomic.Bool
		calls := jobtest.Calls(func(ctx context.Context, event int) (int, error) {
			err := f.sum.Add(ctx, int64(event))
			if !hung.Swap(true) {
				<-ctx.Done()
			}
			return 0, err
		})
		defer running(ctx, f.Feed, coordinator.FeedOptions{}, func(_, event int) jobtest.Call { return calls(event) })()
		jobtest.Check(f.take(ctx, 1))
		f.catchUp(ctx, t)
		if _, err := coordinator.OpenFeed[int](ctx, c, "events", &tally{}); status.Code(err) != codes.AlreadyExists {
			t.Errorf("opening it again gave %v", err)
		}
	})
}

func TestAFullFeedSaysWhyItWaitsAndTakesItsOwnCheckpoints(t *testing.T) {
	config := jobtest.Config(t, 1, 1)
	config.Checkpoint.Every, config.Checkpoint.Keep = 0, 1
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		inTheWay := filepath.Join(config.Out, "checkpoints")
		jobtest.Check(os.WriteFile(inTheWay, nil, 0o666))
		feed := testkit.Must(coordinator.OpenFeed[[]byte](ctx, c, "large", &tally{}))
		calls := jobtest.Calls(func(context.Context, int) (int, error) { return 0, nil })
		defer running(ctx, feed, coordinator.FeedOptions{}, func(piece int, _ []byte) jobtest.Call { return calls(piece) })()
		half := make([]byte, 32<<20)
		jobtest.Check(feed.Append(ctx, []byte("2"), half, half))
		appended := make(chan error, 1)
		go func() { appended <- feed.Append(ctx, []byte("1"), nil) }()
		jobtest.Eventually(t, "the status blames the checkpoints", func() bool {
			s, _ := job.ReadStatus(config.Out)
			return s.CheckpointError != "" && strings.HasPrefix(s.Waiting, "waiting for checkpoints") &&
				strings.HasSuffix(s.Waiting, s.CheckpointError)
		})
		jobtest.Check(os.Remove(inTheWay))
		jobtest.Check(<-appended)
		if p := feed.Progress(); p.Stored != 3 || len(p.Uncovered) > 1 {
			t.Errorf("%d of %d pieces are uncovered", len(p.Uncovered), p.Stored)
		}
	})
}
