//go:build linux

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// jobFile is an endless job.
var jobFile = fmt.Sprintf(`out: job
data:
  train: data
  label: clicked
model:
  type: fm
train:
  epochs: %d
  optimizer: sgd
  learning_rate: 0.001
checkpoint:
  every: 0s
cluster:
  workers: 1
  log_level: warn
`, endless)

// No worker has this label, so the status counts fallbacks for as long as the section is in force.
const elsewhere = `scheduling:
  default: elsewhere
  profiles:
    elsewhere:
      labels: {zone: moon}
`

const keptGood = "the job keeps its last good configuration"

func edited(text string, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

func (r *rig) runJobFile(path string) *process {
	r.t.Helper()
	r.writeData()
	run := r.start("muster", "run", path)
	r.awaitTraining(0)
	return run
}

func (r *rig) awaitConfigError(part string) job.Status {
	r.t.Helper()
	return r.awaitStatus("the config_error "+part, func(s job.Status) bool {
		return s.State == "running" && strings.Contains(s.ConfigError, part)
	})
}

func (r *rig) awaitFallbacks() {
	r.t.Helper()
	r.awaitStatus("fallbacks", func(s job.Status) bool { return s.Fallbacks > 0 })
}

func TestLiveEditsTakeEffectTogetherOrNotAtAll(t *testing.T) {
	r := parallelRig(t)
	run := r.runJobFile(r.write("job.yaml", jobFile))
	live := edited(jobFile, "every: 0s", "every: 50ms", "log_level: warn", "log_level: info") + elsewhere
	informs := func() bool { return strings.Contains(r.coordinatorLog(), " INFO ") }

	r.write("job.yaml", edited(live, "type: fm", "type: linear", "0.001", "1e30"))
	r.awaitConfigError("model.type")
	if s := r.awaitTraining(0); s.Fallbacks > 0 || s.Checkpoint != "" || informs() {
		t.Fatalf("a part of a refused edit is in force: %+v", s)
	}

	r.write("job.yaml", live)
	r.awaitStatus("the edit", func(s job.Status) bool { return s.ConfigError == "" && s.Fallbacks > 0 && s.Checkpoint != "" })
	await(t, "a line of information in the log", informs)

	// Nothing shows that a rate is in force as surely as this.
	r.write("job.yaml", edited(live, "0.001", "1e30"))
	run.wantExit(1)
	r.wantFailure("diverged")
	r.wantRestarts(0)
}

func TestABrokenJobFileChangesNothing(t *testing.T) {
	r := parallelRig(t)
	run := r.runJobFile(r.write("job.yaml", jobFile))
	breakages := []struct {
		problem string
		do      func()
	}{
		{"not valid YAML", func() { r.write("job.yaml", jobFile+"scheduling: [\n") }},
		{"half written", func() { r.write("job.yaml", jobFile[:strings.Index(jobFile, "\ncheckpoint")]) }},
		{"no such file", func() { testkit.NoError(t, os.Remove(r.path("job.yaml"))) }},
		{"not a regular file", func() { testkit.NoError(t, os.Mkdir(r.path("job.yaml"), 0o777)) }},
	}
	for _, breakage := range breakages {
		breakage.do()
		r.awaitConfigError(breakage.problem)
	}
	r.awaitTraining(0)
	testkit.WantText(t, "muster status", r.start("muster", "status", r.out).wantExit(0).stdout(), "config_error", "job.yaml")
	testkit.NoError(t, os.Remove(r.path("job.yaml")))
	r.write("job.yaml", jobFile)
	r.awaitStatus("that the file is mended", func(s job.Status) bool { return s.ConfigError == "" })
	r.stop(run)
	if warnings := strings.Count(run.stderr(), "not a regular file"); warnings != 1 {
		t.Errorf("one problem gave %d warnings", warnings)
	}
	testkit.WantText(t, "the warnings", run.stderr(), keptGood)
}

func TestTheLastGoodJobFileOutlastsTheCoordinator(t *testing.T) {
	t.Parallel()
	for _, supervised := range []bool{true, false} {
		t.Run(fmt.Sprint("supervised=", supervised), func(t *testing.T) {
			r := parallelRig(t)
			path := r.write("job.yaml", jobFile)
			restart := func() {}
			if supervised {
				r.runJobFile(path)
			} else {
				r.writeData()
				r.start("ps", "--join", r.addr)
				r.start("worker", "--join", r.addr)
				restart = func() { r.start("coordinator", path, "--listen", r.addr) }
				restart()
				r.awaitTraining(0)
			}
			r.write("job.yaml", jobFile+elsewhere)
			r.awaitFallbacks()
			r.write("job.yaml", "}{")
			r.kill(pidsOf(r.awaitConfigError("job.yaml"), roleCoordinator)...)
			restart()
			// The count can rise before any closure runs: a new coordinator reads what the last had not yet reported.
			s := r.awaitStatus("the fallbacks of the last good edit", func(s job.Status) bool { return s.Restarts == 1 && s.Fallbacks > 0 })
			r.awaitTraining(1)
			if s.ConfigError == "" {
				t.Fatalf("the status is %+v, want a config_error", s)
			}
			r.write("job.yaml", jobFile)
			r.awaitStatus("that the file is mended", func(s job.Status) bool { return s.ConfigError == "" })
		})
	}
}

// Kubernetes updates a ConfigMap by swapping the link ..data, and never touches the file's own link.
func TestASymlinkSwapIsSeenEvenWithAnOlderTime(t *testing.T) {
	r := parallelRig(t)
	publish := func(version, text string, written time.Time) {
		testkit.NoError(t, os.Chtimes(r.write(version+"/job.yaml", text), written, written))
		testkit.NoError(t, os.Symlink(version, r.path("..data_tmp")))
		testkit.NoError(t, os.Rename(r.path("..data_tmp"), r.path("..data")))
	}
	publish("..first", jobFile, time.Now())
	testkit.NoError(t, os.Symlink("..data/job.yaml", r.path("job.yaml")))
	r.runJobFile("job.yaml")
	publish("..second", jobFile+elsewhere, time.Now().AddDate(-1, 0, 0))
	testkit.NoError(t, os.RemoveAll(r.path("..first")))
	r.awaitFallbacks()
}
