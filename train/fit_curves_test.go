package train_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/observe/dashboard"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// lastPoints returns the end of each curve in a job's folder, by name.
func lastPoints(t *testing.T, dir string) map[string]dashboard.Point {
	points := map[string]dashboard.Point{}
	for _, s := range must(dashboard.Load(t.Context(), storage.Open(dir)))(t).Series {
		points[s.Run+"/"+s.Tag] = dashboard.Point{Step: s.Points[len(s.Points)-1].Step, Value: s.Last}
	}
	return points
}

func TestCurvesEndWithTheResults(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "regression", 500, 1))
	other := []string{table(t, "regression", 200, 2)}
	r.Config.Data.Validation, r.Config.Data.Test, r.Config.Train.Epochs = other, other, 3
	result := r.run(t)
	curves := lastPoints(t, r.Out)
	for name, want := range map[string]float64{"validation/loss": r.epochs[2].HeldOut["rmse"], "test/loss": result.Test["rmse"]} {
		if got := curves[name]; got != (dashboard.Point{Step: 1500, Value: want}) {
			t.Errorf("%s ends at %v, want %v at step 1500", name, got, want)
		}
	}
	if loss, speed := curves["train/loss"], curves["train/examples_per_second"]; loss.Step != 1500 || speed.Value <= 0 ||
		loss.Value < r.epochs[2].Loss/2 || loss.Value > 2*r.epochs[2].Loss {
		t.Errorf("the loss ends at %v and the throughput at %v, after the epochs %v", loss, speed, r.epochs)
	}
}

func TestEachTrialHasItsOwnCurves(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "binary", 1000, 1))
	s := train.Sweep{Job: r.Job, Parallel: 2}
	for _, kind := range []string{"linear", "fm"} {
		params := map[string]json.RawMessage{"model.type": json.RawMessage(`"` + kind + `"`)}
		trial := train.Trial{Params: params, Model: r.Config.Model, Train: r.Config.Train}
		trial.Model.Type, trial.Train.Epochs = kind, 2
		s.Trials = append(s.Trials, trial)
	}
	if err := job.InProcess(t.Context(), r.cluster, s.Run); err != nil {
		t.Fatal(err)
	}
	curves := lastPoints(t, r.Out)
	for i, trial := range must(job.ReadStatus(r.Out))(t).Trials {
		if run := s.Trials[i].String(); curves[run+"/train/loss"].Step == 0 || curves[run+"/validation/auc"].Value != trial.Metrics["auc"] {
			t.Errorf("the curves are %v, and %s has %v", curves, run, trial.Metrics)
		}
	}
}

func TestAStoppedJobCountsAllThatItHasApplied(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "binary", 500, 1))
	r.Config.Train.Epochs = 1000
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := job.InProcess(ctx, r.cluster, func(program context.Context, c *coordinator.Coordinator) error {
		// Nothing reports progress between the end of an epoch and this stop.
		r.Observer.Epoch = func(e train.Epoch) {
			if e.Number == 3 {
				stop()
				<-program.Done()
			}
		}
		return r.observed().Run(program, c)
	})
	if s := must(job.ReadStatus(r.Out))(t); !errors.Is(err, context.Canceled) || s.Progress.ExamplesApplied != 1500 {
		t.Errorf("the job ends with %v and %+v, want 1500 examples", err, s.Progress)
	}
}
