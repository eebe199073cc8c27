package coordinator_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

// published is a table whose row 1 counts the pushes, and its publication.
type published struct {
	*testing.T
	c     *coordinator.Coordinator
	store storage.Store
	table ps.Table
	count ps.Counter
	every atomic.Int64
	// stop ends the publication.
	stop func()

	mu      sync.Mutex
	latest  coordinator.Version
	failure error
}

func startPublishing(ctx context.Context, t *testing.T, c *coordinator.Coordinator) *published {
	p := &published{T: t, c: c, store: storage.Open(job.Folder(ctx)), count: testkit.Must(c.Counter(ctx, "count"))}
	p.table = testkit.Must(c.Table(ctx, "table", 1, ps.SGD(1), ps.Constant(0)))
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		ended <- c.Publish(ctx, coordinator.Publication{
			Variables: []coordinator.PublishedVariable{{Table: &p.table}}, Examples: p.count,
			Pace: func() (every, keep time.Duration) { return time.Duration(p.every.Load()), time.Hour },
			Report: func(latest coordinator.Version, failure error) {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.latest, p.failure = latest, failure
			},
		})
	}()
	p.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Publish returned %v", err)
		}
	})
	return p
}

func (p *published) push(ctx context.Context) {
	jobtest.Check(jobtest.Do(ctx, p.c, func(ctx context.Context) error {
		return errors.Join(p.table.Push(ctx, []uint64{1}, []float32{-1}), p.count.Add(ctx, 1))
	}))
}

func (p *published) reported() (coordinator.Version, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest, p.failure
}

// want waits for a sound version after the one given that has so many pushes, and checks its row.
func (p *published) want(after, pushes int64) (m *versions.Manifest) {
	p.Helper()
	var row []float32
	jobtest.Eventually(p.T, "there is a version", func() bool {
		latest, err := p.reported()
		if latest.Number <= after || latest.Examples != pushes || err != nil {
			return false
		}
		m, row, err = p.open(latest.Number)
		return err == nil
	})
	if len(row) != 1 || row[0] != float32(pushes) {
		p.Errorf("version %d has %v after %d pushes", m.Number, row, pushes)
	}
	return m
}

func (p *published) open(number int64) (m *versions.Manifest, row []float32, err error) {
	if m, err = versions.Read(p.Context(), p.store, number); err != nil {
		return nil, nil, err
	}
	chain, err := versions.Chain(p.Context(), p.store, m)
	if err != nil {
		return nil, nil, err
	}
	err = versions.Fold(p.Context(), p.store, m, chain, []versions.Variable{{Table: true, Size: 1}}, func(b versions.Block) error {
		row = append(row, b.Values...)
		return nil
	})
	return m, row, err
}

func TestPublishingOutlastsDamageAndAFolderThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	config := jobtest.Config(t, 1, 2)
	folder := filepath.Join(config.Out, versions.Folder)
	var last int64
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		p := startPublishing(ctx, t, c)
		defer p.stop()
		p.push(ctx)
		p.want(0, 1)
		p.push(ctx)
		m := p.want(0, 2)

		// The job is idle, so only its own check can bring the next version.
		jobtest.Check(os.WriteFile(filepath.Join(config.Out, m.Files()[0].Path()), []byte("rubbish"), 0o666))
		m = p.want(m.Number, 2)

		// A link that leads nowhere takes the folder's place.
		jobtest.Eventually(t, "the folder is blocked", func() bool {
			return os.RemoveAll(folder) == nil && os.Symlink("nowhere", folder) == nil
		})
		p.push(ctx)
		jobtest.Eventually(t, "the failure is reported", func() bool {
			_, failure := p.reported()
			return failure != nil
		})
		jobtest.Check(os.Remove(folder))
		m = p.want(m.Number, 3)

		p.every.Store(int64(time.Hour))
		p.push(ctx)
		p.stop()
		last = p.want(m.Number, 4).Number
		jobtest.Check(c.Checkpoint(ctx))
		if err := c.Publish(ctx, coordinator.Publication{}); err == nil {
			t.Error("an empty publication was taken")
		}
	})

	jobtest.Check(os.RemoveAll(folder))
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		p := startPublishing(ctx, t, c)
		defer p.stop()
		p.want(last, 4)
	})
}

func TestAVersionHasTheExactCountOnlyOnceItHasAllThatWasCounted(t *testing.T) {
	t.Parallel()
	jobtest.Run(t, jobtest.Config(t, 1, 2), func(ctx context.Context, c *coordinator.Coordinator) {
		p := startPublishing(ctx, t, c)
		defer p.stop()
		feed := testkit.Must(coordinator.OpenFeed[int](ctx, c, "events", &tally{}))
		// The piece stands for a push that has reached the counter's server, and not yet the table's.
		arrive := make(chan struct{})
		calls := jobtest.Calls(func(ctx context.Context, _ int) (int, error) {
			err := p.count.Add(ctx, 5)
			select {
			case <-arrive:
			case <-ctx.Done():
			}
			return 0, errors.Join(err, p.table.Push(ctx, []uint64{1}, []float32{-5}))
		})
		defer running(ctx, feed, coordinator.FeedOptions{}, func(_, event int) jobtest.Call { return calls(event) })()
		jobtest.Check(feed.Append(ctx, []byte("1"), 1))
		var early coordinator.Version
		jobtest.Eventually(t, "there is a version", func() bool {
			early, _ = p.reported()
			return early.Number > 0
		})
		if early.Examples >= 5 {
			t.Errorf("version %d claims %d examples, and has none of them", early.Number, early.Examples)
		}
		close(arrive)
		p.want(early.Number, 5)
	})
}
