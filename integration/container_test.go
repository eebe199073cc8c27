//go:build linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

// container makes a cgroup with so much memory, and returns the file that a process enters it by.
// The rig is made after it, so that its processes end before the cgroup is removed.
func container(t *testing.T, memory int) (entry string) {
	t.Helper()
	// In version 2 a group with processes can have no limited children. In version 1 the test's own limits still hold.
	parent, limit := "/sys/fs/cgroup", "memory.max"
	if _, own, version1 := strings.Cut(testkit.ReadText("/proc/self/cgroup"), ":memory:"); version1 {
		own, _, _ = strings.Cut(own, "\n")
		parent, limit = filepath.Join(parent, "memory", own), "memory.limit_in_bytes"
	}
	group, err := os.MkdirTemp(parent, "muster-test-")
	if err != nil {
		testkit.SkipOrFail(t, "making a cgroup needs root, and a writable "+parent+": "+err.Error())
	}
	t.Cleanup(func() { await(t, "the cgroup to empty", func() bool { return os.Remove(group) == nil }) })
	if err := os.WriteFile(filepath.Join(group, limit), fmt.Append(nil, memory), 0o666); err != nil {
		testkit.SkipOrFail(t, "this machine does not let a cgroup be limited: "+err.Error())
	}
	// With swap the limit would only slow a process down. Each version of cgroups has at most one of these files.
	for _, name := range []string{"memory.swappiness", "memory.swap.max"} {
		_ = os.WriteFile(filepath.Join(group, name), []byte("0"), 0o666)
	}
	return filepath.Join(group, "cgroup.procs")
}

// kernelKills returns how many processes the kernel has killed in a container.
func kernelKills(t *testing.T, entry string) (kills int) {
	t.Helper()
	group := filepath.Dir(entry)
	counts := testkit.ReadText(filepath.Join(group, "memory.oom_control")) + testkit.ReadText(filepath.Join(group, "memory.events"))
	_, count, _ := strings.Cut(counts, "\noom_kill ")
	testkit.Must(fmt.Sscan(count, &kills))
	return kills
}

// containedRig is for a test of a whole local cluster in one container.
func containedRig(t *testing.T, memory int) (r *rig, entry string) {
	t.Helper()
	skipIfRaced(t)
	t.Parallel()
	entry = container(t, memory)
	return newRig(t), entry
}

func skipIfRaced(t *testing.T) {
	t.Helper()
	if os.Getenv(raceVariable) != "" {
		t.Skip("the race detector's own memory would fill the container")
	}
}

func (r *rig) startIn(entry, binary string, args ...string) *process {
	return r.launch(binary, r.toolIn(entry, filepath.Join(binaries, binary), args...))
}

func (r *rig) toolIn(entry, path string, args ...string) *exec.Cmd {
	return r.tool("/bin/sh", append([]string{"-c", `echo $$ >"$0" && exec "$@"`, entry, path}, args...)...)
}

func TestNodesRespectTheirContainersMemory(t *testing.T) {
	skipIfRaced(t)
	t.Parallel()
	const memory = 160 << 20
	forWorker, forServer := container(t, memory), container(t, memory)
	r := newRig(t)
	var rows strings.Builder
	rows.WriteString("label,user,item\n")
	for i := range 100_000 {
		fmt.Fprintf(&rows, "%d,u%d,i%d\n", i%2, i/2, i%50_000)
	}
	// The table would take several times the server's memory.
	coordinator := r.start("coordinator", "--listen", r.addr, "--out", r.out, noTimer,
		"--train", r.write("wide.csv", rows.String()), "--label=label",
		"--model=fm", "--epochs=1", "--set=model.dim=512")
	worker := r.startIn(forWorker, "worker", "--join", r.addr)
	server := r.startIn(forServer, "ps", "--join", r.addr)
	worker.awaitLog(fmt.Sprintf(`"cache_bytes": %d`, memory/4))
	coordinator.wantExit(1)
	r.wantFailure("out_of_memory", "160 MiB that the cgroup allows")
	// Neither was killed by the kernel.
	server.wantExit(1)
	worker.wantExit(1)
}
