//go:build linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// container makes cgroups with so much memory and half a core, and returns the files that a process enters them by.
// The rig is made after it, so that its processes end before the cgroups are removed.
func container(t *testing.T, memory int) (entries []string) {
	t.Helper()
	const root = "/sys/fs/cgroup"
	limits := map[string]map[string]string{
		"memory": {"memory.limit_in_bytes": fmt.Sprint(memory)},
		"cpu":    {"cpu.cfs_period_us": "100000", "cpu.cfs_quota_us": "50000"},
	}
	if _, err := os.Stat(root + "/cgroup.controllers"); err == nil {
		limits = map[string]map[string]string{"": {"memory.max": fmt.Sprint(memory), "cpu.max": "50000 100000"}}
	}
	for controller, files := range limits {
		group, err := os.MkdirTemp(filepath.Join(root, controller, ownGroup(controller)), "muster-test-")
		if err != nil {
			skipOrFail(t, "making a cgroup needs root, and a writable "+root+": "+err.Error())
		}
		t.Cleanup(func() { await(t, "the cgroup to empty", func() bool { return os.Remove(group) == nil }) })
		for name, value := range files {
			if err := os.WriteFile(filepath.Join(group, name), []byte(value), 0o666); err != nil {
				skipOrFail(t, "this machine does not let a cgroup be limited: "+err.Error())
			}
		}
		entries = append(entries, filepath.Join(group, "cgroup.procs"))
	}
	return entries
}

// ownGroup keeps the test's cgroups within any limits of its own. In version 2 a group with processes can have no limited children.
func ownGroup(controller string) string {
	for line := range strings.Lines(readText("/proc/self/cgroup")) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); controller != "" && strings.Contains(","+parts[1]+",", ","+controller+",") {
			return parts[2]
		}
	}
	return "/"
}

func (r *rig) startIn(entries []string, binary string, args ...string) *process {
	const enter = `while [ "$1" != -- ]; do echo $$ >"$1" || exit; shift; done; shift; exec "$@"`
	return r.launch(binary, r.tool("sh", append(append(append([]string{"-c", enter, "sh"}, entries...), "--", filepath.Join(binaries, binary)), args...)...))
}

func TestNodesRespectTheirContainersLimits(t *testing.T) {
	if os.Getenv(raceVariable) != "" {
		t.Skip("the race detector's own memory would fill the container")
	}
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
	coordinator := r.start("coordinator", "--listen", r.addr, "--out", r.out, noTimer, "--train", r.write("wide.csv", rows.String()), "--label=label",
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
