package train_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// follower is a trial that follows a folder in the background.
type follower struct {
	*trial
	t      *testing.T
	folder string
	files  int

	cancel context.CancelFunc
	ended  chan struct{}
	err    error

	mu     sync.Mutex
	latest train.Stream
	lines  []string
}

func newFollower(t *testing.T) *follower { return following(t, newTrial(t, "rows.csv")) }

func following(t *testing.T, r *trial) *follower {
	f := &follower{trial: r, t: t, folder: t.TempDir()}
	r.Config.Data.Train, r.Config.Data.Follow = []string{f.folder}, true
	r.Config.Follow.SampleWait, r.Config.Follow.Quiet, r.Config.Publish.Every = 0, 0, 100*time.Millisecond
	r.Observer.Stream = func(s train.Stream) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.latest = s
	}
	r.Observer.Note = func(line string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.lines = append(f.lines, line)
	}
	return f
}

// move renames a file into the folder, and returns its new path.
func (f *follower) move(path string) string {
	f.files++
	to := filepath.Join(f.folder, fmt.Sprintf("part-%03d%s", f.files, filepath.Ext(path)))
	testkit.NoError(f.t, os.Rename(path, to))
	return to
}

func (f *follower) add(text string) { f.move(write(f.t, "rows.csv", text)) }

func (f *follower) start() *follower {
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(f.t.Context())
	f.ended, f.latest, f.lines = make(chan struct{}), train.Stream{}, nil
	j, ended := f.Job, f.ended
	go func() {
		defer close(ended)
		f.err = job.InProcess(ctx, f.cluster, j.Run)
	}()
	f.t.Cleanup(func() { <-ended })
	return f
}

func (f *follower) stop() {
	f.t.Helper()
	f.cancel()
	if err := f.failure(); !errors.Is(err, context.Canceled) {
		f.t.Fatalf("a stop gave %v", err)
	}
}

func (f *follower) failure() error {
	f.t.Helper()
	select {
	case <-f.ended:
	case <-time.After(time.Minute):
		f.t.Fatalf("the job has not ended; it said:\n%s", f.said())
	}
	return f.err
}

func (f *follower) said() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.lines, "\n")
}

func (f *follower) await(what string, ready func(train.Stream) bool) train.Stream {
	f.t.Helper()
	for deadline := time.After(time.Minute); ; {
		f.mu.Lock()
		s := f.latest
		f.mu.Unlock()
		if ready(s) {
			return s
		}
		select {
		case <-f.ended:
			f.t.Fatalf("the job ended with %v before %s", f.err, what)
		case <-deadline:
			f.t.Fatalf("waited for %s, and have %+v; the job said:\n%s", what, s, f.said())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// awaitExamples waits for a version with so many examples and no lag, and checks that there are no more.
func (f *follower) awaitExamples(n int64) train.Stream {
	f.t.Helper()
	s := f.await(fmt.Sprint(n, " examples"), func(s train.Stream) bool {
		return s.Published != nil && s.Published.Examples >= n && s.Examples >= n && s.LagFiles == 0
	})
	if s.Examples != n || s.Published.Examples != n {
		f.t.Fatalf("the job has %d examples and has published %d, want %d", s.Examples, s.Published.Examples, n)
	}
	return s
}

func (f *follower) awaitWaiting(text string) {
	f.t.Helper()
	f.await("a wait for "+text, func(train.Stream) bool {
		status, _ := job.ReadStatus(f.Out)
		return strings.Contains(status.Waiting, text)
	})
}

// startFrom makes the job a warm start, which takes no sample.
func (f *follower) startFrom(dir string) *follower {
	f.Config.Train.InitFrom, f.Config.Follow.SampleWait = dir, train.Defaults().Follow.SampleWait
	return f.start()
}

func TestAStreamIsLearnedInEveryTask(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, task, metric string
		least, most        float64
		change             func(*train.Config)
	}{
		{"binary", "binary", "auc", 0.93, 1, func(c *train.Config) { c.Data.Group = "shop" }},
		{"multiclass", "multiclass", "accuracy", 0.75, 1, func(*train.Config) {}},
		{"regression in sync mode", "regression", "rmse", 250, 700, func(c *train.Config) { c.Train.Mode = "sync" }},
		// With so little to go by, a score or a weight that was not corrected for the sampling would be far off.
		{"sampled negatives", "binary", "calibration", 0.85, 1.15, func(c *train.Config) {
			c.Data.SampleNegatives, c.Data.Ignore = 0.25, []string{"shop", "price"}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newFollower(t)
			f.Config.Follow.RecentRows = 2000
			c.change(&f.Config)
			f.move(table(t, c.task, 9001, 1))
			f.start().awaitExamples(9001)
			f.move(table(t, c.task, 4000, 2))
			f.awaitExamples(13001)
			f.stop()
			s := f.latest
			if got := s.Metrics[c.metric]; !(got >= c.least && got <= c.most) || s.MetricRows != 2000 {
				t.Errorf("the last %d rows have %v", s.MetricRows, s.Metrics)
			}
			if _, grouped := s.Metrics["group_auc"]; grouped != (f.Config.Data.Group != "") {
				t.Errorf("the metrics are %v", s.Metrics)
			}
		})
	}
}

// The labels are noise, and each row has an id of its own, so only a score from after the step could tell them.
func TestAStreamsRowsAreScoredBeforeTheyAreTrainedOn(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	text.WriteString("event,y\n")
	for i := range 3000 {
		fmt.Fprintf(&text, "e%d,%d\n", i, i*i/7%2)
	}
	f := newFollower(t)
	f.Config.Model.Type, f.Config.Data.Categorical, f.Config.Train.LearningRate = "linear", []string{"event"}, 0.5
	f.add(text.String())
	f.start().awaitExamples(3000)
	first := f.await("the first metrics", func(s train.Stream) bool { return s.MetricRows == 3000 })
	if auc := first.Metrics["auc"]; math.Abs(auc-0.5) > 0.05 {
		t.Errorf("rows that are new have an AUC of %v", auc)
	}
	f.add(text.String() + "last,0\n")
	f.awaitExamples(6001)
	f.stop()
	if auc := f.latest.Metrics["auc"]; auc < 0.8 {
		t.Errorf("rows of which half come again have an AUC of %v", auc)
	}
}

func TestAStreamBeginsOnceItShowsWhatToLearn(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	f.Config.Follow.SampleRows, f.Config.Follow.SampleWait = 100, time.Hour
	f.start().awaitWaiting("first rows")
	f.add("shop,item,price,y\ns1,i1,0.5,low\ns2,i2,0.7,low\n")
	f.awaitWaiting("only the label")
	f.add("shop,item,price,y\ns1,i1,0.5,high\n")
	f.awaitWaiting("100 rows to judge the columns by; 3 have come")
	f.move(table(t, "multiclass", 200, 1))
	if s := f.awaitExamples(203); s.BadRows != 0 {
		t.Errorf("%d rows were bad", s.BadRows)
	}
	f.stop()
	if status := must(job.ReadStatus(f.Out))(t); status.Waiting != "" || status.Progress.ExamplesApplied != 203 {
		t.Errorf("the status is %+v", status)
	}
}

func TestATinyFirstFileFixesNoPoorModel(t *testing.T) {
	t.Parallel()
	tiny, ample := newFollower(t), newFollower(t)
	tiny.add("user_id,item_id,y\n7,300,0\n12,41,0\n5,97,0\n")
	var text strings.Builder
	text.WriteString("user_id,item_id,y\n")
	for i := range 6000 {
		user := i * 7 % 101
		fmt.Fprintf(&text, "%d,%d,%d\n", user, i*i%397, user%2)
	}
	ample.add(text.String())
	ample.start()
	tiny.start().awaitExamples(3)
	tiny.add(text.String())
	tiny.awaitExamples(6003)
	ample.awaitExamples(6000)
	tiny.stop()
	ample.stop()
	if s := tiny.latest; s.BadRows != 0 || s.Metrics["auc"] < 0.95 {
		t.Errorf("%d rows were bad, and the metrics are %v", s.BadRows, s.Metrics)
	}
	got, want := modelIn(t, tiny.Out).Network, modelIn(t, ample.Out).Network
	if got.Type != want.Type || got.Dim != want.Dim || got.Evidence.Rows != want.Evidence.Rows || got.BucketScale != want.BucketScale {
		t.Errorf("three rows gave the network %+v, and 6000 gave %+v", got, want)
	}
}

func TestAStreamsBadRowsAreLimitedAsAShare(t *testing.T) {
	t.Parallel()
	const header = "shop,item,price,y\n"
	f := newFollower(t)
	f.Config.Follow.RecentRows = 1000
	f.add(header + "s1,i1,0.5,true\ns1,i1\ns2,i2,0.7,false\n")
	f.start().awaitExamples(2)
	// In all there are far more than the window allows at once.
	for seed := range uint64(4) {
		f.add(testkit.ReadText(table(t, "binary", 1000, seed)) + strings.Repeat("s1,i1,0.5,maybe\n", 20))
	}
	if s := f.awaitExamples(4002); s.BadRows != 81 {
		t.Errorf("%d rows were bad, want 81", s.BadRows)
	}
	testkit.WantText(t, "the notes", f.said(), "bad rows skipped: 1, such as", "part-001.csv:3")

	f.add(header + "s1,i1,0.5,true\n" + strings.Repeat("s1,i1,0.5,perhaps\n", 60))
	wantFailure(t, f.failure(), fault.BadRow, "follow.max_bad_share allows 0.05")
	testkit.WantText(t, "the failure", f.err.Error(), "part-006.csv:3", "perhaps")
	f.move(table(t, "binary", 10, 9))
	if s := f.start().awaitExamples(4013); s.BadRows != 141 {
		t.Errorf("%d rows were bad, want 141", s.BadRows)
	}
	f.stop()
}

func TestAStreamResumesOnlyAsItBegan(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	first := f.move(table(t, "binary", 300, 1))
	f.start().awaitExamples(300)
	f.stop()
	for text, change := range map[string]func(*train.Config){
		"it follows [":            func(c *train.Config) { c.Data.Train = []string{t.TempDir()} },
		"data.ignore was":         func(c *train.Config) { c.Data.Ignore = []string{"shop"} },
		"model.type was":          func(c *train.Config) { c.Model.Type = "linear" },
		"train.mode async, not":   func(c *train.Config) { c.Train.Mode = "sync" },
		"lacks --follow":          func(c *train.Config) { *c = newTrial(t, first).Config },
		"data.negatives_kept was": func(c *train.Config) { c.Data.NegativesKept = 0.5 },
	} {
		other := *f.trial
		change(&other.Config)
		wantFailure(t, other.try(t.Context()), fault.Incompatible, text)
	}

	// The files that the checkpoint covers may go, and the rate is live.
	testkit.NoError(t, os.Remove(first))
	before := modelIn(t, f.Out).Weights
	var rate atomic.Value
	rate.Store(1e-30)
	f.LearningRate, f.Config.Follow.RecentRows = func() float64 { return rate.Load().(float64) }, 50
	f.move(table(t, "binary", 300, 2))
	f.start().awaitExamples(600)
	same := func() bool { return slices.Equal(modelIn(t, f.Out).Weights[0].Values, before[0].Values) }
	if !same() {
		t.Error("the weights changed at a rate of next to nothing")
	}
	rate.Store(0.05)
	f.move(table(t, "binary", 300, 3))
	f.awaitExamples(900)
	f.stop()
	if same() {
		t.Error("the weights did not change after the rate was raised")
	}

	batch := newTrial(t, table(t, "binary", 100, 1))
	batch.Config.Train.Epochs = 1
	batch.run(t)
	batch.Config = f.Config
	wantFailure(t, batch.try(t.Context()), fault.Incompatible, "it does not follow a stream")
}

func TestAStreamGoesOnFromAnEarlierJob(t *testing.T) {
	t.Parallel()
	rows := table(t, "binary", 200, 5)
	batch := newTrial(t, table(t, "binary", 2000, 1))
	batch.Config.Train.Epochs = 2
	batch.run(t)

	f := newFollower(t).startFrom(batch.Out)
	f.awaitExamples(0)
	testkit.WantText(t, "the notes", f.said(), "state is carried over")
	want := predictions(t, batch.predictor(t), rows)
	if got := predictions(t, f.predictor(t), rows); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the first version scores %v, and the earlier model %v", got[1], want[1])
	}
	f.move(table(t, "binary", 500, 2))
	f.awaitExamples(500)

	// The job that the next one goes on from is still running, and its own origin is gone.
	f.stop()
	testkit.NoError(t, os.RemoveAll(batch.Out))
	f.move(table(t, "binary", 500, 3))
	f.start().awaitExamples(1000)
	want = predictions(t, f.predictor(t), rows)
	next := newFollower(t).startFrom(f.Out)
	next.awaitExamples(0)
	testkit.WantText(t, "the notes", next.said(), "going on from version", "state is carried over")
	if got := predictions(t, next.predictor(t), rows); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the first version scores %v, and the earlier job's last %v", got[1], want[1])
	}
	next.stop()
	f.stop()
}

func TestAModuleFollowsAStreamWithSeveralLabels(t *testing.T) {
	t.Parallel()
	r, _ := newModuleTrial(t, "visits.csv", "Towers")
	r.Config.Data.Label, r.Config.Data.Labels, r.Config.Data.Lists = "", []string{"clicked", "amount"}, []string{"seen"}
	f := following(t, r)
	f.Config.Follow.RecentRows = 1000
	f.move(shoppers(t, 4000, 12))
	f.start().awaitExamples(4000)
	f.stop()
	if m := f.latest.Metrics; !(m["auc:clicked"] > 0.9 && m["rmse:amount"] > 50 && m["rmse:amount"] < 500) {
		t.Errorf("the metrics are %v", m)
	}
}

func TestAModuleWithItsOwnLossStillGivesAStreamsMetrics(t *testing.T) {
	t.Parallel()
	r, _ := newModuleTrial(t, "rows.csv", "Counting")
	f := following(t, r)
	f.move(table(t, "regression", 300, 1))
	f.start().awaitExamples(300)
	f.stop()
	// This module learns nothing, so its estimates are about as far off as the targets' mean is.
	if s := f.latest; s.MetricRows != 300 || !(s.Metrics["rmse"] > 1000 && s.Metrics["rmse"] < 4000) {
		t.Errorf("the last %d rows have %v", s.MetricRows, s.Metrics)
	}
}

func TestARangesBadRowsAreJudgedBesideAllItsGoodOnes(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	// Each batch is then a piece, and the first one tells of the bad rows.
	f.Config.Train.Mode = "sync"
	f.add(testkit.ReadText(table(t, "binary", 1500, 1)) + strings.Repeat("s1,i1\n", 30))
	if s := f.start().awaitExamples(1500); s.BadRows != 30 {
		t.Errorf("%d rows were bad, want 30", s.BadRows)
	}
	f.stop()
}
