package memory

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

const (
	mib     = 1 << 20
	cgroup  = "the cgroup"
	goLimit = "GOMEMLIMIT"
)

// Limit is a bound on memory, with the amount in use now by all the processes that it covers.
type Limit struct {
	source      string
	bytes, used int64
}

func (l Limit) String() string {
	return fmt.Sprintf("%d MiB are in use, of the %d MiB that %s allows", l.used/mib, l.bytes/mib, l.source)
}

// reserve returns how much must stay free. It covers borrowed memory, such as the copy of a moving partition, and
// growth between two measurements.
func (l Limit) reserve() int64 { return max(l.bytes/20, min(l.bytes/4, 128*mib)) }

// spare returns the free memory as a multiple of the reserve.
func (l Limit) spare() float64 { return float64(l.bytes-l.used) / float64(max(l.reserve(), 1)) }

// room is how many bytes can be taken while that part of the reserve stays free.
func (l Limit) room(kept float64) int64 { return l.bytes - l.used - int64(kept*float64(l.reserve())) }

// tightest returns the limit with the least to spare, or nil.
func tightest(limits []Limit) (tightest *Limit) {
	for _, l := range limits {
		if tightest == nil || l.spare() < tightest.spare() {
			tightest = &l
		}
	}
	return tightest
}

// hierarchy is how a version of cgroups names things.
type hierarchy struct{ mount, limit, usage, statPrefix, events string }

var (
	version1 = hierarchy{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", "memory.oom_control"}
	version2 = hierarchy{"sys/fs/cgroup", "memory.max", "memory.current", "", "memory.events"}
)

// systemLimits returns the machine's memory, and the lower limits of the
// process's cgroup and those above it. A system without these files has none.
func systemLimits(root fs.FS) []Limit {
	info := text(root, "proc/meminfo")
	total, available := field(info, "MemTotal:")<<10, field(info, "MemAvailable:")<<10
	if total <= 0 || available < 0 {
		return nil
	}
	limits := []Limit{{"the machine", total, total - available}}
	for _, g := range groups(root) {
		if bytes := number(g.read(g.limit)); bytes > 0 && bytes < total {
			// The kernel drops cached files before it kills.
			stat := g.read("memory.stat")
			cached := max(field(stat, g.statPrefix+"inactive_file"), 0) + max(field(stat, g.statPrefix+"active_file"), 0)
			limits = append(limits, Limit{cgroup, bytes, number(g.read(g.usage)) - cached})
		}
	}
	return limits
}

// group is a cgroup.
type group struct {
	hierarchy
	root fs.FS
	name string
}

func (g group) read(file string) string { return text(g.root, path.Join(g.mount, g.name, file)) }

// groups returns the process's cgroup and then those above it, up to the mount itself, which is where a container sees its own.
func groups(root fs.FS) (all []group) {
	for line := range strings.Lines(text(root, "proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 {
			continue
		}
		g := group{version2, root, path.Join("/", parts[2])}
		if slices.Contains(strings.Split(parts[1], ","), "memory") {
			g.hierarchy = version1
		} else if parts[1] != "" {
			continue
		}
		all = append(all, g)
		for g.name != "/" {
			g.name = path.Dir(g.name)
			all = append(all, g)
		}
	}
	return all
}

// text returns a file's content, or "" if it cannot be read.
func text(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

// number parses an integer. It returns -1 for any other text, such as "max".
func number(text string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// field returns the number after a name that starts a line, or -1.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return number(words[1])
		}
	}
	return -1
}

// Container returns the lowest limit of the process's cgroups, or 0 if they set none.
func Container() (bytes int64) {
	for _, l := range systemLimits(os.DirFS("/")) {
		if l.source == cgroup && (bytes == 0 || l.bytes < bytes) {
			bytes = l.bytes
		}
	}
	return bytes
}

// Allowed returns the lowest limit that the kernel enforces: a cgroup's, or else the machine's memory. It is 0 if none is known.
func Allowed() (bytes int64) {
	for _, l := range systemLimits(os.DirFS("/")) {
		if bytes == 0 || l.bytes < bytes {
			bytes = l.bytes
		}
	}
	return bytes
}

// Held returns the memory of a process that the kernel cannot take back, or 0 if it has ended.
func Held(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	// The status is empty if it cannot be read.
	status, _ := process.NewStatus()
	return int64(status.RssAnon)
}
