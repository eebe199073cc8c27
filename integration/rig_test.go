//go:build linux

package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

const (
	roleCoordinator = "coordinator"
	roleWorker      = "worker"
	roleServer      = "ps"

	exitRestart = 138
	// noTimer leaves a test in charge of which checkpoints there are.
	noTimer = "--checkpoint-every=0s"
)

// quickly is for a test that waits out a silence, where the default is not the point.
var (
	shortSilence = slowdown * 2 * time.Second
	quickly      = "--lost-after=" + shortSilence.String()
)

// rig is one test's folder, addresses, gates and processes.
type rig struct {
	t *testing.T
	*gates
	dir string
	// out is the job's folder, and addr the coordinator's address.
	out, addr string
	env       []string
	processes []*process

	host     string
	lastPort int
}

var rigs atomic.Int32

func newRig(t *testing.T) *rig {
	t.Helper()
	testkit.NoError(t, build())
	// The test's own folder has too long a name for a socket.
	dir, err := os.MkdirTemp("", "muster-test-")
	testkit.NoError(t, err)
	// A loopback address of its own keeps a port free while a node restarts.
	n := rigs.Add(1)
	host := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, (os.Getpid()/250+int(n)/250)%250, 2+n%250)
	r := &rig{t: t, dir: dir, out: filepath.Join(dir, "job"), host: host, lastPort: 17000}
	t.Cleanup(r.close)
	r.addr, r.gates = r.freeAddr(), openGates(t, r.path("socket"))
	r.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "MUSTER_") || strings.HasPrefix(entry, "TF_")
	})
	r.env = append(r.env, script.SocketVariable+"="+r.path("socket"), "TMPDIR="+dir, "GORACE=atexit_sleep_ms=0 log_path="+r.path("race"))
	r.env = append(r.env, "XDG_CONFIG_HOME="+configFolder())
	return r
}

// parallelRig is for a test that can share the machine.
func parallelRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t)
}

func (r *rig) path(names ...string) string { return filepath.Join(r.dir, filepath.Join(names...)) }

func (r *rig) glob(pattern string) []string {
	r.t.Helper()
	paths, err := filepath.Glob(r.path(pattern))
	testkit.NoError(r.t, err)
	return paths
}

// write replaces a file as an editor does, by a rename.
func (r *rig) write(name, text string) string {
	r.t.Helper()
	testkit.NoError(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
	testkit.NoError(r.t, os.WriteFile(r.path("draft"), []byte(text), 0o666))
	testkit.NoError(r.t, os.Rename(r.path("draft"), r.path(name)))
	return r.path(name)
}

func (r *rig) listen() net.Listener {
	r.t.Helper()
	for range 100 {
		r.lastPort++
		if listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", r.host, r.lastPort)); err == nil {
			r.t.Cleanup(func() { listener.Close() })
			return listener
		}
	}
	r.t.Fatalf("found no free port on %s", r.host)
	return nil
}

func (r *rig) freeAddr() string {
	r.t.Helper()
	listener := r.listen()
	defer closeForGood(listener)
	return listener.Addr().String()
}

// closeForGood frees the port. A process that is being started holds a copy of every socket for a moment.
func closeForGood(listener net.Listener) {
	forking.Lock()
	defer forking.Unlock()
	listener.Close()
}

func (r *rig) close() {
	defer os.RemoveAll(r.dir)
	defer r.report()
	for _, p := range r.processes {
		p.end()
	}
	if r.gates != nil {
		r.gates.close()
	}
}

func (r *rig) report() {
	for _, path := range r.glob("race.*") {
		r.t.Errorf("a process reported a race:\n%s", testkit.ReadText(path))
	}
	if !r.t.Failed() {
		return
	}
	for _, path := range slices.Concat(r.glob("*.log"), r.glob("*.out"), r.glob("*/logs/*.log"), r.glob("*/status.json")) {
		// On a busy machine, gossip's remarks would drown the rest.
		fromGossip := func(line string) bool { return strings.Contains(line, " INFO gossip ") }
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(testkit.ReadText(path))), fromGossip)
		if len(lines) > 0 {
			r.t.Logf("%s:\n%s", path, strings.Join(lines[max(len(lines)-60, 0):], ""))
		}
	}
}

// coordinatorLog is that of every coordinator which a supervisor has started.
func (r *rig) coordinatorLog() string { return testkit.ReadText(r.path("job/logs/coordinator.log")) }

func (r *rig) status() job.Status {
	r.t.Helper()
	s, err := job.ReadStatus(r.out)
	testkit.NoError(r.t, err)
	return s
}

func (r *rig) awaitStatus(what string, ready func(job.Status) bool) (s job.Status) {
	r.t.Helper()
	await(r.t, "the status to show "+what, func() bool {
		var err error
		s, err = job.ReadStatus(r.out)
		return err == nil && ready(s)
	})
	return s
}

// freshStatus waits for a status that was gathered after this call, which is the second to be written.
func (r *rig) freshStatus() job.Status {
	r.t.Helper()
	after := func(then time.Time) job.Status {
		return r.awaitStatus("a later time", func(s job.Status) bool { return s.Updated.After(then) })
	}
	return after(after(time.Now()).Updated)
}

func (r *rig) wantState(state string) job.Status {
	r.t.Helper()
	s := r.status()
	if s.State != state {
		r.t.Fatalf("the state is %q, want %q", s.State, state)
	}
	return s
}

func (r *rig) wantRestarts(want int) {
	r.t.Helper()
	if got := r.status().Restarts; got != want {
		r.t.Fatalf("the status shows %d restarts, want %d", got, want)
	}
}

// wantFailure checks all that the status must say after a failure.
func (r *rig) wantFailure(reason string, message ...string) *job.Failure {
	r.t.Helper()
	s := r.wantState("failed")
	if s.Error == nil || s.Error.Reason != reason || s.Error.Stack == "" || len(s.Nodes) > 0 {
		r.t.Fatalf("the status has the error %+v and the nodes %v, want the reason %q, a stack and no nodes", s.Error, s.Nodes, reason)
	}
	testkit.WantText(r.t, "the status's message", s.Error.Message, message...)
	return s.Error
}

// pidsOf lists the live nodes of a role, or of every role for "".
func pidsOf(s job.Status, role string) (pids []int) {
	for _, n := range s.Nodes {
		if (role == "" || n.Role == role) && alive(n.PID) {
			pids = append(pids, n.PID)
		}
	}
	return pids
}

// awaitNodes waits for a job that runs with exactly that many live nodes.
func (r *rig) awaitNodes(workers, servers int) job.Status {
	r.t.Helper()
	return r.awaitStatus(fmt.Sprintf("a running job with %d workers and %d servers", workers, servers), func(s job.Status) bool {
		return s.State == "running" && len(s.Nodes) == 1+workers+servers &&
			len(pidsOf(s, roleCoordinator)) == 1 && len(pidsOf(s, roleWorker)) == workers && len(pidsOf(s, roleServer)) == servers
	})
}

// awaitCheckpoint waits for a checkpoint that was begun after this call, which is the second to appear.
func (r *rig) awaitCheckpoint() string {
	r.t.Helper()
	newest := func() string { return slices.Max(append(r.glob("job/checkpoints/*/manifest"), "")) }
	last := newest()
	for range 2 {
		before := last
		await(r.t, "a checkpoint", func() bool {
			last = newest()
			return last > before
		})
	}
	return last
}
