//go:build linux

package integration

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// loseServerDuring kills a server while closures are in flight and an order waits.
func loseServerDuring(t *testing.T, order string, b script.Batch) {
	r := parallelRig(t)
	c := r.cluster(2, 2)
	c.schedule(held(0, 10))
	r.nextN(script.Between, 2)
	waiting := c.begin(order, b)
	r.kill(c.servers[1].pid)
	wantServerLost(t, waiting(), c.servers[1].addr)
	c.wantCancelled(9)
	wantServerLost(t, c.try("Checkpoint", script.Batch{}), c.servers[1].addr)
	c.wantWorkersLost(0)
}

func TestJoinReturnsTheLostServersError(t *testing.T) { loseServerDuring(t, "Join", script.Batch{}) }

func TestDoneReturnsTheLostServersError(t *testing.T) { loseServerDuring(t, "Done", script.Batch{}) }

// The batch is more than the queue holds, so Schedule cannot return before the loss.
func TestScheduleReturnsTheLostServersError(t *testing.T) {
	loseServerDuring(t, "Schedule", held(10, 100_000))
}

func TestALostServerReachesEveryCaller(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(3, 1)
	c.schedule(held(0, 1))
	callers := []func() script.Reply{c.begin("Join", script.Batch{}), c.begin("Join", script.Batch{}), c.begin("Pass", held(1, 50))}
	r.nextN(script.Between, 3)
	r.kill(c.servers[0].pid)
	for _, caller := range callers {
		wantServerLost(t, caller(), c.servers[0].addr)
	}
}

func TestEachWorkerNamesTheLostServerAndNoneIsLost(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(3, 2)
	lost := c.servers[0]
	c.schedule(held(0, 1))
	r.next(script.Between)
	r.kill(lost.pid)
	wantServerLost(t, c.try("Join", script.Batch{}), lost.addr)

	// The first error cancels the other closures, so each worker gets a turn of its own at failing.
	for turn, worker := range c.workers {
		first := 10 * (turn + 1)
		c.schedule(script.Batch{First: first, Count: 3, Step: script.Step{Gate: script.Before}})
		v := r.nextWhere(script.Before, func(v script.Arrival) bool { return v.PID == worker.pid && v.Piece >= first })
		v.release()
		wantServerLost(t, c.try("Fetch", steps(v.Piece, 1)), lost.addr)
		wantServerLost(t, c.try("Join", script.Batch{}), lost.addr)
	}
	c.awaitWorkers(3)
	c.wantWorkersLost(0)
	wantRunning(t, c.workers...)
}

func TestAServerThatComesBackEmptyIsLost(t *testing.T) {
	r := parallelRig(t)
	// Nothing but the new server itself can tell, in the time that a test may take.
	c := r.cluster(2, 2, "--lost-after=1h")
	c.schedule(held(0, 10))
	r.nextN(script.Between, 2)
	r.kill(c.servers[0].pid)
	again := r.serverAt(c.servers[0].addr)
	r.open(script.Between)
	wantServerLost(t, c.try("Join", script.Batch{}), again.addr)

	c.schedule(steps(10, 1))
	wantServerLost(t, c.try("Join", script.Batch{}), again.addr)
	wantServerLost(t, c.try("Audit", script.Batch{}), again.addr)
	c.wantWorkersLost(0)
	c.finish()
	c.coordinator.wantExit(exitRestart)
}

func TestTheRestartCode(t *testing.T) {
	t.Parallel()
	const ours, theirs = "MUSTER_RESTART_EXIT_CODE=76", "TF_CLIENT_NON_FATAL_RESTART_EXIT_CODE=77"
	for _, test := range []struct {
		name      string
		args, env []string
		want      int
	}{
		{"by default", nil, nil, exitRestart},
		{"from the flag", []string{"--restart-exit-code=75"}, []string{ours, theirs}, 75},
		{"from our variable", nil, []string{ours, theirs}, 76},
		{"from TensorFlow's variable", nil, []string{theirs}, 77},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parallelRig(t)
			r.env = append(r.env, test.env...)
			args := append([]string{"--scenario=passes", "--hold-from=50"}, test.args...)
			first, survivor, victim := r.coordinator(2, args...), r.server(), r.server()
			workers := []*process{r.worker(), r.worker()}
			r.nextN(script.Between, 2)
			r.kill(victim.pid)
			testkit.WantText(t, "the last words", first.wantExit(test.want).stderr(), victim.addr, "Unavailable")
			r.wantState("restarting")

			// The same workers and the surviving server finish the job for the next coordinator.
			r.server()
			second := r.coordinator(2, args...)
			r.awaitNodes(2, 2)
			r.open(script.Between)
			wantExact(t, second.printedAudit(), 100)
			for _, p := range append(workers, survivor.process) {
				p.wantExit(0)
			}
		})
	}
}

func TestARestartCodeThatMeansSomethingElseIsRefused(t *testing.T) {
	r := parallelRig(t)
	for _, code := range []int{0, 1, 2, 130, 134, 143, 256} {
		refused := r.coordinator(1, fmt.Sprint("--restart-exit-code=", code)).wantExit(2)
		testkit.WantText(t, "the refusal", refused.stderr(), "--restart-exit-code", fmt.Sprint(code))
	}
}

func TestAKilledWorkerCausesNoRestart(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(3, 2)
	c.schedule(held(0, 200))
	// Each has made one push, and has another to make.
	arrivals := r.nextN(script.Between, 3)
	r.kill(arrivals[0].PID)
	r.open(script.Between)
	c.join()
	if again := c.fetch(arrivals[0].Piece); again.PID == arrivals[0].PID {
		t.Fatalf("the killed worker %d returned the result", again.PID)
	}
	c.wantWorkersLost(1)
	c.succeed(200)
	r.wantRestarts(0)
}

// unavailableService is some other gRPC service, which is having a bad day.
func (r *rig) unavailableService() (addr string) {
	listener := r.listen()
	service := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return status.Error(codes.Unavailable, "the feature store is down for repairs")
	}))
	go func() { _ = service.Serve(listener) }()
	r.t.Cleanup(service.Stop)
	return listener.Addr().String()
}

func TestAnotherServicesUnavailableIsAnOrdinaryError(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 1)
	calling := script.Batch{Count: 1, Step: script.Step{Action: script.CallService, Service: r.unavailableService()}}
	c.schedule(calling)
	reply := c.try("Join", script.Batch{})
	if e := wantError(t, reply, codes.Unavailable); reply.Err.Unavailable || e.Origin.Role != roleWorker {
		t.Fatalf("%q matches ErrUnavailable: %v; want false, and a worker as its origin", e, reply.Err.Unavailable)
	}
	c.join()
	c.checkpoint()
	c.wantWorkersLost(0)

	// A program that returns it has failed for good.
	calling.First = 1
	c.schedule(calling)
	c.finish()
	c.coordinator.wantExit(1)
	r.wantFailure("closure_error", "Unavailable", "the feature store is down for repairs")
}

func TestAFrozenServerIsLostAndNoWorkerWithIt(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(2, 2, quickly)
	c.schedule(held(0, 10))
	r.nextN(script.Between, 2)
	frozen := c.servers[0]
	r.freeze(frozen.pid)
	r.open(script.Between)
	wantServerLost(t, c.try("Join", script.Batch{}), frozen.addr)
	r.awaitStatus("that the server has gone", func(s job.Status) bool { return !slices.Contains(pidsOf(s, roleServer), frozen.pid) })
	c.wantWorkersLost(0)
	c.finish()
	c.coordinator.wantExit(exitRestart)
}
