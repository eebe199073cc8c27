package launch

import (
	"fmt"
	"strings"
	"syscall"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

// The job fails when this many workers have died for lack of memory with no progress in between.
const maxWorkersOutOfMemory = 3

const workerAdvice = "Give the job more memory, and run it again to resume. " +
	"Or have the workers take less: use fewer of them, or lower cluster.slots, cluster.cache_bytes or train.batch_size"

// noteKills marks the children that a new kill by the kernel may have hit. It is called at every
// tick and at every exit, so that the kill of some other process is not blamed for a later death.
func (s *supervisor) noteKills() {
	if !s.kills.Rose() {
		return
	}
	for _, seat := range s.seats {
		if c := seat.child; c != nil && s.kills.MayHaveHit(c.cmd.Process.Pid) {
			c.hitByKernel = true
		}
	}
}

// lackOfMemory says how a child that has exited died for lack of memory, or returns "" if it did not.
func (c *child) lackOfMemory() string {
	switch code, _ := c.exitCode(); {
	case c.hitByKernel && code == exitSignal+int(syscall.SIGKILL):
		if limit := memory.Container(); limit > 0 {
			return fmt.Sprintf("the kernel killed %s for lack of memory, in a cgroup that allows %d MiB", c.seat.name, limit>>20)
		}
		return fmt.Sprintf("the kernel killed %s for lack of memory on this machine", c.seat.name)
	case code == exitCrashed && allocationFailed(c.lastLines()):
		return fmt.Sprintf("%s crashed for lack of memory: the system refused it more, as under ulimit -v", c.seat.name)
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

// checkMemory returns the job's error if a child's exit shows that the job does not fit. A new server or
// coordinator would only grow to the same size. A worker is replaced, as the job may well get by without its cache.
func (s *supervisor) checkMemory(c *child) error {
	how := c.lackOfMemory()
	if how == "" {
		return nil
	}
	s.log.Warn("a node is out of memory", zap.String("why", how))
	switch {
	case s.stopping != nil || s.status.Ended() || c.seat.retired:
		return nil
	case c.seat.role != pb.RoleWorker:
		return fault.Because(fault.OutOfMemory, codes.ResourceExhausted, "%s. %s", how, spool.Advice)
	}
	s.progress.workersOutOfMemory++
	s.progress.lastOutOfMemory = how
	if s.progress.workersOutOfMemory >= maxWorkersOutOfMemory {
		return s.errWorkersOutOfMemory()
	}
	return nil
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
