//go:build linux

package integration

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestAFrozenCoordinatorIsFencedByItsSuccessor(t *testing.T) {
	r := parallelRig(t)
	old := r.cluster(1, 1, "--checkpoint-every=50ms")
	old.pass(steps(0, 50))
	old.begin("Pass", script.Batch{First: 50, Count: 50, Step: script.Step{Gate: script.Between, IgnoresCancel: true}})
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
	testkit.WantText(t, "the last words", old.coordinator.wantExit(1).stderr(), "newer coordinator")
	if s := r.status(); s.Error != nil || s.State == "failed" {
		t.Fatalf("the fenced coordinator wrote the status %+v", s)
	}
	r.awaitStatus("the successor", func(s job.Status) bool { return slices.Contains(pidsOf(s, roleCoordinator), c.pid) })
	r.killAll()

	c = r.cluster(1, 1)
	c.succeed(100)
}

func TestServersRefuseTheWorkersOfAFencedCoordinator(t *testing.T) {
	r := parallelRig(t)
	old, oldWorker, service := r.coordinator(1, noTimer), r.worker(), r.newRelay(r.addr)
	r.launch(roleServer, r.command("program", "--role=ps", "--join", service.addr))
	r.program().begin("Pass", script.Batch{Count: 1, Step: script.Step{Gate: script.Between, IgnoresCancel: true}})
	late := r.next(script.Between)
	r.freeze(old.pid)

	// The server follows the service to the new coordinator. The old worker knows of no change.
	r.addr = r.freeAddr()
	r.coordinator(1, noTimer)
	r.worker()
	service.repoint(r.addr)
	p := r.program()
	testkit.WantText(t, "what it resumed from", p.resumed, "nothing rolled back")
	late.release()
	if pushed, audit := r.nextFrom(script.Pushed, oldWorker.pid), p.audit(); pushed.Note == "" || audit.Pushes != 1 {
		t.Fatalf("the late push gave the error %q, and the server has %d pushes; want an error and 1", pushed.Note, audit.Pushes)
	}
	r.thaw(old.pid)
	old.wantExit(1)
	p.pass(steps(0, 1))
	wantExact(t, p.audit(), 1)
}

// relay is one address for whichever coordinator is current, like a Kubernetes service.
type relay struct {
	addr string

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func (r *rig) newRelay(target string) *relay {
	listener := r.listen()
	service := &relay{addr: listener.Addr().String(), target: target}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			service.connect(conn, &copying)
		}
	})
	r.t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		service.repoint("")
		copying.Wait()
	})
	return service
}

func (s *relay) connect(from net.Conn, copying *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to, err := net.Dial("tcp", s.target)
	if err != nil {
		from.Close()
		return
	}
	s.conns = append(s.conns, from, to)
	for _, ends := range [][2]net.Conn{{from, to}, {to, from}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1])
			ends[0].Close()
		})
	}
}

// repoint also breaks the connections that there are.
func (s *relay) repoint(target string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.target, s.conns = target, nil
}
