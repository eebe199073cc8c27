package launch

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
)

// A node that ends by itself this often in a row, before it has joined, fails the job.
const maxFailedStarts = 3

// progress tracks whether the job gets further between restarts. Only a job that does not is given up on.
type progress struct {
	// restarts counts the restarts since the last sign of progress.
	restarts int
	applied  int64
	// marks are the latest states that coordinators have started from.
	marks []uint64
	// workersOutOfMemory counts the workers that have run out of memory since the last sign of progress. lastOutOfMemory says how.
	workersOutOfMemory int
	lastOutOfMemory    string
	// firstKill is the last kill of a server or a coordinator that followed progress. A second with none in between fails the job.
	firstKill *kill
}

// note reports whether a coordinator has got further than any before it. A job that waits for data has got as far as it can.
func (p *progress) note(r *report) bool {
	further := r.Status.State == stateRunning && r.Status.Progress.ExamplesApplied > p.applied
	if further {
		p.applied = r.Status.Progress.ExamplesApplied
	}
	if r.Mark != 0 && !slices.Contains(p.marks, r.Mark) {
		further = further || len(p.marks) > 0
		p.marks = append(p.marks[max(len(p.marks)-63, 0):], r.Mark)
	}
	further = further || r.CaughtUp
	if further {
		p.restarts, p.workersOutOfMemory = 0, 0
	}
	return further
}

// handle takes a child's report or exit, and returns whether the job is over, and how.
func (s *supervisor) handle(e event) (over bool, err error) {
	c := e.child
	if e.report != nil {
		s.noteReport(c, e.report)
		if c.failedFor(fault.FolderLost) {
			return true, c.outcome.Failure.asError()
		}
		return false, nil
	}
	s.noteKills()
	c.member.child = nil
	if err := s.checkMemory(c); err != nil {
		return true, err
	}
	if c.member.role == pb.RoleCoordinator {
		over, err = s.afterCoordinator(c)
		return over, s.blameMemory(err)
	}
	err = s.afterNode(c)
	return err != nil, err
}

func (s *supervisor) noteReport(c *child, r *report) {
	c.joined = c.joined || r.Joined
	c.outcome = cmp.Or(r.Outcome, c.outcome)
	if r.Status == nil {
		return
	}
	c.unseen = 0
	s.status = *r.Status
	s.stage = max(s.stage, r.Stage)
	s.owned = records.Own(s.config.Out, r.Proof)
	if s.progress.note(r) {
		c.member.pace.Reset()
	}
}

func (c *child) failedFor(reason string) bool {
	return c.outcome != nil && c.outcome.Failure != nil && c.outcome.Failure.Reason == reason
}

// afterCoordinator decides whether a coordinator's exit ends the job. If not, it has the next coordinator started.
func (s *supervisor) afterCoordinator(c *child) (over bool, err error) {
	switch o := c.outcome; {
	case o == nil, o.Restartable:
	case o.Failure != nil:
		// If a fenced coordinator could still write its last status, no successor has claimed the folder.
		s.fenced = c.failedFor(fault.Fenced) && s.status.State != stateFailed
		return true, o.Failure.asError()
	case o.StoppedBy == 0:
		return true, nil
	case o.StoppedBy == syscall.SIGINT:
		s.stop(stopped{syscall.SIGINT})
	default:
		s.stop(stopped{syscall.SIGTERM})
	}
	if s.stopping != nil {
		return true, s.stopping
	}
	code, killed := c.exitCode()
	restartCode, _ := s.config.restartCode()
	switch {
	case c.outcome != nil || killed || code == exitCrashed || code == restartCode:
		err = s.restart(c)
		return err != nil, err
	case !c.joined:
		return true, fault.Because(fault.SpawnFailed, codes.FailedPrecondition, "%s", c.describeExit())
	}
	return true, fault.Because(fault.Unexpected, codes.Unknown, "the program exited without returning: %s", c.describeExit())
}

// restart has a new coordinator started in c's place. It returns the job's error if the job should end instead.
func (s *supervisor) restart(c *child) error {
	cause := c.killedHow
	if c.outcome != nil {
		cause = c.outcome.Failure.Message
	}
	if s.progress.restarts >= s.config.Cluster.MaxRestarts {
		if c.failedFor(fault.StorageOutage) {
			// The job itself is sound, so the supervisor exits with the restart code, and whatever started it can try again.
			return c.outcome.Failure.asError()
		}
		return fault.Because(fault.TooManyRestarts, codes.Aborted,
			"gave up after %d restarts without progress: mend the cause, checkpoint more often, "+
				"or raise cluster.max_restarts. The last cause: %s",
			s.progress.restarts, cmp.Or(cause, c.describeExit()))
	}
	if s.stage == programBegun {
		// The program may have changed the job after the coordinator's last report.
		s.stage = jobChanged
	}
	s.progress.restarts++
	why := cmp.Or(cause, "it ended with "+c.cmd.ProcessState.String())
	s.status.State, s.status.Nodes, s.status.Waiting = stateRestarting, nil, "waiting for a restart: "+why
	s.log.Warn("restarting the coordinator", zap.String("why", why))
	s.startAfter(c.member, c.member.pace.NextBackOff())
	// A poll writes the new state to the status file.
	s.poller.next = time.Time{}
	return s.pollFolder()
}

// afterNode has a worker or a server replaced. It returns the job's error if that node keeps dying at its start.
func (s *supervisor) afterNode(c *child) error {
	if s.stopping != nil || s.status.Ended() || c.member.retired {
		return nil
	}
	member, limit := c.member, maxFailedStarts
	if code, killed := c.exitCode(); killed && code != exitCrashed {
		limit += s.config.Cluster.MaxRestarts
	}
	member.failedStarts++
	if c.joined {
		member.failedStarts = 0
	}
	if member.failedStarts >= limit {
		return fault.Because(fault.SpawnFailed, codes.FailedPrecondition,
			"a node died at its start %d times in a row: %s", member.failedStarts, c.describeExit())
	}
	if c.joined && time.Since(c.started) > time.Second {
		member.pace.Reset()
	}
	s.log.Info("replacing a node", zap.String("node", member.name), zap.Stringer("exit", c.cmd.ProcessState))
	s.startAfter(member, member.pace.NextBackOff())
	return nil
}
