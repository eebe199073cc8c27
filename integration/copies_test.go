//go:build linux

package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const twoCopies = "--replicas=2"

// awaitPlaced waits for a map that will not change, in which so many servers hold partitions. It returns how many each does.
func (r *rig) awaitPlaced(servers, singleCopy int) (held []int) {
	r.t.Helper()
	asked := time.Now()
	r.awaitStatus(fmt.Sprintf("partitions on %d servers, %d with one copy", servers, singleCopy), func(s job.Status) bool {
		held = nil
		copies := 0
		for _, n := range s.Nodes {
			if n.Partitions > 0 && alive(n.PID) {
				held, copies = append(held, n.Partitions), copies+n.Partitions
			}
		}
		// A map that still counts on a dead server has more copies than the living hold.
		p := s.Partitions
		return s.Updated.After(asked) && p != nil && !p.Moving && p.SingleCopy == singleCopy && copies == 2*p.Total-singleCopy &&
			len(held) == servers && len(pidsOf(s, roleServer)) == servers
	})
	return held
}

// inMidStep starts a pass, does something while two steps are between their pushes, and finishes the pass.
func (r *rig) inMidStep(p *program, b script.Batch, harm func()) {
	r.t.Helper()
	b.Gate, b.HoldFrom = script.Between, b.First+b.Count/2
	done := p.begin("Pass", b)
	r.nextN(script.Between, 2)
	harm()
	r.open(script.Between)
	wantNoError(r.t, done())
}

func TestCopiesTakeOverFromEachServerInTurn(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 3, twoCopies, noTimer)
	r.inMidStep(c.program, steps(0, 100), func() { r.kill(c.servers[0].pid) })
	r.awaitPlaced(2, 0)
	r.kill(c.servers[1].pid)
	c.pass(steps(100, 50))
	r.awaitPlaced(1, 64)
	r.server()
	r.awaitPlaced(2, 0)
	r.kill(c.servers[2].pid)
	c.schedule(steps(150, 50))
	c.join()
	c.wantWorkersLost(0)
	c.succeed(200)
	r.wantRestarts(0)
}

func TestARoundSurvivesALostServerToTheBit(t *testing.T) {
	t.Parallel()
	model := func(servers int, harm func(*rig, *cluster)) string {
		r := newRig(t)
		c := r.cluster(2, servers, fmt.Sprint("--replicas=", min(servers, 2)), noTimer)
		r.inMidStep(c.program, script.Batch{Count: 43, Round: 5}, func() { harm(r, c) })
		audit := c.audit()
		wantRows(t, audit, 43, script.OnceEachInRound)
		return audit.Model
	}
	calm := model(1, func(*rig, *cluster) {})
	// The newcomer gets the open round's pushes with its partitions, and then all that is left is there.
	stormy := model(2, func(r *rig, c *cluster) {
		r.kill(c.servers[0].pid)
		r.server()
		r.awaitPlaced(2, 0)
		r.kill(c.servers[1].pid)
	})
	if calm != stormy {
		t.Errorf("the model is %s, and with no fault %s", stormy, calm)
	}
}

func TestAFrozenServerIsReplacedAndComesBackEmpty(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2, twoCopies, noTimer, quickly)
	r.inMidStep(c.program, steps(0, 100), func() { r.freeze(c.servers[0].pid) })
	r.thaw(c.servers[0].pid)
	c.pass(steps(100, 50))
	r.awaitPlaced(2, 0)
	r.kill(c.servers[1].pid)
	c.succeed(150)
}

func TestLosingBothCopiesIsUnavailable(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 3, twoCopies, noTimer)
	c.schedule(held(0, 50))
	r.nextN(script.Between, 2)
	r.freeze(c.servers[1].pid)
	r.kill(c.servers[0].pid, c.servers[1].pid)
	r.open(script.Between)
	// The survivor's copies are gone too, and no closure may wait for them.
	for _, reply := range []script.Reply{c.try("Join", script.Batch{}), c.try("Pass", steps(50, 10))} {
		if reply.Err == nil || !reply.Err.Unavailable {
			t.Fatalf("the program got %+v", reply.Err)
		}
	}
	c.finish()
	c.coordinator.wantExit(exitRestart)
}

func TestMoreCopiesThanServersAreRefused(t *testing.T) {
	r := parallelRig(t)
	testkit.WantText(t, "the error", r.supervised("--replicas=3").wantExit(2).stderr(), "3 copies need as many servers")
}

func TestCopiesAreInDifferentZones(t *testing.T) {
	r := parallelRig(t)
	coordinator := r.coordinator(4, twoCopies, noTimer)
	var pids []int
	for _, zone := range "aabb" {
		cmd := r.command("program", "--role=ps", "--join", r.addr, "--node-label=zone="+string(zone))
		pids = append(pids, r.launch(roleServer, cmd).pid)
	}
	r.worker()
	c := &cluster{program: r.program(), coordinator: coordinator}
	c.pass(steps(0, 50))
	r.freeze(pids[1])
	r.kill(pids[:2]...)
	c.pass(steps(50, 50))
	c.succeed(100)
}

func TestServersJoinAndLeaveWithNoRestart(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 1, noTimer)
	r.inMidStep(c.program, steps(0, 100), func() {
		c.servers = append(c.servers, r.server(), r.server(), r.server())
		if held := r.awaitPlaced(4, 64); !slices.Equal(held, []int{16, 16, 16, 16}) {
			t.Errorf("the servers hold %v partitions", held)
		}
	})
	c.servers[0].terminate()
	c.servers[1].terminate()
	pieces := 100
	for ; c.servers[0].running() || c.servers[1].running(); pieces += 20 {
		c.pass(steps(pieces, 20))
	}
	c.servers[0].wantExit(143)
	r.awaitPlaced(2, 64)
	c.succeed(pieces)
	r.wantRestarts(0)
}

func TestADeadServersReplacementIsNotTakenInBeforeTheRestart(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(1, 1, noTimer, "--lost-after=10s")
	r.kill(c.servers[0].pid)
	r.server()
	c.coordinator.awaitLog("a server is lost")
	if log := c.coordinator.stderr(); strings.Contains(log, "taken in") {
		t.Fatalf("the next coordinator would wait for two servers:\n%s", log)
	}
}

func TestMusterScaleResizesARunningJob(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless, "--ps=1", noTimer)
	r.awaitTraining(0)
	for _, size := range [][2]int{{3, 4}, {1, 2}} {
		r.start("muster", "scale", r.out, fmt.Sprint("--workers=", size[0]), fmt.Sprint("--ps=", size[1])).wantExit(0)
		if held := r.awaitPlaced(size[1], 64); slices.Max(held) != 64/size[1] {
			t.Errorf("the servers hold %v partitions", held)
		}
		r.awaitNodes(size[0], size[1])
		r.awaitTraining(0)
	}
	testkit.WantText(t, "the error", r.start("muster", "scale", r.out, "--ps=0").wantExit(2).stderr(), "--ps")
	r.stop(run)
	testkit.WantText(t, "the error", r.start("muster", "scale", r.out, "--ps=2").wantExit(1).stderr(), "has ended")
	r.finishTraining()
}

// The coordinator logs each copy at the level debug, so a fault can be aimed into a run of moves.
func TestAFaultInMidMoveLosesNothing(t *testing.T) {
	for _, victim := range []string{"source", "target", roleCoordinator} {
		t.Run(victim, func(t *testing.T) {
			r := parallelRig(t)
			c := r.cluster(2, 2, twoCopies, noTimer, "--log-level=debug")
			c.pass(steps(0, 100))
			target := r.server()
			c.coordinator.awaitLog("copied a partition")
			r.signal(syscall.SIGKILL, map[string]int{"source": c.servers[0].pid, "target": target.pid, roleCoordinator: c.pid}[victim])
			if victim == roleCoordinator {
				c.coordinator.exitCode()
				c.coordinator = r.coordinator(2, twoCopies, noTimer)
				c.program = r.program()
				testkit.WantText(t, "what it resumed from", c.resumed, "nothing rolled back")
			}
			c.pass(steps(100, 50))
			c.succeed(150)
		})
	}
}

func TestANewCoordinatorGoesOnFromTheCopiesThatAreLeft(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 3, twoCopies, noTimer)
	c.pass(steps(0, 100))
	r.kill(c.pid, c.servers[0].pid)
	c.coordinator = r.coordinator(3, twoCopies, noTimer)
	c.program = r.program()
	testkit.WantText(t, "what it resumed from", c.resumed, "nothing rolled back")
	r.awaitPlaced(2, 0)
	c.succeed(100)
}
