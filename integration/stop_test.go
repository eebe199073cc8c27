//go:build linux

package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestAStopSignalCheckpointsAndTheSameCommandResumes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name string
		stop func(r *rig, run *process, nodes []int)
		code int
	}{
		{"Ctrl-C", func(_ *rig, run *process, _ []int) { run.interrupt() }, 130},
		{"SIGTERM", func(_ *rig, run *process, _ []int) { run.terminate() }, 143},
		{"a closed terminal", func(r *rig, run *process, _ []int) { r.signal(syscall.SIGHUP, run.pid) }, 129},
		{"SIGTERM to every role at once", func(r *rig, run *process, nodes []int) {
			// The servers hear first, which is the harder order.
			slices.Reverse(nodes)
			for _, pid := range append(nodes, run.pid) {
				trySignal(pid, syscall.SIGTERM)
			}
		}, 143},
		{"muster stop", func(r *rig, _ *process, _ []int) { r.start("muster", "stop", r.out).wantExit(0) }, 143},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parallelRig(t)
			run, s := r.halfway(noTimer)
			nodes := pidsOf(s, "")
			test.stop(r, run, nodes)
			run.wantExit(test.code)
			if slices.ContainsFunc(nodes, alive) {
				t.Fatalf("some of the nodes %v outlived their supervisor", nodes)
			}
			r.wantState("stopped")
			r.wantHalfRestored()
		})
	}
}

func TestAJobUnderNohupOutlivesItsTerminal(t *testing.T) {
	r := parallelRig(t)
	command := r.command("muster", append([]string{"run"}, r.trainingFlags(endless)...)...)
	run := r.launch("nohup", r.tool("/bin/sh", append([]string{"-c", `trap '' HUP; exec "$@"`, "sh"}, command.Args...)...))
	r.signal(syscall.SIGHUP, append(pidsOf(r.awaitTraining(0), ""), run.pid)...)
	r.freshStatus()
	r.awaitTraining(0)
	r.stop(run)
}

// wantHalfRestored resumes the job of halfway, none of whose work may have been lost.
func (r *rig) wantHalfRestored() {
	r.t.Helper()
	run := r.supervised()
	p := r.program()
	testkit.WantText(r.t, "what it resumed from", p.resumed, "resumed from checkpoints/")
	if audit := p.audit(); audit.Pushes != 2*50+2 {
		r.t.Fatalf("%d pushes were restored, want those of 50 steps and two halves", audit.Pushes)
	}
	p.pass(steps(0, 100))
	wantExact(r.t, p.audit(), 100)
	p.finish()
	run.wantExit(0)
}

func TestSIGTERMToEveryRoleWithNoSupervisor(t *testing.T) {
	r := parallelRig(t)
	r.server()
	r.server()
	r.worker()
	r.worker()
	// The coordinator waits a tenth of that for its own signal.
	r.coordinator(2, "--scenario=passes", "--hold-from=50", "--lost-after=30s", noTimer)
	r.nextN(script.Between, 2)
	for _, p := range r.processes {
		p.terminate()
	}
	for _, p := range r.processes {
		p.wantExit(143)
	}
	r.wantState("stopped")
	r.wantHalfRestored()
}

func TestASecondCtrlCExitsAtOnce(t *testing.T) {
	r := parallelRig(t)
	// With a frozen server, the last checkpoint would outlast the test.
	run, s := r.halfway("--lost-after=1h", "--grace=1h")
	r.freeze(pidsOf(s, roleServer)[0])
	run.interrupt()
	await(t, "the last checkpoint to begin", func() bool { return strings.Contains(r.coordinatorLog(), "stopping") })
	wantRunning(t, run)
	run.interrupt()
	run.wantExit(130)
	awaitGone(t, pidsOf(s, "")...)
	r.wantState("stopped")
}

func TestTheLastCheckpointGetsOnlyTheGracePeriod(t *testing.T) {
	r := parallelRig(t)
	run, s := r.halfway("--lost-after=1h", "--grace=300ms")
	r.freeze(pidsOf(s, roleServer)[0])
	run.terminate()
	testkit.WantText(t, "the warning", run.wantExit(143).stderr(), "grace")
	awaitGone(t, pidsOf(s, "")...)
	r.wantState("stopped")
}

func TestAStopSavesNothingThatWasPushedByHand(t *testing.T) {
	r := parallelRig(t)
	args := []string{"--scenario=by-hand", "--epochs=3", "--pieces=20", "--hold-from=30"}
	run := r.supervised(args...)
	r.next(script.Between)
	run.terminate()
	run.wantExit(143)
	r.open(script.Between)
	wantExact(t, r.supervised(args...).printedAudit(), 60)
}

func TestAJobThatWaitsForItsServersCanBeStopped(t *testing.T) {
	r := parallelRig(t)
	leader := r.coordinator(2, "--join-timeout=1h")
	r.awaitStatus("that it waits for servers", func(s job.Status) bool {
		return s.State == "starting" && strings.Contains(s.Waiting, "0 of 2")
	})
	r.stop(leader)
}
