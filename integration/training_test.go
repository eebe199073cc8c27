//go:build linux

package integration

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestSeparatelyStartedBinariesTrainAModel(t *testing.T) {
	r := parallelRig(t)
	r.start("worker", "--join", r.addr)
	r.start("worker", "--join", r.addr)
	leader := r.start("coordinator", r.trainingFlags(3, "--listen", r.addr, "--ps=2")...)
	r.start("ps", "--join", r.addr)
	// The last server comes last, so that no worker is too late for so short a job.
	for _, p := range r.processes {
		p.awaitLog("joined")
	}
	r.start("ps", "--join", r.addr)
	for _, p := range r.processes {
		p.wantExit(0)
	}
	r.wantTrained(3)
	testkit.WantText(t, "the output", strings.ToLower(leader.stdout()), "test auc", "log loss")
	if auc := r.status().Metrics["auc"]; auc < 0.8 {
		t.Errorf("the test AUC is %v", auc)
	}
	var fields map[string]json.RawMessage
	testkit.NoError(t, json.Unmarshal([]byte(r.start("muster", "status", r.out, "--json").wantExit(0).stdout()), &fields))
	if string(fields["restarts"]) != "0" || string(fields["nodes"]) != "[]" || fields["progress"] == nil {
		t.Errorf("the status lacks restarts, nodes or progress: %s", fields)
	}
}

// Only muster links the benchmarks and the demo. If either registered a closure on import, these workers would be refused.
func TestMusterAndTheOtherBinariesJoinEachOthersJobs(t *testing.T) {
	t.Parallel()
	asMuster := func(role string) []string { return []string{"muster", "run", "--role", role} }
	for name, commands := range map[string]struct{ coordinator, worker, server []string }{
		"muster leads": {asMuster(roleCoordinator), []string{"worker"}, []string{"ps"}},
		"muster joins": {[]string{"coordinator"}, asMuster(roleWorker), asMuster(roleServer)},
	} {
		t.Run(name, func(t *testing.T) {
			r := parallelRig(t)
			start := func(command []string, flags ...string) *process {
				return r.start(command[0], slices.Concat(command[1:], flags)...)
			}
			start(commands.coordinator, r.trainingFlags(1, "--listen", r.addr, "--ps=1")...)
			start(commands.server, "--join", r.addr)
			start(commands.worker, "--join", r.addr).wantExit(0)
			for _, p := range r.processes {
				p.wantExit(0)
			}
			r.wantTrained(1)
		})
	}
}

func TestNoProcessOutlivesAKilledRunAndItsStatusIsStale(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless, "--ps=2", "--checkpoint-every=100ms")
	r.awaitCheckpoint()
	nodes := pidsOf(r.awaitNodes(2, 2), "")
	if text := r.start("muster", "status", r.out).wantExit(0).stdout(); strings.Contains(text, "stale") {
		t.Fatalf("a live job is called stale:\n%s", text)
	}
	// A frozen one cannot notice anything.
	r.freeze(nodes[1])
	endWithTest(t, nodes)
	r.kill(run.pid)
	awaitGone(t, nodes...)
	testkit.WantText(t, "muster status", r.start("muster", "status", r.out).wantExit(0).stdout(), "running", "stale", "killed")
	r.finishTraining()
}

// endWithTest is for processes that are about to lose their parent, and so their place among the test's.
func endWithTest(t *testing.T, pids []int) {
	for _, pid := range pids {
		orphan, err := os.FindProcess(pid)
		testkit.NoError(t, err)
		t.Cleanup(func() {
			if t.Failed() {
				_ = orphan.Kill()
			}
		})
	}
}

func TestASecondRunOnOneFolderIsRefused(t *testing.T) {
	r := parallelRig(t)
	first := r.train(endless)
	r.awaitTraining(0)
	testkit.WantText(t, "the refusal", r.train(endless).wantExit(1).stderr(), "already running", r.out)
	// Nor may one that fails sooner touch the status.
	r.train(endless, "--workers=0").wantExit(2)
	if s := r.status(); s.State != "running" || s.Error != nil {
		t.Fatalf("the status is now %+v", s)
	}
	r.awaitTraining(0)
	r.stop(first)
	r.finishTraining()
}

func TestResumingAnotherJobIsRefusedAndLosesNothing(t *testing.T) {
	r := parallelRig(t)
	r.train(2, "--model=linear").wantExit(0)
	refused := func(flag string, difference ...string) {
		t.Helper()
		refused := r.train(3, withDefaults([]string{flag}, "--model=linear")...)
		testkit.WantText(t, "the refusal", refused.wantExit(1).stderr(), difference...)
		r.wantTrained(2)
	}
	refused("--model=deepfm", "model.type", "linear", "deepfm")
	refused("--seed=2", "seed")
	refused("--ignore=site", "data.ignore")
	r.write("data/part-2.csv", clicks(7, 997))
	refused("--seed=1", "training data differs", "part-2.csv")
	r.writeData()
	r.finishTraining("--model=linear")
}

// Each record of the uneven files counts once, and the last round of each epoch is partial.
func TestSyncModeGivesTheSameBytesOnAnyClusterAndUnderKills(t *testing.T) {
	r := parallelRig(t)
	// Any other schedule depends on the number of epochs, which the endless job changes when it resumes.
	sync := []string{"--mode=sync", "--model=deepfm", "--set=train.schedule=constant"}
	run := r.train(endless, append(sync, "--workers=4", "--ps=3", "--checkpoint-every=100ms")...)
	r.killEachRole(4, 3)
	r.stop(run)
	epochs := r.finishTraining(append(sync, "--workers=1", "--ps=3")...)
	for _, size := range [][]string{{"--workers=1", "--ps=1"}, {"--workers=4", "--ps=1"}} {
		calm := newRig(t)
		calm.train(epochs, append(sync, size...)...).wantExit(0)
		if got, want := r.modelDigest(), calm.modelDigest(); got != want {
			t.Fatalf("after %d epochs the model is %s, and with %v and no kills it is %s", epochs, got, size, want)
		}
	}
}

func TestEachRecordOfUnevenFilesCountsOnceUnderKills(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless, "--workers=3", "--ps=2", "--checkpoint-every=100ms")
	r.killEachRole(3, 2)
	run.interrupt()
	testkit.WantText(t, "the output", run.wantExit(130).stdout(), "resumes")
	r.finishTraining()
}

// killEachRole strikes an endless job while it trains.
func (r *rig) killEachRole(workers, servers int) {
	r.t.Helper()
	r.awaitTraining(0)
	r.awaitCheckpoint()
	r.kill(pidsOf(r.awaitNodes(workers, servers), roleWorker)[0])
	r.kill(pidsOf(r.status(), roleServer)[0])
	r.kill(pidsOf(r.awaitTraining(1), roleCoordinator)...)
	r.awaitTraining(2)
}

func TestAShellLoopIsSupervisorEnough(t *testing.T) {
	r := parallelRig(t)
	const script = `while "$@"; code=$?; [ $code -eq 138 ] || [ $code -eq 137 ]; do echo "again after $code"; done; exit $code`
	coordinator := r.command("coordinator", r.trainingFlags(endless, "--listen", r.addr, "--ps=2", "--checkpoint-every=100ms")...)
	loop := r.launch("loop", r.tool("/bin/sh", append([]string{"-c", script, "sh"}, coordinator.Args...)...))
	worker, survivor, victim := r.start("worker", "--join", r.addr), r.start("ps", "--join", r.addr), r.start("ps", "--join", r.addr)
	r.awaitTraining(0)
	r.awaitCheckpoint()
	r.kill(victim.pid)
	r.start("ps", "--join", r.addr)
	r.kill(pidsOf(r.awaitTraining(1), roleCoordinator)...)
	testkit.WantText(t, "what it resumed from", r.awaitTraining(2).Resumed, "nothing rolled back")
	wantRunning(t, worker, survivor)
	r.stop(loop)
	testkit.WantText(t, "the loop's output", loop.stdout(), "again after 138", "again after 137")
	r.killAll()
	r.finishTraining()
}

func TestTheTrainerLearnsOverANarrowWire(t *testing.T) {
	r := parallelRig(t)
	r.train(3, "--wire=bfloat16").wantExit(0)
	r.wantTrained(3)
	if r.status().Metrics["auc"] < 0.75 {
		t.Errorf("the metrics are %v", r.status().Metrics)
	}
}
