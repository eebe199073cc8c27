//go:build linux

package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/job"
)

// halfway starts a supervised job of 100 steps, and returns when both workers hold one between its pushes.
func (r *rig) halfway(args ...string) (*process, job.Status) {
	r.t.Helper()
	run := r.supervised(append([]string{"--scenario=passes", "--hold-from=50"}, args...)...)
	s := r.awaitNodes(2, 2)
	for _, pid := range pidsOf(s, roleWorker) {
		r.nextFrom(script.Between, pid)
	}
	return run, s
}

func TestTheSupervisorReplacesAnyNode(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, role string
		signal     syscall.Signal
		restarts   int
		resumed    string
	}{
		{"a killed worker", roleWorker, syscall.SIGKILL, 0, ""},
		{"a killed server", roleServer, syscall.SIGKILL, 1, "resumed from checkpoints/"},
		{"a server that is told to stop", roleServer, syscall.SIGTERM, 1, "resumed from checkpoints/"},
		{"a frozen server", roleServer, syscall.SIGSTOP, 1, "resumed from checkpoints/"},
		{"a killed coordinator", roleCoordinator, syscall.SIGKILL, 1, "nothing rolled back"},
		{"a crashed coordinator", roleCoordinator, syscall.SIGABRT, 1, "nothing rolled back"},
		{"a frozen coordinator", roleCoordinator, syscall.SIGSTOP, 1, "nothing rolled back"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parallelRig(t)
			run, before := r.halfway(quickly, "--checkpoint-every=100ms")
			r.awaitCheckpoint()
			victim := pidsOf(before, test.role)[0]
			r.signal(test.signal, victim)
			awaitGone(t, victim)
			r.awaitStatus("the restarts", func(s job.Status) bool { return s.Restarts >= test.restarts })
			after := r.awaitNodes(2, 2)
			wantText(t, "what it resumed from", after.Resumed, test.resumed)
			for _, n := range before.Nodes {
				if n.PID != victim && n.Role != roleCoordinator && !slices.Contains(pidsOf(after, n.Role), n.PID) {
					t.Errorf("%s %d did not stay up", n.Role, n.PID)
				}
			}
			r.open(script.Between)
			wantExact(t, run.printedAudit(), 100)
			r.wantRestarts(test.restarts)
			r.wantState("succeeded")
		})
	}
}

func TestTheSupervisorGivesUpOnAJobThatGetsNowhere(t *testing.T) {
	r := parallelRig(t)
	run := r.supervised("--scenario=crash", "--max-restarts=3").wantExit(1)
	r.wantFailure("too_many_restarts", "3 restarts", "a goroutine of the program lost its head")
	wantText(t, "the last words", run.stderr(), "gave up")
	r.wantRestarts(3)
}

func TestRestartsWithProgressBetweenThemAreNotCounted(t *testing.T) {
	r := parallelRig(t)
	run := r.supervised("--max-restarts=2")
	const restarts = 5
	for turn := range restarts {
		p := r.program()
		p.pass(steps(10*turn, 10))
		p.checkpoint()
		r.awaitStatus("this coordinator", func(s job.Status) bool { return s.Restarts == turn && s.State == "running" })
		r.kill(p.pid)
	}
	p := r.program()
	wantExact(t, p.audit(), 10*restarts)
	p.finish()
	run.wantExit(0)
	r.wantRestarts(restarts)
}

func TestACrashExits134(t *testing.T) {
	r := parallelRig(t)
	r.server()
	wantText(t, "the last words", r.coordinator(1, "--scenario=crash").wantExit(134).stderr(), "lost its head")
}

func TestAStopSignalCheckpointsAndTheSameCommandResumes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name string
		stop func(r *rig, run *process, nodes []int)
		code int
	}{
		{"Ctrl-C", func(_ *rig, run *process, _ []int) { run.interrupt() }, 130},
		{"SIGTERM", func(_ *rig, run *process, _ []int) { run.terminate() }, 143},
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

// wantHalfRestored resumes the job of halfway, none of whose work may have been lost.
func (r *rig) wantHalfRestored() {
	r.t.Helper()
	run := r.supervised()
	p := r.program()
	wantText(r.t, "what it resumed from", p.resumed, "resumed from checkpoints/")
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
	r.coordinator(2, "--scenario=passes", "--hold-from=50", noTimer)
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
	wantText(t, "the warning", run.wantExit(143).stderr(), "grace")
	awaitGone(t, pidsOf(s, "")...)
	r.wantState("stopped")
}

func TestAFrozenCoordinatorIsFencedByItsSuccessor(t *testing.T) {
	r := parallelRig(t)
	old := r.cluster(1, 1, "--checkpoint-every=50ms")
	old.pass(steps(0, 50))
	old.begin("Pass", script.Batch{First: 50, Count: 50, Step: script.Step{Gate: script.Between, Deaf: true}})
	r.open(script.Pushed)
	r.next(script.Between)
	r.awaitCheckpoint()
	r.freeze(old.coordinator.pid)

	// The old one keeps its port and its nodes, as on a machine that has been given up for dead.
	r.addr = r.freeAddr()
	c := r.cluster(2, 2, noTimer)
	c.pass(steps(0, 50))
	c.pass(steps(50, 50))
	c.checkpoint()
	r.open(script.Between)
	r.thaw(old.coordinator.pid)
	wantText(t, "the last words", old.coordinator.wantExit(1).stderr(), "newer coordinator")
	if s := r.status(); s.Error != nil || s.State == "failed" {
		t.Fatalf("the fenced coordinator wrote the status %+v", s)
	}
	r.awaitStatus("the successor", func(s job.Status) bool { return slices.Contains(pidsOf(s, roleCoordinator), c.pid) })
	r.killAll()

	c = r.cluster(1, 1)
	c.succeed(100)
}
