//go:build linux

package integration

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestRolesStartInAnyOrderAndAllExitZero(t *testing.T) {
	t.Parallel()
	for _, order := range []string{
		"coordinator ps worker", "coordinator worker ps",
		"ps coordinator worker", "ps worker coordinator",
		"worker coordinator ps", "worker ps coordinator",
	} {
		t.Run(order, func(t *testing.T) {
			r := parallelRig(t)
			early, late, _ := strings.Cut(order, roleCoordinator)
			r.startTooEarly(strings.Fields(early))
			leader := r.coordinator(1, "--scenario=passes")
			leader.awaitLog("listening")
			for role := range strings.FieldsSeq(late) {
				r.node(role).awaitLog("joined")
			}
			wantExact(t, leader.printedAudit(), 100)
			for _, p := range r.processes {
				p.wantExit(0)
			}
			r.wantState("succeeded")
		})
	}
}

func (r *rig) node(role string, args ...string) *process {
	r.t.Helper()
	return r.launch(role, r.command("program", append([]string{"--role", role, "--join", r.addr}, args...)...))
}

// startTooEarly returns when each node has tried the coordinator's address in vain.
func (r *rig) startTooEarly(roles []string) {
	r.t.Helper()
	listener, err := net.Listen("tcp", r.addr)
	testkit.NoError(r.t, err)
	testkit.NoError(r.t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(*patience)))
	defer closeForGood(listener)
	for _, role := range roles {
		r.node(role)
		conn, err := listener.Accept()
		testkit.NoError(r.t, err)
		defer conn.Close()
	}
}

func TestANodeThatFindsNoCoordinatorExits(t *testing.T) {
	r := parallelRig(t)
	for _, p := range []*process{r.node(roleWorker, "--join-timeout=300ms"), r.node(roleServer, "--join-timeout=300ms")} {
		testkit.WantText(t, "the last words", p.wantExit(1).stderr(), "no coordinator", r.addr, "300ms")
	}
}

func TestAWorkerWithOtherFunctionsIsRefused(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(1, 1)
	for build, difference := range map[string][]string{script.Lacking: {`"spare"`}, script.Different: {`"spare"`, "string", "int"}} {
		cmd := r.command("program", "--role=worker", "--join", r.addr)
		cmd.Env = append(cmd.Env, script.BuildVariable+"="+build)
		testkit.WantText(t, "the refusal", r.launch(build, cmd).wantExit(1).stderr(), append(difference, "refused")...)
	}
	testkit.WantText(t, "the coordinator's log", c.coordinator.stderr(), "refused", "spare")
	c.pass(steps(0, 20))
	c.succeed(20)
}

func TestAResourceIsOpenedOnceAndRebuiltOnANewWorker(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(1, 1)
	wantOpenedOnceBy := func(worker *process, b script.Batch) {
		t.Helper()
		for piece := b.First; piece < b.First+b.Count; piece++ {
			if got, want := c.fetch(piece), (script.Outcome{PID: worker.pid, Opener: worker.pid, Opened: 1}); got != want {
				t.Fatalf("piece %d gave %+v, want %+v", piece, got, want)
			}
		}
	}
	c.schedule(steps(0, 20))
	c.join()
	c.schedule(held(20, 20))
	r.next(script.Between)
	r.kill(c.workers[0].pid)
	r.open(script.Between)
	wantOpenedOnceBy(r.worker(), steps(20, 20))
	// The results of the first outlive it.
	wantOpenedOnceBy(c.workers[0], steps(0, 20))
	c.succeed(40)
}

func TestWorkersComeAndGoWithNoRestart(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2)
	pass := c.begin("Pass", held(0, 100))
	r.nextN(script.Between, 2)
	for range 6 {
		c.workers = append(c.workers, r.worker())
	}
	for _, joined := range c.workers[2:] {
		r.nextFrom(script.Between, joined.pid)
	}
	for _, leaving := range c.workers[1:] {
		leaving.terminate()
	}
	for _, leaving := range c.workers[1:] {
		leaving.wantExit(143)
	}
	c.awaitWorkers(1)
	r.open(script.Between)
	wantNoError(t, pass())
	c.wantWorkersLost(0)
	c.succeed(100)
	r.wantRestarts(0)
}

func TestEightServersAndOneScalar(t *testing.T) {
	r := parallelRig(t)
	run := r.supervised("--scenario=scalar", "--ps=8", "--pieces=20", noTimer)
	first := r.next(script.Midway)
	r.kill(pidsOf(r.awaitNodes(2, 8), roleServer)[3])
	// Most likely it held nothing, and the short second pass would end before anyone missed it.
	run.awaitLog("a server is lost")
	first.release()
	testkit.WantText(t, "what it resumed from", r.next(script.Midway).Note, "resumed from checkpoints/")
	nodes := pidsOf(r.awaitNodes(2, 8), "")
	r.open(script.Midway)
	if got := run.wantExit(0).lastLine(); got != "40" {
		t.Fatalf("the scalar is %q, want 40", got)
	}
	awaitGone(t, nodes...)
}

func TestOneHugeVariableLoadsTheServersEvenly(t *testing.T) {
	const servers, pieces, hugeBytes = 3, 4, 8 << 20
	r := parallelRig(t)
	run := r.supervised("--scenario=lopsided", fmt.Sprint("--ps=", servers), fmt.Sprint("--pieces=", pieces))
	r.next(script.Midway)
	// Each server's figure is as old as its last ping, so an uneven status may only be early.
	r.awaitStatus("a pull and a push of each piece, and no server with over 1.2 times the mean", func(s job.Status) bool {
		var total, busiest uint64
		for _, n := range s.Nodes {
			if n.Role == roleServer {
				total, busiest = total+n.Traffic, max(busiest, n.Traffic)
			}
		}
		return total >= 2*pieces*hugeBytes && float64(busiest) <= 1.2*float64(total)/servers
	})
	r.open(script.Midway)
	run.wantExit(0)
}

func TestThirtyTwoWorkersAndEightServers(t *testing.T) {
	r := newRig(t)
	args := []string{"--scenario=passes", "--workers=32", "--ps=8", "--pieces=500", "--hold-from=250"}
	if os.Getenv(raceVariable) != "" {
		// Under the detector, the upkeep of so many nodes at the default pace can starve the coordinator on a small machine.
		args = append(args, "--lost-after=1m")
	}
	run := r.supervised(args...)
	busy := map[int]bool{}
	for len(busy) < 32 {
		busy[r.next(script.Between).PID] = true
	}
	r.awaitNodes(32, 8)
	r.open(script.Between)
	wantExact(t, run.printedAudit(), 500)
	r.wantRestarts(0)
}
