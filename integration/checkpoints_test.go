//go:build linux

package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// killAll is a power cut.
func (r *rig) killAll() {
	for _, p := range r.processes {
		p.end()
	}
}

func TestATimerCheckpointCatchesAPassMidway(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2, "--checkpoint-every=50ms")
	b := script.Batch{Count: 200, Step: script.Step{Gate: script.Between, HoldFrom: 100}}
	c.begin("Pass", b)
	r.nextN(script.Between, 2)
	r.awaitCheckpoint()
	before := c.audit()
	r.killAll()

	c = r.cluster(2, 2)
	testkit.WantText(t, "what it resumed from", c.resumed, "resumed from checkpoints/")
	if after := c.audit(); after.Pushes != 2*100+2 || after.Model != before.Model {
		t.Fatalf("%+v was restored as %+v", before, after)
	}
	// Every step that runs now passes a gate, so the test sees which do.
	r.open(script.Before)
	c.pass(script.Batch{Count: 200, Step: script.Step{Gate: script.Before}})
	for _, v := range r.arrivalsAt(script.Before) {
		if v.Piece < 100 {
			t.Fatalf("piece %d had finished, and ran again", v.Piece)
		}
	}
	c.succeed(200)
}

// A row whose momentum was saved at another instant than its weight would not end on script.OnceEach.
func TestCheckpointsDuringInsertsKeepEachRowWithItsState(t *testing.T) {
	r := parallelRig(t)
	const pieces = 400
	b := script.Batch{Count: pieces, Step: script.Step{Gate: script.Between, HoldFrom: pieces - 1}}
	for restored, turn := int64(0), 0; turn < 3; turn++ {
		c := r.cluster(3, 2, noTimer)
		c.begin("Pass", b)
		await(t, "more rows", func() bool { return c.audit().Pushes >= min(restored+100, 2*pieces-1) })
		c.checkpoint()
		restored = c.audit().Pushes
		r.killAll()
	}
	c := r.cluster(3, 2)
	c.pass(steps(0, pieces))
	c.succeed(pieces)
}

func TestRestoringOntoOtherNumbersOfServers(t *testing.T) {
	r := parallelRig(t)
	var saved script.Audit
	for turn, servers := range []int{3, 2, 5} {
		c := r.cluster(2, servers, noTimer)
		if restored := c.audit(); turn > 0 && restored.Model != saved.Model {
			t.Fatalf("on %d servers, %+v was restored as %+v", servers, saved, restored)
		}
		c.pass(steps(40*turn, 40))
		c.checkpoint()
		saved = c.audit()
		wantExact(t, saved, 40*(turn+1))
		r.killAll()
	}
}

func TestAProgramThatSchedulesByHandResumesFromItsOwnCheckpoint(t *testing.T) {
	t.Parallel()
	for _, role := range []string{roleServer, roleCoordinator} {
		t.Run(role, func(t *testing.T) {
			r := parallelRig(t)
			// The timer is keen, and must not save the third epoch's first half.
			run := r.supervised("--scenario=by-hand", "--epochs=4", "--pieces=50", "--hold-from=125", "--checkpoint-every=10ms")
			r.next(script.Between)
			r.kill(pidsOf(r.awaitNodes(2, 2), role)[0])
			s := r.awaitStatus("a restart", func(s job.Status) bool { return s.Restarts == 1 && s.State == "running" })
			testkit.WantText(t, "what it resumed from", s.Resumed, "resumed from checkpoints/")
			r.open(script.Between)
			wantExact(t, run.printedAudit(), 200)
		})
	}
}

func TestACheckpointIsRefusedWhileClosuresByHandAreUnfinished(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(1, 1)
	c.schedule(held(0, 1))
	testkit.WantText(t, "the refusal", wantError(t, c.try("Checkpoint", script.Batch{}), codes.FailedPrecondition).Message, "Join")
	r.open(script.Between)
	c.join()
	c.checkpoint()
	c.succeed(1)
}

// leaveCheckpoints ends a job abruptly, with a checkpoint after each ten steps. It returns the folders of those that are kept.
func (r *rig) leaveCheckpoints(n int) []string {
	r.t.Helper()
	c := r.cluster(1, 2, noTimer)
	for i := range n {
		c.pass(steps(10*i, 10))
		c.checkpoint()
	}
	r.killAll()
	var folders []string
	for _, manifest := range r.glob("job/checkpoints/*/manifest") {
		folders = append(folders, filepath.Dir(manifest))
	}
	return folders
}

func (r *rig) rewrite(path string, change func([]byte) []byte) {
	r.t.Helper()
	data, err := os.ReadFile(path)
	testkit.NoError(r.t, err)
	testkit.NoError(r.t, os.WriteFile(path, change(data), 0o666))
}

func flipABit(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

func TestADamagedCheckpointIsNamedAndTheOneBeforeIsUsed(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(r *rig, folder string){
		"a flipped bit": func(r *rig, folder string) { r.rewrite(folder+"/server-1", flipABit) },
		"a torn file": func(r *rig, folder string) {
			r.rewrite(folder+"/server-0", func(b []byte) []byte { return b[:len(b)/2] })
		},
		"a missing file":   func(r *rig, folder string) { testkit.NoError(r.t, os.Remove(folder+"/server-1")) },
		"a wrong manifest": func(r *rig, folder string) { r.rewrite(folder+"/manifest", flipABit) },
	} {
		t.Run(name, func(t *testing.T) {
			r := parallelRig(t)
			folders := r.leaveCheckpoints(5)
			if len(folders) != 3 {
				t.Fatalf("%v are kept, want the last 3", folders)
			}
			damage(r, folders[2])
			c := r.cluster(1, 2)
			testkit.WantText(t, "what it resumed from", c.resumed,
				"resumed from checkpoints/"+filepath.Base(folders[1]), "damaged", filepath.Base(folders[2]))
			wantExact(t, c.audit(), 40)
			c.pass(steps(40, 10))
			c.succeed(50)
		})
	}
}

func TestAJobWhoseCheckpointsAreAllDamagedFails(t *testing.T) {
	r := parallelRig(t)
	folders := r.leaveCheckpoints(2)
	for _, folder := range folders {
		r.rewrite(folder+"/server-0", flipABit)
	}
	// It must fail each time: the first failure is no licence to start from the seed.
	for range 2 {
		r.supervised().wantExit(1)
		r.wantFailure("checkpoints_damaged", filepath.Base(folders[0]), filepath.Base(folders[1]))
	}
}

func TestACheckpointOfAnUnknownVersionIsRefused(t *testing.T) {
	r := parallelRig(t)
	r.rewrite(r.leaveCheckpoints(2)[1]+"/manifest", func(data []byte) []byte {
		return bytes.Replace(data, []byte("muster record 1 "), []byte("muster record 99 "), 1)
	})
	r.supervised().wantExit(1)
	r.wantFailure("unknown_version", "version 99")
}

func TestWithNoCheckpointYetTheJobStartsFromItsSeedAndSaysSo(t *testing.T) {
	r := parallelRig(t)
	run := r.supervised(noTimer)
	p := r.program()
	p.pass(steps(0, 50))
	r.kill(pidsOf(r.awaitNodes(2, 2), roleServer)[0])
	if reply := p.try("Audit", script.Batch{}); reply.Err == nil || !reply.Err.Unavailable {
		t.Fatalf("reading from a dead server gave %+v", reply)
	}
	p.finish()
	p = r.program()
	testkit.WantText(t, "what it resumed from", p.resumed, "no checkpoint", "seed")
	wantExact(t, p.audit(), 0)
	p.pass(steps(0, 50))
	wantExact(t, p.audit(), 50)
	p.finish()
	run.wantExit(0)
}

func TestAFailedCheckpointIsReportedAndTrainingGoesOn(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2, noTimer)
	// No one can make a folder where this file is, not even root.
	obstacle := r.write("job/checkpoints", "")
	if reply := c.try("Checkpoint", script.Batch{}); reply.Err == nil || reply.Err.Unavailable {
		t.Fatalf("the checkpoint gave %+v, want an error that is no lost server", reply.Err)
	}
	r.awaitStatus("why the checkpoint failed", func(s job.Status) bool {
		return s.State == "running" && strings.Contains(s.CheckpointError, "checkpoints")
	})
	c.pass(steps(0, 100))
	testkit.NoError(t, os.Remove(obstacle))
	c.checkpoint()
	r.awaitStatus("a good checkpoint", func(s job.Status) bool { return s.CheckpointError == "" && s.Checkpoint != "" })
	c.succeed(100)
}

func TestAFailedTimerCheckpointIsTriedAgain(t *testing.T) {
	r := parallelRig(t)
	run := r.supervised("--scenario=passes", "--hold-from=50", "--checkpoint-every=50ms")
	r.next(script.Between)
	// The checkpoints' folder may be made again at any moment.
	await(t, "an obstacle", func() bool {
		return os.RemoveAll(r.path("job/checkpoints")) == nil && os.WriteFile(r.path("job/checkpoints"), nil, 0o666) == nil
	})
	r.awaitStatus("why the checkpoint failed", func(s job.Status) bool { return s.CheckpointError != "" })
	run.awaitLog("a checkpoint failed")
	testkit.NoError(t, os.Remove(r.path("job/checkpoints")))
	r.awaitStatus("a good checkpoint", func(s job.Status) bool { return s.CheckpointError == "" })
	r.open(script.Between)
	wantExact(t, run.printedAudit(), 100)
	r.wantRestarts(0)
}

func TestRoundsGiveTheSameBitsOnAnyClusterAndUnderKills(t *testing.T) {
	t.Parallel()
	// The last round is partial.
	const pieces, epochs = 43, 2
	args := []string{"--scenario=passes", "--round=4", fmt.Sprint("--pieces=", pieces), fmt.Sprint("--epochs=", epochs)}
	want := newRig(t).supervised(append(args, "--workers=1", "--ps=1")...).printedAudit()
	wantRows(t, want, pieces*epochs, script.OnceEachInRound)
	for _, role := range []string{roleWorker, roleServer, roleCoordinator} {
		t.Run(role, func(t *testing.T) {
			r := parallelRig(t)
			// The round of pieces 63 to 66 is left with some of its pushes.
			run := r.supervised(append([]string{"--workers=4", "--ps=3", "--hold-from=65", "--checkpoint-every=50ms"}, args...)...)
			victim := r.next(script.Between).PID
			if role != roleWorker {
				victim = pidsOf(r.awaitNodes(4, 3), role)[0]
			}
			r.kill(victim)
			r.open(script.Between)
			got := run.printedAudit()
			wantRows(t, got, pieces*epochs, script.OnceEachInRound)
			if got.Model != want.Model {
				t.Fatalf("the model is %s, and with one worker, one server and no kill it is %s", got.Model, want.Model)
			}
		})
	}
}
