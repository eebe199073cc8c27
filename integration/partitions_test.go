//go:build linux

package integration

import (
	"strings"
	"testing"

	"github.com/muster/muster/integration/internal/script"
)

func TestOneWorkersBadLinkCondemnsThatWorker(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	c.schedule(held(0, 50))
	r.nextN(script.Between, 2)
	n.cut(n.workers[0], n.store)
	r.open(script.Between)
	c.join()
	wantExact(t, c.audit(), 50)
	c.awaitWorkers(1)
	c.wantWorkersLost(1)

	n.heal()
	c.awaitWorkers(2)
	c.pass(steps(50, 50))
	c.succeed(100)
}

func TestAServerThatNoWorkerReachesIsUnavailable(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	c.schedule(held(0, 50))
	r.nextN(script.Between, 2)
	n.cut(n.store, n.workers[:]...)
	r.open(script.Between)
	wantServerLost(t, c.try("Join", script.Batch{}), c.servers[0].addr)
	c.finish()
	c.coordinator.wantExit(exitRestart)
	wantRunning(t, c.workers...)
}

func TestAServerThatIsCutOffIsUnavailable(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	c.schedule(held(0, 50))
	r.nextN(script.Between, 2)
	n.cut(n.store, n.leader, n.workers[0], n.workers[1])
	r.open(script.Between)
	wantServerLost(t, c.try("Join", script.Batch{}), c.servers[0].addr)
	c.wantWorkersLost(0)
}

func TestAWorkerThatIsCutOffLosesItsClosuresAndRejoins(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	c.schedule(held(0, 50))
	r.nextN(script.Between, 2)
	n.cut(n.workers[0], n.leader, n.store, n.workers[1])
	r.open(script.Between)
	c.join()
	n.heal()
	c.awaitWorkers(2)
	c.wantWorkersLost(1)
	c.succeed(50)
}

// The worker cannot hear that it is lost, so nothing but the server stands in its way.
func TestAServerRefusesALostWorkerThatStillReachesIt(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	c.schedule(script.Batch{Count: 1, Step: script.Step{Gate: script.Between, IgnoresCancel: true}})
	late, cutOff := r.next(script.Between), n.workers[0]
	if late.PID == c.workers[1].pid {
		cutOff = n.workers[1]
	}
	n.cut(cutOff, n.leader)
	again := r.next(script.Between)
	c.do("Flush", script.Batch{})
	late.release()
	if pushed, audit := r.next(script.Pushed), c.audit(); pushed.Note == "" || audit.Pushes != 1 {
		t.Fatalf("the late push gave the error %q, and the servers have %d pushes; want an error and 1", pushed.Note, audit.Pushes)
	}
	r.open(script.Pushed)
	again.release()
	c.join()
	c.succeed(1)
}

func TestAShortBlipIsRetried(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]string{"silence": "drop", "resets": "reject with tcp reset"} {
		t.Run(name, func(t *testing.T) {
			// The blip lasts as long as the test takes to notice it, which must count as short on a busy machine.
			r, c, n := newNetwork(t, "--lost-after=1m")
			c.schedule(held(0, 50))
			r.nextN(script.Between, 2)
			// What is struck is the server's answers, so the pushes have been applied when they are sent again.
			for _, h := range n.workers {
				n.filter(h, "tcp sport 7001 counter "+verdict)
			}
			r.open(script.Between)
			await(t, "each worker to miss some packets", func() bool { return n.struck(n.workers[0]) >= 3 && n.struck(n.workers[1]) >= 3 })
			n.heal()
			c.join()
			c.wantWorkersLost(0)
			c.succeed(50)
		})
	}
}

func TestPacketLossCostsNoNodeAndNoUpdate(t *testing.T) {
	// TCP doubles its wait with each loss in a row, so a few seconds of silence are no rarity here.
	_, c, n := newNetwork(t, "--lost-after=15s")
	for _, h := range n.hosts() {
		n.filter(h, "numgen random mod 100 < 5 counter drop")
	}
	done := 0
	for ; done < 60 || n.struck(n.store) < 5; done += 20 {
		c.pass(steps(done, 20))
	}
	c.checkpoint()
	c.wantWorkersLost(0)
	c.succeed(done)
}

func TestOfTwoServersThatCannotReachEachOtherOneIsGivenUp(t *testing.T) {
	r, c, n := newNetwork(t, quickly, twoCopies, "--ps=2")
	r.inMidStep(c.program, steps(0, 50), func() { n.filter(n.workers[1], "ip saddr "+n.store.ip+" tcp dport 7001 counter drop") })
	c.coordinator.awaitLog("nothing gets through")
	n.heal()
	c.wantWorkersLost(0)
	c.succeed(50)
}

func TestAServerThatCannotBeReachedHoldsNothingUp(t *testing.T) {
	r, c, n := newNetwork(t, quickly)
	n.filter(n.workers[0], "tcp dport 7001 counter drop")
	n.serverOn(r, n.workers[0])
	c.coordinator.awaitLog("has joined but cannot be reached")
	c.pass(steps(0, 50))
	c.checkpoint()
	if log := c.coordinator.stderr(); strings.Contains(log, "a server is lost") {
		t.Fatalf("the newcomer was taken in:\n%s", log)
	}
	n.heal()
	r.awaitPlaced(2, 64)
	c.succeed(50)
}
