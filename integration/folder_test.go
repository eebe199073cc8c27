//go:build linux

package integration

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// contents returns the files under the job's folder by name. A folder has an entry too, so that an empty one is noticed.
func (r *rig) contents() map[string]string {
	r.t.Helper()
	found := map[string]string{}
	testkit.NoError(r.t, fs.WalkDir(os.DirFS(r.out), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			found[name] = testkit.ReadText(filepath.Join(r.out, name))
		}
		return err
	}))
	return found
}

func wantSameFiles(t *testing.T, got, want map[string]string) {
	t.Helper()
	for name, text := range want {
		if now, there := got[name]; !there {
			t.Errorf("%s is gone", name)
		} else if now != text {
			t.Errorf("%s has changed from %.300q to %.300q", name, text, now)
		}
	}
	for name := range got {
		if _, was := want[name]; !was {
			t.Errorf("%s has appeared", name)
		}
	}
}

func TestAFolderWithAFileInTheWayIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"model/model.safetensors", "model/model.json", "status.json", "job-file.json", "stop", "scale", "local-secret", "model",
		"logs/worker-0.log", "records/job", "history/00000001.json", "checkpoints/00000001-0000000001/manifest",
	} {
		t.Run(name, func(t *testing.T) {
			r := parallelRig(t)
			path := r.write("job/"+name, `{"state": "mine"}`)
			before := r.contents()
			testkit.WantText(t, "the refusal", r.train(1).wantExit(2).stderr(), path, "in the way")
			testkit.WantText(t, "the refusal", r.start("coordinator", r.trainingFlags(1)...).wantExit(2).stderr(), path, "in the way")
			// Nor may a command that fails sooner record its failure there, or one that finds no job tidy up.
			r.train(1, "--workers=0").wantExit(2)
			r.start("muster", "scale", r.out, "--workers=1").wantExit(1)
			r.start("muster", "stop", r.out).wantExit(1)
			wantSameFiles(t, r.contents(), before)
		})
	}
}

func TestAFolderOnS3WithAFileInTheWayIsRefusedUntouched(t *testing.T) {
	r := newS3Rig(t)
	r.put("job/model/model.safetensors", "mine")
	testkit.WantText(t, "the refusal", r.train(1).wantExit(2).stderr(), "job/model/model.safetensors", "in the way")
	if names := r.list("job"); len(names) != 1 || r.get(names[0]) != "mine" {
		t.Fatalf("the folder now holds %q", names)
	}
}

func TestFilesThatAreNotInTheWayStay(t *testing.T) {
	r := parallelRig(t)
	mine := []string{
		"notes.txt", "checkpoints/01-31/w.pt", "checkpoints/1-2/manifest", "history/1.json", "history/00000001.json.bak", "logs/app.log",
		"model/README.md", "records/claim-7", "tensorboard/train/events.out.tfevents.1700000000.host.1.0", "trials/mine/model.json", "lock",
	}
	for _, name := range mine {
		r.write("job/"+name, name)
	}
	r.train(1, "--set=checkpoint.keep=1").wantExit(0)
	// The checkpoint is pruned when the next is taken, and the requests' names are looked at as a run starts.
	first := r.wantState("succeeded").Checkpoint
	for _, name := range []string{first + "/notes.txt", "stop", "scale"} {
		mine = append(mine, name)
		r.write("job/"+name, name)
	}
	r.train(2, "--set=checkpoint.keep=1").wantExit(0)
	r.wantTrained(2)
	r.wantRestarts(1)
	found := r.contents()
	for _, name := range mine {
		if found[name] != name {
			t.Errorf("%s now holds %q", name, found[name])
		}
	}
	if _, kept := found[first+"/manifest"]; kept {
		t.Errorf("%s was not pruned", first)
	}
}

func TestAJobReplacesOnlyTheModelThatItWrote(t *testing.T) {
	r := parallelRig(t)
	r.train(1, "--out=other", "--model=linear").wantExit(0)
	refused := func(epochs, code int, cause ...string) {
		t.Helper()
		model := os.DirFS(r.path("job/model"))
		before := testkit.Must(fs.ReadFile(model, "model.safetensors"))
		testkit.WantText(t, "the refusal", r.train(epochs).wantExit(code).stderr(), cause...)
		if !slices.Equal(before, testkit.Must(fs.ReadFile(model, "model.safetensors"))) {
			t.Fatal("the weights were replaced")
		}
	}
	// This start leaves a job that has no model.
	r.train(1, "--label=missing").wantExit(2)
	testkit.NoError(t, os.CopyFS(r.path("job/model"), os.DirFS(r.path("other/model"))))
	refused(1, 2, r.path("job/model/model.json"), "in the way")
	testkit.NoError(t, os.RemoveAll(r.path("job/model")))
	r.train(1).wantExit(0)

	mine := r.write("job/model/model.safetensors", "mine")
	refused(2, 2, mine, "in the way")
	r.wantTrained(1)
	testkit.NoError(t, os.Remove(mine))
	r.train(2).wantExit(0)

	// No later coordinator has recorded the other job's checkpoints, so only its model shows that it had any.
	testkit.NoError(t, errors.Join(os.RemoveAll(r.out), os.Rename(r.path("other"), r.out), os.RemoveAll(r.path("job/checkpoints"))))
	refused(1, 1, "checkpoints are gone", "--init-from")
	r.wantTrained(1)
}

func TestAnUnreadableFolderOfTheUsersIsNotInTheWay(t *testing.T) {
	r := parallelRig(t)
	flags := r.trainingFlags(1)
	for _, name := range []string{"logs", "checkpoints", "history", "records", "tensorboard"} {
		testkit.NoError(t, os.MkdirAll(r.path("job", name, "private"), 0o777))
		testkit.NoError(t, errors.Join(os.Chmod(r.path("job", name), 0o777), os.Chmod(r.path("job", name, "private"), 0)))
	}
	testkit.NoError(t, os.Chmod(r.out, 0o777))
	r.launch("muster", r.asNobody(r.command("muster", append([]string{"run"}, flags...)...))).wantExit(0)
	r.wantTrained(1)
}

func TestAJobWhoseFolderIsAnothersWritesNothingMore(t *testing.T) {
	t.Parallel()
	// The first job sleeps through the second, so it has no chance to see its folder missing.
	patient := []string{"--checkpoint-every=20ms", "--lost-after=10m"}
	for name, start := range map[string]func(r *rig) *process{
		"a local cluster": func(r *rig) *process { return r.train(endless, patient...) },
		"roles by hand": func(r *rig) *process {
			r.start("worker", "--join", r.addr)
			r.start("ps", "--join", r.addr)
			return r.start("coordinator", r.trainingFlags(endless, append(patient, "--listen", r.addr)...)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := parallelRig(t)
			first := start(r)
			pids := r.freezeJob(first, 0)
			testkit.NoError(t, os.RemoveAll(r.out))
			r.train(1, "--model=linear").wantExit(0)
			r.wantNoMoreWrites(first, pids, "another job")
		})
	}
}

// freezeJob returns the job's processes, with the one that was started first.
func (r *rig) freezeJob(started *process, restarts int) []int {
	r.t.Helper()
	pids := pidsOf(r.awaitTraining(restarts), "")
	if !slices.Contains(pids, started.pid) {
		pids = append([]int{started.pid}, pids...)
	}
	for _, pid := range pids {
		r.freeze(pid)
	}
	return pids
}

// wantNoMoreWrites wakes a frozen job whose folder is another's by now.
func (r *rig) wantNoMoreWrites(started *process, pids []int, why string) {
	r.t.Helper()
	before := r.contents()
	for _, pid := range slices.Backward(pids) {
		trySignal(pid, syscall.SIGCONT)
	}
	testkit.WantText(r.t, "why it ended", started.wantExit(1).stderr(), r.out, "no longer this job's", why)
	awaitGone(r.t, pids...)
	wantSameFiles(r.t, r.contents(), before)
}

// The two runs have one job id, and each claims the same generation.
func TestAJobWhoseFolderIsPutBackFromACopyWritesNothingMore(t *testing.T) {
	r := parallelRig(t)
	r.train(1).wantExit(0)
	testkit.NoError(t, os.CopyFS(r.path("copy"), os.DirFS(r.out)))
	first := r.train(endless, "--checkpoint-every=20ms", "--lost-after=10m")
	pids := r.freezeJob(first, 1)
	testkit.NoError(t, errors.Join(os.RemoveAll(r.out), os.Rename(r.path("copy"), r.out)))
	r.train(2).wantExit(0)
	r.wantNoMoreWrites(first, pids, "older copy")
}

func TestAJobWhoseFolderIsMovedAwayDoesNotMakeItAgain(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless, noTimer)
	r.awaitTraining(0)
	r.freeze(run.pid)
	// With its coordinator dead, only the supervisor can notice.
	r.kill(pidsOf(r.status(), roleCoordinator)...)
	testkit.NoError(t, os.Rename(r.out, r.path("moved")))
	r.thaw(run.pid)
	testkit.WantText(t, "why it ended", run.wantExit(1).stderr(), r.out, "removed or moved")
	if made := r.glob("job"); made != nil {
		t.Fatalf("the folder is back, with %v", r.contents())
	}
}

// result is the job's folder without what every coordinator adds as it starts.
func (r *rig) result() map[string]string {
	found := r.contents()
	maps.DeleteFunc(found, func(name, _ string) bool {
		return strings.HasPrefix(name, "logs/") || strings.HasPrefix(name, "records/claim-") || strings.HasPrefix(name, "records/adoption-")
	})
	return found
}

func TestARefusedCommandLeavesTheResultAlone(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	const settings = "data: {train: data, test: test.csv, label: clicked}\ntrain: {epochs: 2}\nmodel: {type: linear}\n"
	run := func(command ...string) *process {
		return r.start(command[0], append(command[1:], "job.yaml", "--out", r.out)...)
	}
	r.write("job.yaml", settings)
	run("muster", "run").wantExit(0)
	before := r.result()
	refused := func(p *process, code int, cause string) {
		t.Helper()
		testkit.WantText(t, "the refusal", p.wantExit(code).stderr(), cause)
		wantSameFiles(t, r.result(), before)
	}
	refused(run("muster", "run", "--set=train.learning_rte=1"), 2, "learning_rte")
	refused(run("muster", "run", "--no-such-flag"), 2, "no-such-flag")
	refused(run("muster", "run", "--seed=2"), 1, "seed")
	refused(run("muster", "run", "--set=cluster.partitions=8"), 1, "cluster.partitions")
	refused(run("muster", "run", "--model=fm"), 1, "model.type")
	refused(run("muster", "run", "--test=missing.csv"), 1, "missing.csv")
	refused(run("muster", "run", "--listen", r.listen().Addr().String()), 1, "in use")
	refused(run("coordinator", "--join-timeout=1ms"), 1, "servers came")

	r.write("job.yaml", strings.Replace(settings, "linear", "mlp", 1))
	refused(run("muster", "run"), 1, "model.type")
	r.start("ps", "--join", r.addr)
	refused(run("coordinator", "--listen", r.addr), 1, "model.type")
}

func TestARefusedCommandLeavesAStoppedJobStopped(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless)
	r.awaitTraining(0)
	r.stop(run)
	before := r.result()
	r.train(endless, "--model=linear").wantExit(1)
	r.train(endless, "--workers=0").wantExit(2)
	wantSameFiles(t, r.result(), before)
	r.finishTraining()
}

func TestEachFailureOfAJobThatHasNotBegunIsRecorded(t *testing.T) {
	r := parallelRig(t)
	r.train(1, "--set=train.learning_rte=1").wantExit(2)
	r.wantFailure("bad_config", "learning_rte")
	r.train(1, "--validation=missing.csv").wantExit(1)
	r.wantFailure("bad_data", "missing")
	shown := r.start("muster", "status", r.out).wantExit(0).stdout()
	testkit.WantText(t, "muster status", shown, "bad_data")
	if strings.Contains(shown, "goroutine") {
		t.Errorf("muster status shows a stack for a user's mistake:\n%s", shown)
	}
	testkit.WantText(t, "muster status --json", r.start("muster", "status", r.out, "--json").wantExit(0).stdout(), "goroutine")
	r.train(1).wantExit(0)
	r.wantTrained(1)
}

func TestATemporaryFolderIsKeptIfItHoldsWork(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	r.start("program", "--scenario=passes").wantExit(0)
	if left := r.glob("muster-*"); left != nil {
		t.Fatalf("a job with no result has left %q", left)
	}

	said := r.start("program", "--scenario=trainer", "--epochs=1").wantExit(0).stderr()
	kept := r.glob("muster-*")
	if len(kept) != 1 {
		t.Fatalf("a job with a model has left %q", kept)
	}
	testkit.WantText(t, "its last words", said, "the result is in "+kept[0])

	run := r.start("program", "--scenario=trainer", "--epochs=1000000")
	r.out = r.awaitTemporaryJob(kept[0])
	r.awaitTraining(0)
	run.terminate()
	testkit.WantText(t, "its last words", run.wantExit(143).stderr(), "--out "+r.out)

	// Later runs remove neither.
	r.start("program", "--scenario=passes").wantExit(0)
	r.wantState("stopped")
	r.start("muster", "predict", kept[0], "test.csv").wantExit(0)
}

func (r *rig) awaitTemporaryJob(except string) (dir string) {
	r.t.Helper()
	await(r.t, "a job in a temporary folder", func() bool {
		for _, dir = range r.glob("muster-job-*") {
			if s, err := job.ReadStatus(dir); err == nil && s.State == "running" && dir != except {
				return true
			}
		}
		return false
	})
	return dir
}

func TestTheNextRunRemovesWhatAKilledRunLeftInTMPDIR(t *testing.T) {
	r := parallelRig(t)
	r.writeData()
	killed := r.start("program", "--scenario=trainer", "--epochs=1000000", noTimer)
	r.out = r.awaitTemporaryJob("")
	nodes, inUse := pidsOf(r.awaitNodes(2, 1), ""), r.glob("muster-*")
	r.start("program", "--scenario=passes").wantExit(0)
	if left := r.glob("muster-*"); len(left) != 2 || !slices.Equal(left, inUse) {
		t.Fatalf("a job that runs had %q, and now has %q", inUse, left)
	}
	endWithTest(t, nodes)
	r.kill(killed.pid)
	awaitGone(t, nodes...)
	r.start("program", "--scenario=passes").wantExit(0)
	if left := r.glob("muster-*"); left != nil {
		t.Fatalf("%q are still there", left)
	}
}
