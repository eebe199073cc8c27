//go:build linux

package integration

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestAFrozenWorkerLosesItsClosuresWithinTenSeconds(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 1)
	c.schedule(held(0, 1))
	first := r.next(script.Between)
	r.freeze(first.PID)
	frozen := time.Now()
	r.next(script.Between).release()
	if took := time.Since(frozen); took > slowdown*10*time.Second {
		t.Errorf("the closure moved after %v", took)
	}
	c.join()
	c.succeed(1)
}

func TestAWokenWorkersLatePushesChangeNothingAndItRejoins(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2, quickly)
	c.schedule(script.Batch{Count: 1, Step: script.Step{Gate: script.Between, IgnoresCancel: true}})
	late := r.next(script.Between)
	r.freeze(late.PID)
	again := r.next(script.Between)

	// The second push has not been made by anyone, so the ledger alone would let it in.
	c.do("Flush", script.Batch{})
	before := c.audit()
	late.release()
	r.thaw(late.PID)
	if pushed := r.nextFrom(script.Pushed, late.PID); pushed.Note == "" {
		t.Error("the late push was accepted")
	}
	if after := c.audit(); after.Pushes != 1 || after.Model != before.Model {
		t.Fatalf("the late push changed %+v to %+v", before, after)
	}
	r.open(script.Pushed)
	again.release()
	c.join()

	c.awaitWorkers(2)
	c.schedule(held(1, 100))
	r.nextFrom(script.Between, late.PID)
	r.open(script.Between)
	c.join()
	c.wantWorkersLost(1)
	c.succeed(101)
}

func TestBusyWorkersAreNotLost(t *testing.T) {
	r := newRig(t)
	busy := testkit.Size(3, 1)
	c := r.cluster(busy, 1, quickly)
	c.schedule(script.Batch{Count: busy, Step: script.Step{Gate: script.Between, Action: script.Spin}})
	r.nextN(script.Between, busy)
	// A worker that really is silent shows how long the others have to last.
	silent := r.worker()
	c.awaitWorkers(busy + 1)
	r.freeze(silent.pid)
	c.coordinator.awaitLog(workerLost)
	spun := time.Now()
	r.awaitStatus("that the longest silence has passed", func(s job.Status) bool { return s.Updated.Sub(spun) > shortSilence*3/4 })
	r.open(script.Between)
	c.join()
	c.wantWorkersLost(1)
	if arrivals := r.arrivalsAt(script.Between); len(arrivals) != busy {
		t.Fatalf("%d closures ran %d times", busy, len(arrivals))
	}
	c.succeed(busy)
}

func TestASlowWorkerDoesNotHoldUpAPass(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2)
	pass := c.begin("Pass", script.Batch{Count: 50, Step: script.Step{Gate: script.Between, HoldFrom: 49, IgnoresCancel: true}})
	r.open(script.Pushed)
	slow := r.next(script.Between)
	r.next(script.Between).release()
	wantNoError(t, pass())
	wantExact(t, c.audit(), 50)

	slow.release()
	r.nextWhere(script.Pushed, func(v script.Arrival) bool { return v.PID == slow.PID && v.Piece == slow.Piece })
	c.wantWorkersLost(0)
	c.succeed(50)
}

func TestASlowClosureScheduledByHandRunsOnce(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(3, 1)
	c.schedule(held(0, 1))
	r.next(script.Between)
	// The pass's younger closure shows when a copy is due.
	pass := c.begin("Pass", held(1, 1))
	r.nextN(script.Between, 2)
	r.open(script.Between)
	wantNoError(t, pass())
	c.join()
	for _, v := range r.arrivalsAt(script.Between)[1:] {
		if v.Piece == 0 {
			t.Fatal("the closure was started on a second worker")
		}
	}
	c.succeed(2)
}

func TestLosingTheVeryLastClosure(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 1)
	c.schedule(steps(0, 99))
	c.join()
	c.schedule(held(99, 1))
	joined := c.begin("Join", script.Batch{})
	r.kill(r.next(script.Between).PID)
	r.open(script.Between)
	wantNoError(t, joined())
	c.succeed(100)
}

func TestWithNoWorkersTheJobWaitsAndSaysSo(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(1, 1)
	pass := c.begin("Pass", script.Batch{Count: 100, Step: script.Step{Gate: script.Between, HoldFrom: 50}})
	r.kill(r.next(script.Between).PID)
	r.awaitStatus("that it waits for a worker", func(s job.Status) bool {
		return s.State == "running" && strings.Contains(s.Waiting, "worker") && len(s.Nodes) == 2
	})
	r.worker()
	r.awaitStatus("that it waits no more", func(s job.Status) bool { return s.Waiting == "" })
	r.open(script.Between)
	wantNoError(t, pass())
	c.succeed(100)
}

func TestAClosureThatKillsItsWorkersFailsAndBystandersDoNot(t *testing.T) {
	r := parallelRig(t)
	// With one worker of many slots, the bystanders are there at each death until the scheduler parts them.
	r.supervised("--workers=1", "--slots=8", "--ps=1")
	p := r.program()
	bystanders := p.begin("Pass", held(0, 3))
	r.nextN(script.Between, 3)
	p.schedule(script.Batch{First: 3, Count: 1, Step: script.Step{Action: script.Exit}})
	// Bystanders stay at the gate until they have died with it twice.
	await(t, "two workers to be lost", func() bool { return strings.Count(r.coordinatorLog(), workerLost) >= 2 })
	r.open(script.Between)
	e := wantError(t, p.try("Join", script.Batch{}), codes.Aborted)
	if e.Reason != "closure_kills_workers" || !strings.Contains(e.Message, `"step"`) {
		t.Fatalf("the error is %+v, want one that blames the closure", e)
	}
	wantNoError(t, bystanders())
	if audit := p.audit(); audit.Pushes != 2*3+1 || audit.Rows[script.OnceEach] != 3*script.RowsPerStep {
		t.Fatalf("the servers hold %+v, want three whole steps and the killer's one push", audit)
	}
	r.wantRestarts(0)
}

func TestAfterAnErrorNoClosureChangesAParameter(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2)
	c.schedule(script.Batch{Count: 1, Step: script.Step{Gate: script.Between, IgnoresCancel: true}})
	uncancellable := r.next(script.Between)
	c.schedule(script.Batch{First: 1, Count: 1, Step: script.Step{Action: script.Fail}})
	testkit.WantText(t, "the error", wantError(t, c.try("Join", script.Batch{}), codes.Unknown).Message, "the record makes no sense")
	before := c.audit()
	uncancellable.release()
	pushed := r.next(script.Pushed)
	if after := c.audit(); pushed.Note == "" || after.Pushes != before.Pushes || after.Model != before.Model {
		t.Fatalf("a cancelled closure's push gave the error %q, and changed %+v to %+v", pushed.Note, before, after)
	}
	c.wantCancelled(0)
	c.schedule(steps(2, 10))
	c.join()
}
