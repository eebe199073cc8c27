//go:build linux

package integration

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

// A node that has backed off is later than a new one, and must not lose its place, with all that it holds, for that.
func TestAServerThatHasBackedOffIsAwaitedBeforeASpareTakesItsPlace(t *testing.T) {
	r := parallelRig(t)
	c := r.cluster(0, 1, noTimer)
	worker := r.worker()
	c.awaitWorkers(1)
	c.pass(steps(0, 10))
	r.kill(c.coordinator.pid, worker.pid)

	// After this many calls the server's pauses are over a second long.
	const callsToBackOff = 21
	listener := testkit.Must(net.Listen("tcp", r.addr))
	defer listener.Close()
	var calls atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
			calls.Add(1)
		}
	}()
	await(t, "the server to back off", func() bool { return calls.Load() >= callsToBackOff })
	closeForGood(listener)

	c.coordinator = r.coordinator(1, noTimer, "--join-timeout=1s")
	r.server()
	r.worker()
	c.program = r.program()
	testkit.WantText(t, "what it resumed from", c.resumed, "nothing rolled back")
	wantExact(t, c.audit(), 10)
}
