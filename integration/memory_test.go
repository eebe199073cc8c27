//go:build linux

package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

const containerBytes = 512 << 20

// wideFlags describe a model with about 700,000 rows. With SGD, its best weights take as much again.
func (r *rig) wideFlags(dim int, more ...string) []string {
	for name, rows := range map[string]int{"train.csv": 150_000, "validation.csv": 5000, "test.csv": 4000} {
		random := rand.New(rand.NewPCG(uint64(rows), 0))
		var text strings.Builder
		text.WriteString("label,group,a,b,c,d,e,f,g,h\n")
		for range rows {
			group := random.IntN(10)
			fmt.Fprintf(&text, "%t,g%d", random.IntN(11) <= group, group)
			for range 8 {
				fmt.Fprintf(&text, ",v%d", random.IntN(125_000))
			}
			text.WriteString("\n")
		}
		r.write(name, text.String())
	}
	return append([]string{
		"run", "--train=train.csv", "--validation=validation.csv", "--test=test.csv", "--label=label", "--out", r.out, "--workers=1",
		"--model=fm", fmt.Sprint("--set=model.dim=", dim), "--set=train.optimizer=sgd",
	}, more...)
}

func (r *rig) wantNoRestartAdvice(run *process) {
	r.t.Helper()
	r.wantRestarts(0)
	if strings.Contains(run.stderr(), "max_restarts") {
		r.t.Errorf("the advice is to restart more often: %s", run.stderr())
	}
}

func TestEarlyStoppingNeedsNoMoreMemoryThanTheWeights(t *testing.T) {
	// The weights take about 330 MiB, so they fit, but not twice.
	r, entry := containedRig(t, 704<<20)
	flags := []string{"--mode=sync", "--set=train.patience=1", "--set=train.max_epochs=3", "--set=train.batch_size=1024", noTimer}
	run := r.startIn(entry, "muster", r.wideFlags(96, flags...)...)
	// The best weights must come back from a checkpoint, within the same limit.
	await(t, "the first epoch", func() bool { return strings.Contains(run.stdout(), "best so far") || !run.running() })
	testkit.WantText(t, "the output", run.stdout(), "best so far")
	run.terminate()
	// On a busy machine the job may have finished first.
	run.exitCode()
	resumed := r.startIn(entry, "muster", r.wideFlags(96, append(flags, "--ps=2")...)...).wantExit(0)
	testkit.WantText(t, "the output", resumed.stdout(), "resumed from")
	if kills := kernelKills(t, entry); kills > 0 {
		t.Errorf("the kernel killed %d processes", kills)
	}

	// With no limit and no stop, three servers give the same bytes, and the same metrics of the best epoch.
	calm := newRig(t)
	calm.start("muster", calm.wideFlags(96, append(flags, "--ps=3")...)...).wantExit(0)
	got, want := r.wantState("succeeded"), calm.wantState("succeeded")
	if r.modelDigest() != calm.modelDigest() || got.Metrics["log_loss"] != want.Metrics["log_loss"] {
		t.Errorf("the models differ, or their metrics %v and %v", got.Metrics, want.Metrics)
	}
	if got.Progress.ExamplesApplied != want.Progress.ExamplesApplied {
		t.Errorf("%d examples were applied, want %d", got.Progress.ExamplesApplied, want.Progress.ExamplesApplied)
	}
	bestLine := regexp.MustCompile(`held-out (AUC [\d.]+, log loss [\d.]+).*best so far`)
	best := bestLine.FindAllStringSubmatch(run.stdout()+resumed.stdout(), -1)
	scored := r.start("muster", "eval", r.out, "validation.csv").wantExit(0)
	testkit.WantText(t, "the saved model's metrics", scored.stdout(), best[len(best)-1][1])
}

func TestAJobOnS3KeepsLargeBestWeightsInTheTemporaryFolder(t *testing.T) {
	r := newS3Rig(t)
	// The best weights take about 50 MiB. The second run has them from the checkpoint.
	flags := r.wideFlags(16, "--set=train.max_epochs=1")
	r.start("muster", flags...).wantExit(0)
	model, metrics := r.get("job/model/model.safetensors"), r.status().Metrics
	testkit.WantText(t, "the output", r.start("muster", append(flags, "--ps=2")...).wantExit(0).stdout(), "resumed from")
	if again := r.status().Metrics; r.get("job/model/model.safetensors") != model || again["log_loss"] != metrics["log_loss"] {
		t.Errorf("the models differ, or their metrics %v and %v", metrics, again)
	}
}

func TestAJobThatDoesNotFitFailsOnce(t *testing.T) {
	r, entry := containedRig(t, containerBytes)
	run := r.startIn(entry, "muster", r.wideFlags(256)...).wantExit(1)
	r.wantFailure("out_of_memory", "512 MiB that the cgroup allows", "more memory")
	r.wantNoRestartAdvice(run)
	if kills := kernelKills(t, entry); kills > 0 {
		t.Errorf("the kernel killed %d processes", kills)
	}
}

func TestTasksThatShareALimitKeepWithinItTogether(t *testing.T) {
	r, entry := containedRig(t, containerBytes)
	const columns, distinct, repeats = 60, 10_000, 90
	random := rand.New(rand.NewPCG(1, 0))
	header, rows := "label", []byte{}
	for i := range columns {
		header += fmt.Sprint(",c", i)
	}
	for i := range distinct {
		rows = fmt.Append(rows, i%2)
		for range columns {
			rows = append(rows, ',', byte('a'+random.IntN(8)))
		}
		rows = append(rows, '\n')
	}
	// Parsed, these rows would fill the caches of workers that each took the container for their own.
	data := r.write("wide.csv", header+"\n"+strings.Repeat(string(rows), repeats))
	coordinator := r.startIn(entry, "coordinator", "--listen", r.addr, "--out", r.out, "--train", data,
		"--label=label", "--model=linear", "--epochs=2")
	for _, role := range []string{roleServer, roleWorker, roleWorker, roleWorker, roleWorker} {
		r.startIn(entry, role, "--join", r.addr)
	}
	coordinator.wantExit(0)
	if kills, applied := kernelKills(t, entry), r.status().Progress.ExamplesApplied; kills > 0 || applied != 2*distinct*repeats {
		t.Errorf("the kernel killed %d processes, and %d examples were applied", kills, applied)
	}
}

// overfill has the kernel kill some processes of a container, and then the one that fills it.
func (r *rig) overfill(entry string, victims ...int) {
	r.t.Helper()
	for _, pid := range victims {
		testkit.NoError(r.t, os.WriteFile(procPath(pid)+"/oom_score_adj", []byte("1000"), 0o666))
	}
	r.launch("dd", r.toolIn(entry, "dd", "if=/dev/zero", "of=/dev/null", "count=1", fmt.Sprint("bs=", 2*containerBytes))).wantExit(137)
	awaitGone(r.t, victims...)
}

func (r *rig) trainIn(entry string, more ...string) *process {
	r.t.Helper()
	flags := r.trainingFlags(endless, append(more, "--workers=1", "--checkpoint-every=200ms")...)
	run := r.startIn(entry, "muster", append([]string{"run"}, flags...)...)
	r.awaitTraining(0)
	r.awaitCheckpoint()
	return run
}

func TestAKillByTheKernelIsNamedAndEndsOnlyAJobThatDoesNotFit(t *testing.T) {
	for name, c := range map[string]struct {
		role             string
		copies, restarts int
	}{"a server": {roleServer, 1, 1}, "a server with a copy": {roleServer, 2, 0}, "the coordinator": {roleCoordinator, 1, 1}} {
		t.Run("a neighbour has "+name+" killed", func(t *testing.T) {
			r, entry := containedRig(t, containerBytes)
			run := r.trainIn(entry, fmt.Sprint("--ps=", c.copies), fmt.Sprint("--replicas=", c.copies))
			r.overfill(entry, pidsOf(r.awaitNodes(1, c.copies), c.role)[0])
			run.awaitLog("the kernel killed " + c.role)
			r.awaitTraining(c.restarts)
			r.stop(run)
			// The status has the same words while it waits.
			named := regexp.MustCompile(`restarting the coordinator.*the kernel killed`).FindAllString(run.stderr(), -1)
			if len(named) != c.restarts {
				t.Errorf("%d restarts name the kill, want %d: %s", len(named), c.restarts, run.stderr())
			}
			r.finishTraining()
		})
	}
	t.Run("the job fills the container", func(t *testing.T) {
		r, entry := containedRig(t, containerBytes)
		// On a busy machine the hog is silent for many seconds, and must not be taken for frozen.
		run := r.startIn(entry, "program", "--out", r.out, "--workers=1", "--scenario=hog", "--lost-after=10m").wantExit(1)
		r.wantFailure("out_of_memory", "the kernel killed coordinator", "512 MiB", "more memory")
		r.wantNoRestartAdvice(run)
		if kills := kernelKills(t, entry); kills != 1 {
			t.Errorf("the kernel killed %d processes", kills)
		}
	})
}

func TestOnlyTheKernelsVictimIsBlamedOnMemory(t *testing.T) {
	r, entry := containedRig(t, containerBytes)
	run := r.trainIn(entry)
	r.overfill(entry, pidsOf(r.awaitNodes(1, 1), roleWorker)...)
	run.awaitLog("the kernel killed worker")
	// Once the supervisor has acted on a request, it has seen the second kill too, which was of none of its nodes.
	r.start("muster", "scale", r.out, "--workers=2").wantExit(0)
	r.kill(pidsOf(r.awaitNodes(2, 1), roleServer)...)
	r.awaitTraining(1)
	r.stop(run)
	if n := strings.Count(run.stderr(), "the kernel killed worker") + strings.Count(run.stderr(), "the kernel killed ps"); n != 1 {
		t.Errorf("%d deaths were blamed on memory: %s", n, run.stderr())
	}
	r.finishTraining()
}

func TestACoordinatorWithNoSupervisorNamesAKillBesideIt(t *testing.T) {
	r, entry := containedRig(t, containerBytes)
	coordinator := r.startIn(entry, "coordinator", r.trainingFlags(endless, "--listen", r.addr)...)
	r.startIn(entry, "worker", "--join", r.addr)
	server := r.startIn(entry, "ps", "--join", r.addr)
	r.awaitTraining(0)
	r.overfill(entry, server.pid)
	testkit.WantText(t, "the log", coordinator.wantExit(exitRestart).stderr(), "the kernel killed it for lack of memory")
}

func TestATrialWhoseRoundsDoNotFitFailsAlone(t *testing.T) {
	skipIfRaced(t)
	r := parallelRig(t)
	r.wideFlags(0)
	// A round's pushes take about 130 MiB, which is well within the limit. With Adam their rows would take three times that.
	sweep := r.command("muster", "sweep", "--train=train.csv", "--label=label", "--out", r.out, "--model=fm", "--workers=1",
		"--set=train.optimizer=adam", "--mode=sync", "--epochs=1", "--set=train.round=64", "--try=model.dim=2,512")
	sweep.Env = append(sweep.Env, "GOMEMLIMIT=400MiB")
	r.launch("muster", sweep).wantExit(0)
	trials := r.wantState("succeeded").Trials
	if trials[0].Error != nil || trials[1].Error == nil || trials[1].Error.Reason != "out_of_memory" {
		t.Fatalf("the trials are %+v", trials)
	}
	testkit.WantText(t, "the error", trials[1].Error.Message, "a round's pushes cannot be applied")
}

func TestScalingEndsWithTheCauseWhenNoPartitionCanMove(t *testing.T) {
	// The weights take about 350 MiB in two partitions, so there is no room for one of them twice more.
	r, entry := containedRig(t, 704<<20)
	run := r.startIn(entry, "muster", r.wideFlags(128, "--epochs=1000", "--set=cluster.partitions=2", noTimer)...)
	await(t, "the first epoch", func() bool { return finishedEpoch.MatchString(run.stdout()) || !run.running() })
	scale := r.start("muster", "scale", r.out, "--ps=2").wantExit(1)
	testkit.WantText(t, "the error", scale.stderr(), "the job goes on", "704 MiB that the cgroup allows")
	r.start("muster", "scale", r.out, "--workers=1").wantExit(0)
	r.awaitTraining(0)
}
