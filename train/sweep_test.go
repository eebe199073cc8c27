package train_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/nn"
)

// panicky is a network that panics on a worker.
type panicky struct{ table *nn.Parameter }

func (p panicky) Parameters() []*nn.Parameter { return []*nn.Parameter{p.table} }
func (panicky) Forward(*nn.Batch) []float32   { panic("no forward") }
func (panicky) Backward(*nn.Batch, []float32) {}

func init() {
	train.RegisterModel("panicky", func(nn.Shape) (nn.Network, error) { return panicky{nn.NewTable("t", 1, 0)}, nil })
	train.RegisterModel("unbuildable", func(nn.Shape) (nn.Network, error) { panic("no build") })
}

// search is a sweep on a cluster inside the test's process.
type search struct {
	train.Sweep
	cluster job.Config
	// What the latest start observed.
	ended, ranking []train.Outcome
	result         train.Result
}

func newSearch(t *testing.T, rows int, trials ...train.Trial) *search {
	base := newTrial(t, table(t, "binary", rows, 1))
	return &search{Sweep: train.Sweep{Job: base.Job, Trials: trials, Parallel: 3}, cluster: base.cluster}
}

func setting(model string, rate float64) train.Trial {
	t := train.Trial{Model: train.Model{Type: model}, Train: train.Defaults().Train, Params: map[string]json.RawMessage{
		"model.type": fmt.Appendf(nil, "%q", model), "train.learning_rate": fmt.Append(nil, rate),
	}}
	t.Train.Epochs, t.Train.LearningRate = 1, rate
	return t
}

func (s *search) observed() train.Sweep {
	sweep := s.Sweep
	s.ended, s.ranking, s.result = nil, nil, train.Result{}
	sweep.Ranked = func(ranking []train.Outcome) { s.ranking = ranking }
	sweep.Job.Observer.Finished = func(r train.Result) { s.result = r }
	sweep.Ended = func(o train.Outcome) {
		s.ended = append(s.ended, o)
		if s.Ended != nil {
			s.Ended(o)
		}
	}
	return sweep
}

func (s *search) try(ctx context.Context) error {
	return job.InProcess(ctx, s.cluster, s.observed().Run)
}

func (s *search) run(t *testing.T) job.Status {
	t.Helper()
	if err := s.try(t.Context()); err != nil {
		t.Fatal(err)
	}
	return must(job.ReadStatus(s.Job.Out))(t)
}

// savedLoss is the exported model's log loss on some data.
func (s *search) savedLoss(t *testing.T, paths []string) float64 {
	p := must(train.Load(t.Context(), s.Job.Out))(t)
	defer p.Close()
	return must(p.Evaluate(t.Context(), train.Input{Paths: paths}, ""))(t).Metrics["log_loss"]
}

func places(outcomes []train.Outcome) (all []int) {
	for _, o := range outcomes {
		all = append(all, o.Index)
	}
	return all
}

func TestSweepTrialFailsAlone(t *testing.T) {
	unmade := setting("linear", 0.3)
	unmade.Err = errors.New("no such setting")
	s := newSearch(t, 1000, setting("linear", 1e30), setting("panicky", 0.1), setting("linear", 1e-4), setting("unbuildable", 0.1),
		setting("linear", -1), setting("nothing", 0.1), unmade, setting("linear", 0.1))
	status := s.run(t)
	for i, reason := range []string{"diverged", "panic", "", "panic", "bad_config", "bad_config", "unexpected", ""} {
		got := status.Trials[i]
		if reason == "" && (got.State != "succeeded" || got.Error != nil || got.Metrics["auc"] < 0.6) ||
			reason != "" && (got.State != "failed" || got.Error.Reason != reason || got.Error.Message == "") {
			t.Errorf("trial %d is %s with %v and %+v, want the reason %q", i, got.State, got.Metrics, got.Error, reason)
		}
	}
	if stack := status.Trials[1].Error.Stack; !strings.Contains(stack, "panicky.Forward") {
		t.Errorf("the panic's stack is %s", stack)
	}
	if want := []int{7, 2, 0, 1, 3, 4, 5, 6}; status.State != "succeeded" || !slices.Equal(places(s.ranking), want) {
		t.Errorf("the sweep has %s with the ranking %v, want %v", status.State, places(s.ranking), want)
	}
	if p := status.Progress; p.ExamplesApplied != p.ExamplesTotal || p.ExamplesApplied != 2*800 {
		t.Errorf("progress is %+v", p)
	}
}

func TestSweepRanksOnHeldOutRowsAndExportsTheBest(t *testing.T) {
	s := newSearch(t, 1000, setting("linear", 1e-4), setting("fm", 0.1), setting("linear", 1e-3))
	// With its labels turned around, the test file favours the trial that learns least.
	rows := string(must(os.ReadFile(table(t, "binary", 300, 2)))(t))
	s.Job.Config.Data.Test = []string{write(t, "test.csv", strings.NewReplacer("true", "false", "false", "true").Replace(rows))}
	s.Parallel = 1
	status := s.run(t)
	if !slices.Equal(places(s.ranking), []int{1, 2, 0}) || status.Metrics["auc"] > 0.2 {
		t.Errorf("the ranking is %v, and the test metrics %v", places(s.ranking), status.Metrics)
	}
	if got := s.savedLoss(t, s.Job.Config.Data.Test); math.Abs(got-status.Metrics["log_loss"]) > 1e-5 {
		t.Errorf("the exported model has the loss %v, and the best trial had %v", got, status.Metrics)
	}
	if kept := must(os.ReadDir(filepath.Join(s.Job.Out, "trials")))(t); len(kept) != 1 {
		t.Errorf("the models kept are %v, want only the leader's", kept)
	}

	s.Job.Config.Data.Test = []string{write(t, "test.csv", rows)}
	if status = s.run(t); len(s.ended) > 0 || status.Metrics["auc"] < 0.8 {
		t.Errorf("with other test data, %v ran again and the metrics are %v", places(s.ended), status.Metrics)
	}
}

func TestSweepFailsAsAWhole(t *testing.T) {
	s := newSearch(t, 300, setting("linear", 1e30), setting("nothing", 0.1))
	wantFailure(t, s.try(t.Context()), "all_trials_failed", "diverged")
	s.Trials = []train.Trial{setting("linear", 0.1)}
	if status := s.run(t); len(status.Trials) != 1 {
		t.Errorf("after the list was mended the trials are %+v", status.Trials)
	}

	s = newSearch(t, 300, setting("linear", 0.1), setting("linear", 0.1))
	wantFailure(t, s.try(t.Context()), "bad_config", "twice")

	s = newSearch(t, 300, setting("linear", 0.1))
	s.Job.Config.Data.Train = []string{filepath.Join(t.TempDir(), "gone.csv")}
	wantFailure(t, s.try(t.Context()), "bad_data", "gone.csv")
}

func TestSweepBlamesNoTrialForItsFolder(t *testing.T) {
	s := newSearch(t, 300, setting("linear", 0.1), setting("linear", 0.2))
	obstacle := filepath.Join(s.Job.Out, "trials")
	if err := os.WriteFile(obstacle, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, s.try(t.Context()), "output_unwritable", "trials")
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	s.run(t)
	if len(s.ended) != 2 || s.ranking[1].Failure != nil {
		t.Errorf("once the folder was mended, %+v ended", s.ended)
	}
}

func TestSweepResumes(t *testing.T) {
	s := newSearch(t, 1000, setting("linear", 1e30), setting("linear", 0.1), setting("linear", 0.01), setting("linear", 0.001))
	s.Parallel, s.Job.Config.Data.Test = 1, []string{table(t, "binary", 300, 2)}
	// The third trial follows the live rate, which is how the test stops it on its way.
	delete(s.Trials[2].Params, "train.learning_rate")
	s.Trials[2].Train.Epochs, s.Job.Config.Train.LearningRate = 3, 0.01
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var program context.Context
	var asked int
	s.Job.LearningRate = func() float64 {
		asked++
		if asked == 12 {
			stop()
			<-program.Done()
		}
		return 0.01
	}
	err := job.InProcess(ctx, s.cluster, func(ctx context.Context, c *coordinator.Coordinator) error {
		program = ctx
		return s.observed().Run(ctx, c)
	})
	before := must(job.ReadStatus(s.Job.Out))(t)
	if !errors.Is(err, context.Canceled) || !slices.Equal(places(s.ended), []int{0, 1}) || before.Trials[2].State != "pending" {
		t.Fatalf("the stop gave %v, after %v, with %+v", err, places(s.ended), before.Trials)
	}

	// The list is turned around and grows, and the live rate has changed.
	s.Trials[2].Train.LearningRate, s.Job.Config.Train.LearningRate = 0.02, 0.02
	slices.Reverse(s.Trials)
	s.Trials = append(s.Trials, setting("linear", 0.002))
	after := s.run(t)
	if !slices.Equal(places(s.ended), []int{0, 1, 4}) || s.ended[1].Examples != 3*800 || asked >= 12+3*8 {
		t.Errorf("the second start ran %+v, and the stopped trial handed out %d pieces in all", s.ended, asked)
	}
	if !maps.Equal(after.Trials[2].Metrics, before.Trials[1].Metrics) ||
		after.Trials[3].Error.Reason != "diverged" || s.ranking[0].Index != 2 {
		t.Errorf("the trials were %+v and are %+v", before.Trials, after.Trials)
	}
	if got := s.savedLoss(t, s.Job.Config.Data.Test); math.Abs(got-after.Metrics["log_loss"]) > 1e-5 {
		t.Errorf("the exported model has the loss %v, and the best trial had %v", got, after.Metrics)
	}

	s.Trials = s.Trials[:4]
	wantFailure(t, s.try(t.Context()), "incompatible_resume", "train.learning_rate=0.002")
}

func TestSweepRunsTrialsSideBySideWithinItsBound(t *testing.T) {
	s := newSearch(t, 300)
	s.Job.Config.Train.LearningRate = 0.1
	for dim := range 7 {
		trial := setting("fm", 0.1)
		trial.Model.Dim, trial.Params = dim+1, map[string]json.RawMessage{"model.dim": fmt.Append(nil, dim+1)}
		s.Trials = append(s.Trials, trial)
	}
	var most atomic.Int64
	var program context.Context
	together := make(chan struct{})
	// No trial gets anywhere until three are running.
	s.Job.LearningRate = func() float64 {
		job.Report(program, func(status *job.Status) {
			running := int64(len(slices.DeleteFunc(slices.Clone(status.Trials), func(t job.Trial) bool { return t.State != "running" })))
			if running >= 3 && most.Load() < 3 {
				close(together)
			}
			most.Store(max(most.Load(), running))
		})
		<-together
		return 0.1
	}
	if err := job.InProcess(t.Context(), s.cluster, func(ctx context.Context, c *coordinator.Coordinator) error {
		program = ctx
		return s.Run(ctx, c)
	}); err != nil || most.Load() != 3 {
		t.Errorf("got %v with up to %d trials at once, want 3", err, most.Load())
	}
}

// footprint is that of the whole process, so of every node.
type footprint struct{ heap, goroutines, files int }

func measureFootprint() footprint {
	// Only a second collection empties the pools, and any one may meet a status that is being written.
	low := footprint{math.MaxInt, math.MaxInt, math.MaxInt}
	for range 8 {
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		files, _ := os.ReadDir("/dev/fd")
		low = footprint{min(low.heap, int(memory.HeapAlloc)), min(low.goroutines, runtime.NumGoroutine()), min(low.files, len(files))}
	}
	return low
}

// pause returns trials that fill a sweep's places, call still while no other can run, and then fail.
func (s *search) pause(still func()) (trials []train.Trial) {
	name := "pause" + rand.Text()
	var arrived atomic.Int64
	over := make(chan struct{})
	train.RegisterModel(name, func(nn.Shape) (nn.Network, error) {
		if arrived.Add(1) == int64(s.Parallel) {
			still()
			close(over)
		}
		select {
		case <-over:
		case <-time.After(5 * time.Minute):
		}
		return nil, errors.New("only a pause")
	})
	for i := range s.Parallel {
		trials = append(trials, setting(name, float64(i+1)))
	}
	return trials
}

func TestLongSweepStaysLevel(t *testing.T) {
	s := newSearch(t, 200)
	// A running trial holds a megabyte or two, so the process is measured when none runs.
	var early, late footprint
	for i := range 150 {
		if i == 25 {
			s.Trials = append(s.Trials, s.pause(func() { early = measureFootprint() })...)
		}
		rate := 0.01 + float64(i)/1000
		trial := []train.Trial{
			setting("fm", rate), setting("fm", rate*1e32), setting("fm", rate), setting("panicky", rate), setting("fm", -rate),
		}[i%5]
		trial.Model.Dim = testkit.Size(128, 4)
		s.Trials = append(s.Trials, trial)
	}
	s.Trials = append(s.Trials, s.pause(func() { late = measureFootprint() })...)
	states := map[string]int{}
	for _, trial := range s.run(t).Trials {
		states[trial.State]++
	}
	if states["succeeded"] != 60 || states["failed"] != 90+2*s.Parallel {
		t.Errorf("the trials ended as %v", states)
	}
	t.Logf("early %+v, late %+v", early, late)
	if early.heap == 0 || late.heap == 0 || late.heap > early.heap+2<<20 ||
		late.goroutines > early.goroutines+20 || late.files > early.files+4 {
		t.Errorf("the process grew from %+v to %+v", early, late)
	}
}

func TestSweepTrialsKeepTheirOwnRatesWithoutParams(t *testing.T) {
	slow, fast := setting("linear", 1e-5), setting("linear", 0.2)
	slow.Params, fast.Params = nil, nil
	s := newSearch(t, 500, slow, fast)
	s.Job.LearningRate = func() float64 { return 1e-5 }
	s.run(t)
	if s.ranking[0].Index != 1 || s.ranking[0].Loss > 0.8*s.ranking[1].Loss {
		t.Errorf("%+v", s.ranking)
	}
}
