//go:build linux

package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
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
		{"a server that is told to stop", roleServer, syscall.SIGTERM, 0, ""},
		{"a frozen server", roleServer, syscall.SIGSTOP, 1, "resumed from checkpoints/"},
		{"a killed coordinator", roleCoordinator, syscall.SIGKILL, 1, "nothing rolled back"},
		{"a crashed coordinator", roleCoordinator, syscall.SIGABRT, 1, "nothing rolled back"},
		{"a frozen coordinator", roleCoordinator, syscall.SIGSTOP, 1, "nothing rolled back"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parallelRig(t)
			args := []string{"--checkpoint-every=100ms"}
			if test.signal == syscall.SIGSTOP {
				args = append(args, quickly)
			}
			run, before := r.halfway(args...)
			r.awaitCheckpoint()
			victim := pidsOf(before, test.role)[0]
			r.signal(test.signal, victim)
			awaitGone(t, victim)
			r.awaitStatus("the restarts", func(s job.Status) bool { return s.Restarts >= test.restarts })
			after := r.awaitNodes(2, 2)
			testkit.WantText(t, "what it resumed from", after.Resumed, test.resumed)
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
	testkit.WantText(t, "the last words", run.stderr(), "gave up")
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
	testkit.WantText(t, "the last words", r.coordinator(1, "--scenario=crash").wantExit(134).stderr(), "lost its head")
}

// As when a laptop sleeps. The time that it does is the fault, and no wait.
func TestAClusterThatIsFrozenWholeBlamesNoOne(t *testing.T) {
	r := parallelRig(t)
	run, s := r.halfway(quickly)
	all := append(pidsOf(s, ""), run.pid)
	r.signal(syscall.SIGSTOP, all...)
	time.Sleep(shortSilence * 5 / 2)
	r.signal(syscall.SIGCONT, all...)
	r.open(script.Between)
	wantExact(t, run.printedAudit(), 100)
	r.wantRestarts(0)
	if strings.Contains(r.coordinatorLog(), workerLost) {
		t.Error("a worker was declared lost")
	}
}

func TestEveryNodeKilledAtOnce(t *testing.T) {
	r := parallelRig(t)
	run, s := r.halfway("--checkpoint-every=100ms")
	r.awaitCheckpoint()
	// Or else the supervisor might replace the first before the last is dead.
	r.freeze(run.pid)
	r.kill(pidsOf(s, "")...)
	r.thaw(run.pid)
	r.open(script.Between)
	wantExact(t, run.printedAudit(), 100)
	r.wantRestarts(1)
}
