package train_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// interrupt runs a job until it has been about to schedule so many closures, checkpoints it there
// while others run, and cuts it off. It reports whether the job finished first.
func (r *trial) interrupt(t *testing.T, closures int) (finished bool) {
	t.Helper()
	cut := errors.New("cut off")
	err := job.InProcess(t.Context(), r.cluster, func(ctx context.Context, c *coordinator.Coordinator) error {
		running, cancel := context.WithCancel(ctx)
		defer cancel()
		j := r.observed()
		j.LearningRate = func() float64 {
			closures--
			if closures == 0 {
				if err := c.Checkpoint(ctx); err != nil {
					t.Error(err)
				}
				cancel()
			}
			return j.Config.Train.LearningRate
		}
		err := j.Run(running, c)
		if finished = err == nil; running.Err() != nil && !finished {
			return cut
		}
		return err
	})
	if !finished && !strings.Contains(err.Error(), cut.Error()) {
		t.Fatal(err)
	}
	return finished
}

// runInFits interrupts a job again and again, each time on another cluster, until it finishes.
func (r *trial) runInFits(t *testing.T, closures int) {
	t.Helper()
	for start := 0; !r.interrupt(t, closures+start); start++ {
		r.cluster.Cluster.Workers, r.cluster.Cluster.Servers = 1+start%4, 1+start%3
	}
	if !slices.ContainsFunc(r.notes, func(line string) bool { return strings.Contains(line, "checkpoint") }) {
		t.Errorf("the last start did not resume: %q", r.notes)
	}
}

func TestRestartsNeitherLoseNorRepeatARow(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"async", "sync"} {
		rows := testkit.Size(3001, 601)
		r := newCensus(t, 1, rows, 128)
		r.Config.Train.Mode = mode
		r.runInFits(t, 3)
		wantCounts(t, r, rows)
	}
}

func TestSyncModeGivesTheSameBytesOnAnyClusterAndAfterRestarts(t *testing.T) {
	t.Parallel()
	data := table(t, "multiclass", 600, 1)
	start := func(workers, servers int) *trial {
		r := newTrial(t, data)
		r.cluster.Cluster.Workers, r.cluster.Cluster.Servers = workers, servers
		r.Config.Model = train.Model{Hidden: []int{8}, AdmitAfter: 2, EvictAfter: 50}
		c := &r.Config.Train
		// At this rate some epochs are worse than the best, so the schedule and the saved weights matter.
		c.Mode, c.Round, c.LearningRate, c.MaxEpochs, c.Patience = "sync", 3, 0.5, 30, 2
		return r
	}
	one, many, interrupted, reseeded := start(1, 1), start(4, 3), start(2, 2), start(1, 1)
	if result := one.run(t); result.BestEpoch == result.Epochs {
		t.Fatalf("the last epoch was the best: %+v", result)
	}
	many.run(t)
	interrupted.runInFits(t, 2)
	reseeded.cluster.Seed++
	reseeded.run(t)
	for name, r := range map[string]*trial{"a larger cluster": many, "restarts": interrupted, "another seed": reseeded} {
		if same := bytes.Equal(r.weightsFile(t), one.weightsFile(t)); same == (r == reseeded) {
			t.Errorf("with %s, the weights are the same: %v", name, same)
		}
	}
}

func TestAFinishedJobTrainsNoMore(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "binary", 500, 1))
	r.Config.Data.Test, r.Config.Train.MaxEpochs = []string{table(t, "binary", 200, 2)}, 4
	first, weights := r.run(t), r.weightsFile(t)
	notes := filepath.Join(r.Out, "model", "notes.txt")
	if err := os.WriteFile(notes, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	again := r.run(t)
	if len(r.epochs) > 0 || again.Examples != first.Examples || again.Test["auc"] != first.Test["auc"] ||
		!bytes.Equal(weights, r.weightsFile(t)) {
		t.Errorf("first %+v, then %+v after %d more epochs", first, again, len(r.epochs))
	}
	if _, err := os.Stat(notes); err != nil {
		t.Errorf("a user's file beside the model is gone: %v", err)
	}
}

func TestAResumeMayAddEpochsAndFindItsFilesMoved(t *testing.T) {
	t.Parallel()
	r := newCensus(t, 1, 500, 128)
	r.run(t)
	moved := filepath.Join(t.TempDir(), "moved.svm")
	if err := os.Rename(r.Config.Data.Train[0], moved); err != nil {
		t.Fatal(err)
	}
	r.Config.Data.Train, r.Config.Train.Epochs = []string{filepath.Dir(moved)}, 4
	r.run(t)
	wantCounts(t, r, 500)
}

func TestAnotherJobInTheFolderIsRefusedByName(t *testing.T) {
	t.Parallel()
	data, other := table(t, "binary", 300, 1), table(t, "binary", 301, 1)
	r := newTrial(t, data)
	r.Config.Train.Epochs = 2
	r.run(t)
	good, weights := r.Config, r.weightsFile(t)
	for text, change := range map[string]func(*train.Config){
		"the training data differs":           func(c *train.Config) { c.Data.Train = []string{other} },
		"the validation data differs":         func(c *train.Config) { c.Data.Validation = []string{other} },
		`data.ignore was unset, not ["item"]`: func(c *train.Config) { c.Data.Ignore = []string{"item"} },
		"model.type was deepfm, not mlp":      func(c *train.Config) { c.Model.Type = "mlp" },
		"model.dim was 64, not 4":             func(c *train.Config) { c.Model.Dim = 4 },
		"train.batch_size was 128, not 7":     func(c *train.Config) { c.Train.BatchSize = new(7) },
		"train.mode was async, not sync":      func(c *train.Config) { c.Train.Mode = "sync" },
		"train.epochs was a fixed number":     func(c *train.Config) { c.Train.Epochs = 0 },
		"it has reached epoch 2":              func(c *train.Config) { c.Train.Epochs = 1 },
		"train.init_from":                     func(c *train.Config) { c.Train.InitFrom = r.Out },
	} {
		r.Config = good
		change(&r.Config)
		wantFailure(t, r.try(t.Context()), fault.Incompatible, text)
	}
	r.Config = good
	r.run(t)
	if len(r.epochs) > 0 || !bytes.Equal(weights, r.weightsFile(t)) {
		t.Error("a refusal has harmed the job")
	}
	if err := os.Rename(other, data); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, r.try(t.Context()), fault.Incompatible, "the training data differs")
}
