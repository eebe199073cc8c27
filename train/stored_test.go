package train

import (
	"context"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
)

func TestATrialsIDNeverChanges(t *testing.T) {
	s := Sweep{Job: Job{Config: Defaults()}}
	trial := Trial{Model: Model{Type: "fm", Dim: 4}, Train: Defaults().Train}
	trial.Train.L2, trial.Train.InitFrom, trial.Train.Device = new(0.0), "anywhere", "cuda"
	trial.Train.Optimizer = "adagrad"
	// The SHA-256 of "\nmodel.dim=4\nmodel.type=\"fm\"\ntrain.l2=0".
	if got, want := s.id(trial), "trial-320a07ad734552cc"; got != want {
		t.Errorf("got %s, and folders hold %s", got, want)
	}
}

func TestAFitStateWithFewerFixedSettingsResumes(t *testing.T) {
	jobtest.Run(t, jobtest.Config(t, 1, 1), func(ctx context.Context, c *coordinator.Coordinator) {
		f := &fitting{data: &prepared{}, limit: 1, schedule: "linear", stored: coordinator.NewState[fitState](c, "train/course")}
		jobtest.Check(f.stored.Store(ctx, fitState{Fixed: map[string]string{"train.schedule": "linear"}}))
		jobtest.Check(f.resume(ctx))
		f.schedule = "cosine"
		if f.resume(ctx) == nil {
			t.Error("another schedule was accepted")
		}
	})
}
