package train

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/follow"
	"github.com/muster/muster/train/internal/metric"
)

const (
	// warnEvery is the least time between two notes about skipped rows.
	warnEvery = 10 * time.Second
	// metricsRest is how many times longer the coordinator rests from the recent rows' metrics than it takes to compute them.
	metricsRest = 20
)

// streamStatus gathers what a job that follows a stream reports.
type streamStatus struct {
	*fitting
	curves *curveRecorder

	mu     sync.Mutex
	recent metric.Scored
	// added says that recent has rows which the metrics lack.
	added        bool
	published    *job.Published
	publishError string
	// bad and lost count the rows that were skipped since the last note about them, and firstBad names one.
	bad, lost int64
	firstBad  string
	// lostFiles has the latest few lines on files that were passed over.
	lostFiles []string
	empty     emptyColumns

	// The rest belongs to the goroutine that reports.
	metrics            Metrics
	metricRows         int64
	metricNotes        []string
	metricsDue, warned time.Time
}

func (f *fitting) newStreamStatus() *streamStatus {
	f.firstPass = time.Now()
	return &streamStatus{fitting: f, curves: &curveRecorder{fitting: f, end: math.MaxInt64, step: unknownStep, at: f.firstPass}}
}

func (s *streamStatus) add(r streamResult) {
	s.curves.add(r.stepResult)
	// Only add writes s.empty, so it may read it without the lock.
	empty, lostColumns := s.empty.after(s.data.Encoding, r)
	for _, line := range slices.Concat(r.LostFiles, lostColumns) {
		s.note("warning: %s", line)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.empty = empty
	s.recent.Append(&r.Scored)
	s.recent.KeepLast(len(s.data.Encoding.Heads()), s.Config.Follow.RecentRows)
	s.added = s.added || len(r.Scored.Labels) > 0
	if s.bad == 0 && len(r.FirstBad) > 0 {
		s.firstBad = r.FirstBad[0].Error()
	}
	s.bad, s.lost = s.bad+r.Bad, s.lost+r.Lost
	const shown = 10
	s.lostFiles = append(s.lostFiles, r.LostFiles...)
	s.lostFiles = s.lostFiles[max(len(s.lostFiles)-shown, 0):]
}

func (s *streamStatus) setPublished(latest *job.Published, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.published, s.publishError = latest, ""
	if failure != nil {
		s.publishError = failure.Error()
	}
}

// measure brings the metrics up to the recent rows.
func (s *streamStatus) measure() {
	began := time.Now()
	s.mu.Lock()
	// Rows are only ever appended, so this copy's stay as they are.
	recent, added := s.recent, s.added
	s.added = false
	s.mu.Unlock()
	if !added {
		return
	}
	if s.data.retrieves() {
		s.metrics, s.metricRows = recent.SampledMetrics(), int64(len(recent.Weights))
		return
	}
	heads := s.data.Encoding.Heads()
	tallies := recent.Tallies(heads)
	s.metrics, s.metricRows, s.metricNotes = tallies.Metrics(heads), tallies.Rows, tallies.Notes(heads)
	s.metricsDue = time.Now().Add(metricsRest * time.Since(began))
}

// warn tells of the rows that were skipped since it last did.
func (s *streamStatus) warn() {
	s.mu.Lock()
	bad, lost, firstBad := s.bad, s.lost, s.firstBad
	s.bad, s.lost = 0, 0
	s.mu.Unlock()
	if bad > 0 {
		s.note("warning: bad rows skipped: %d, such as %s", bad, firstBad)
	}
	if lost > 0 {
		s.note("warning: records that the stream lost before they were trained on: %d", lost)
	}
	if bad+lost > 0 {
		s.warned = time.Now()
	}
}

// repeat calls a function at once and then after each pause, until ctx ends.
func repeat(ctx context.Context, pause time.Duration, call func()) error {
	for {
		call()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (f *following) keepReporting(ctx context.Context) error {
	return repeat(ctx, progressEvery, func() { f.reportStream(ctx, Stream{}) })
}

// reportLast reports once more as the job ends, as it has trained and published since the last time.
func (f *following) reportLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	f.status.metricsDue, f.status.warned = time.Time{}, time.Time{}
	f.reportStream(ctx, Stream{Last: true})
}

// reportStream tells the status, the curves and the observer how the job stands. It fills in the progress.
func (f *following) reportStream(ctx context.Context, progress Stream) {
	s := f.status
	// The counts are read after the lag, so with no lag they are complete.
	status := f.describe()
	if err := ps.Do(ctx, f.counter.ValueOp(&progress.Examples), f.badCounter.ValueOp(&progress.BadRows)); err != nil {
		// The feed itself reports a lost server.
		return
	}
	if time.Now().After(s.metricsDue) {
		s.measure()
	}
	if time.Since(s.warned) >= warnEvery {
		s.warn()
	}
	s.mu.Lock()
	status.Published, status.PublishError = s.published, s.publishError
	s.mu.Unlock()
	status.Metrics, status.MetricRows = s.metrics, s.metricRows
	job.Report(ctx, func(all *job.Status) {
		all.Progress.ExamplesApplied, all.Progress.BadRows = progress.Examples, progress.BadRows
		all.Following, all.MetricNotes = &status, s.metricNotes
	})
	if s.curves.reach(ctx, progress.Examples) {
		recordMetrics(ctx, "recent", progress.Examples, s.metrics)
	}
	if f.Observer.Stream != nil {
		progress.Following = status
		f.Observer.Stream(progress)
	}
}

// describe returns the lag, and the rest of what the source knows.
func (f *following) describe() (status job.Following) {
	f.cursor.whileListed(func() {
		progress := f.feed.Progress()
		f.source.Describe(&status, rangesOf(progress.Unfinished), rangesOf(progress.Uncovered))
	})
	f.status.mu.Lock()
	defer f.status.mu.Unlock()
	status.Problems = slices.Concat(status.Problems, f.status.lostFiles, f.status.empty.problems(f.data.Encoding))
	return status
}

// rangesOf lists each range of some pieces once.
func rangesOf(pieces []streamPiece) []follow.Range {
	ranges := make([]follow.Range, len(pieces))
	for i, piece := range pieces {
		ranges[i] = piece.Range
	}
	return slices.CompactFunc(ranges, func(a, b follow.Range) bool { return bytes.Equal(a.Where, b.Where) })
}

// oneAtATime returns an observer that several goroutines may tell of a stream.
func (o Observer) oneAtATime() Observer {
	var mu sync.Mutex
	return Observer{Note: locked(&mu, o.Note), Stream: locked(&mu, o.Stream)}
}

func locked[T any](mu *sync.Mutex, observe func(T)) func(T) {
	if observe == nil {
		return nil
	}
	return func(event T) {
		mu.Lock()
		defer mu.Unlock()
		observe(event)
	}
}
