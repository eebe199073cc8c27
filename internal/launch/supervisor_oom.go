package launch

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

const (
	// The job fails when this many workers have died for lack of memory with no progress in between.
	maxWorkersOutOfMemory = 3
	// If the job's own processes held this share of the memory limit at a kill, the job does not fit.
	mostOfTheLimit = 0.75
)

const workerAdvice = "Give the job more memory, and run it again to resume. " +
	"Or have the workers take less: use fewer of them, or lower cluster.slots, cluster.cache_bytes or train.batch_size"

// kill records when the kernel killed a server or a coordinator for lack of memory, and how far the job had got.
type kill struct {
	at      time.Time
	applied int64
	marks   []uint64
}

// noteKills marks the children that a new kill by the kernel may have hit. It is called at every
// tick and at every exit, so that the kill of some other process is not blamed for a later death.
func (s *supervisor) noteKills() {
	if !s.kills.Rose() {
		return
	}
	for _, member := range s.members {
		if c := member.child; c != nil && s.kills.MayHaveHit(c.cmd.Process.Pid) {
			c.hitByKernel = true
		}
	}
}

// lackOfMemory says how a child that has exited died for lack of memory, or returns "" if it did not.
func (c *child) lackOfMemory() string {
	switch code, _ := c.exitCode(); {
	case c.hitByKernel && code == exitSignal+int(syscall.SIGKILL):
		if limit := memory.Container(); limit > 0 {
			return fmt.Sprintf("the kernel killed %s for lack of memory, in a cgroup that allows %d MiB", c.member.name, limit>>20)
		}
		return fmt.Sprintf("the kernel killed %s for lack of memory on this machine", c.member.name)
	case code == exitCrashed && allocationFailed(c.lastLines()):
		return fmt.Sprintf("%s crashed for lack of memory: the system refused it more, as under ulimit -v", c.member.name)
	}
	return ""
}

// allocationFailed reads the end of a log. The Go runtime has no other way to say why it crashed.
func allocationFailed(log string) bool {
	for line := range strings.Lines(log) {
		if why, fatal := strings.CutPrefix(strings.TrimSpace(line), "fatal error: "); fatal {
			return strings.Contains(why, "out of memory") || strings.Contains(why, "cannot allocate memory")
		}
	}
	return false
}

// checkMemory returns the job's error if a child's exit shows that the job does not fit.
// A worker is replaced at first, as the job may well get by without its cache.
func (s *supervisor) checkMemory(c *child) error {
	how := c.lackOfMemory()
	if how == "" {
		return nil
	}
	s.log.Warn("a node is out of memory", zap.String("why", how))
	switch {
	case s.stopping != nil || s.status.Ended() || c.member.retired:
		return nil
	case c.member.role != pb.RoleWorker:
		return s.checkFit(c, how)
	}
	s.progress.workersOutOfMemory++
	s.progress.lastOutOfMemory = how
	if s.progress.workersOutOfMemory >= maxWorkersOutOfMemory {
		return s.errWorkersOutOfMemory()
	}
	return nil
}

// checkFit returns the job's error if a new server or coordinator would only die of the same cause.
// The kernel may choose its victim because another program took the memory. The job then goes on as after any kill.
func (s *supervisor) checkFit(victim *child, how string) error {
	now := kill{at: time.Now(), applied: s.progress.applied, marks: slices.Clone(s.progress.marks)}
	first := s.progress.firstKill
	switch {
	case !victim.hitByKernel || float64(s.heldWith(victim)) >= mostOfTheLimit*float64(memory.Allowed()):
		return fault.Because(fault.OutOfMemory, codes.ResourceExhausted, "%s. %s", how, spool.Advice)
	case first == nil || first.applied != now.applied || !slices.Equal(first.marks, now.marks):
		s.progress.firstKill = &now
	case victim.started.After(first.at):
		// An older process does not count, as one shortage can take several.
		return fault.Because(fault.OutOfMemory, codes.ResourceExhausted,
			"%s. That is the second such kill with no progress in between, so see what else takes memory there. %s", how, spool.Advice)
	}
	// The status gives this as the cause of a coordinator's restart.
	victim.killedHow = how
	return nil
}

// heldWith returns the memory of the job's processes when one was killed. The status could be too old for
// a process that grew fast, so this takes the victim's peak from the kernel, and the others as they are now.
func (s *supervisor) heldWith(victim *child) int64 {
	var bytes int64
	if usage, known := victim.cmd.ProcessState.SysUsage().(*syscall.Rusage); known {
		// Only Linux reports kills, and it counts in KiB.
		bytes = usage.Maxrss << 10
	}
	for _, member := range s.members {
		if member.child != nil {
			bytes += memory.Held(member.child.cmd.Process.Pid)
		}
	}
	return bytes
}

func (s *supervisor) errWorkersOutOfMemory() error {
	return fault.Because(fault.OutOfMemory, codes.ResourceExhausted,
		"the workers do not fit: %s. %s", s.progress.lastOutOfMemory, workerAdvice)
}

// blameMemory corrects the coordinator, which cannot tell why the workers that ran a closure died.
func (s *supervisor) blameMemory(err error) error {
	if s.progress.workersOutOfMemory > 0 && fault.HasReason(err, fault.ClosureKills) {
		return s.errWorkersOutOfMemory()
	}
	return err
}
