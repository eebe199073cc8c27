//go:build linux

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func statesOf(s job.Status) string {
	var states []string
	for _, trial := range s.Trials {
		states = append(states, trial.State)
		if trial.Error != nil {
			states[len(states)-1] = trial.Error.Reason
		}
	}
	return strings.Join(states, " ")
}

func TestASweepThatLosesAServerRerunsNoFinishedTrial(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	// With no checkpoint the parameters go back to the seed, and the outcomes must not.
	run := r.start("muster", "sweep", r.write("job.yaml", jobFile), "--ps=2", fmt.Sprint("--try=train.epochs=1,-1,2,", endless))
	const waiting = "succeeded bad_config succeeded running"
	before := r.awaitStatus("the trials "+waiting, func(s job.Status) bool { return statesOf(s) == waiting })
	r.kill(pidsOf(before, roleServer)[0])
	if after := statesOf(r.awaitTraining(1)); after != waiting {
		t.Fatalf("after the restart the trials are %q", after)
	}

	// The endless trial ends by diverging, and fails alone.
	r.write("job.yaml", edited(jobFile, "0.001", "1e30"))
	output := run.wantExit(0).stdout()
	if states := statesOf(r.wantState("succeeded")); states != "succeeded bad_config succeeded diverged" {
		t.Fatalf("the trials ended as %q", states)
	}
	testkit.WantText(t, "the output", output, "3 of 4 trials had ended", "best: train.epochs=2")
	for trial := 1; trial <= 4; trial++ {
		if ends := strings.Count(output, fmt.Sprintf("trial %d of 4,", trial)); ends != 1 {
			t.Errorf("trial %d ended %d times", trial, ends)
		}
	}
	r.start("muster", "predict", r.out, "test.csv").wantExit(0)
}

func TestAFaultOfTheExperimentFailsTheSweep(t *testing.T) {
	t.Parallel()
	for reason, flags := range map[string][]string{
		"bad_data":          {"--train=absent.csv", "--try=model.type=linear,fm"},
		"all_trials_failed": {"--model=deepfm", "--set=train.optimizer=sgd", "--try=train.learning_rate=1e30,1e31"},
	} {
		t.Run(reason, func(t *testing.T) {
			r := parallelRig(t)
			r.start("muster", append([]string{"sweep"}, r.trainingFlags(2, flags...)...)...).wantExit(1)
			r.wantFailure(reason)
		})
	}
}
