package memory

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Kills follows the kernel's count of the processes that it has killed for lack of memory, in this process's cgroup.
// A system that has no such count never reports a kill.
type Kills struct {
	root fs.FS
	seen int64
}

// WatchKills starts counting from now.
func WatchKills() *Kills { return watchKills(os.DirFS("/")) }

func watchKills(root fs.FS) *Kills {
	k := &Kills{root: root}
	k.seen = k.count()
	return k
}

// count returns the kills of the nearest cgroup that counts them, or else those of the whole machine.
func (k *Kills) count() int64 {
	for _, g := range groups(k.root) {
		if n := field(g.read(g.events), "oom_kill"); n >= 0 {
			return n
		}
	}
	return field(text(k.root, "proc/vmstat"), "oom_kill")
}

// Rose reports whether there has been a kill since it was last called.
func (k *Kills) Rose() bool {
	before := k.seen
	k.seen = k.count()
	return before >= 0 && k.seen > before
}

// MayHaveHit reports whether a process is gone or has been sent SIGKILL. The count does not say who was killed, so
// this tells the victim from its neighbours. The signal shows as pending for as long as the process takes to end.
func (k *Kills) MayHaveHit(pid int) bool {
	for line := range strings.Lines(text(k.root, fmt.Sprintf("proc/%d/status", pid))) {
		if mask, found := strings.CutPrefix(line, "ShdPnd:"); found {
			pending, _ := strconv.ParseUint(strings.TrimSpace(mask), 16, 64)
			return pending&(1<<(syscall.SIGKILL-1)) != 0
		}
	}
	return true
}
