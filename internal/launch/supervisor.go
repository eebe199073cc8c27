package launch

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

const supervisorTick = 250 * time.Millisecond

// supervisor runs a local cluster, all from one goroutine. It writes the status only while no coordinator does.
type supervisor struct {
	*process
	jobFolder
	executable, addr string
	// extra is the launcher's own part of a coordinator's inheritance.
	extra []byte
	// Children inherit these files.
	listener, nearby, dashboard, lifeline *os.File
	// At the end the opened files are closed, and the sockets' folder and the link to the secret are removed.
	opened     []*os.File
	sockets    tempDir
	secretLink string

	// members starts with the coordinator's.
	members []*member
	events  chan event
	due     chan *member
	ended   chan struct{}

	status   Status
	stage    stage
	progress progress
	poller   poller
	// logsChecked is when the logs' sizes were last looked at.
	logsChecked time.Time
	// stopping is why the job is being stopped, and giveUp fires when that has taken too long.
	stopping error
	giveUp   <-chan time.Time
	// kills tells whether the kernel killed a child for lack of memory.
	kills *memory.Kills
	// fenced says that the folder is a newer coordinator's.
	fenced bool
}

// member is one named node of the cluster, such as worker-0. When its child dies, a new child takes its place.
type member struct {
	role, name string
	child      *child
	pace       backoff.BackOff
	// failedStarts counts its children in a row that ended before they joined.
	failedStarts int
	// retired says that the cluster has shrunk, and the member gets no new child.
	retired bool
}

// supervise runs a local cluster until its job ends, and returns how.
func (p *process) supervise(stop context.Context, hurry <-chan struct{}, extra []byte) (err error) {
	// Linux sends a child its death signal when the thread that started it ends, so that thread must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	kills := memory.WatchKills()
	held, unlock, err := p.takeFolder()
	if err != nil {
		return err
	}
	defer unlock()
	if err := withdraw(held.owned, jobdir.StopFile, jobdir.ScaleFile); err != nil {
		return fault.Unwritable(err)
	}
	s := &supervisor{
		process: p, jobFolder: held, extra: extra, kills: kills, status: inheritedStatus(p.config.Out),
		events: make(chan event), due: make(chan *member), ended: make(chan struct{}),
	}
	if err := s.status.stamped().write(s.owned); err != nil {
		return fault.Unwritable(err)
	}
	defer func() {
		if value := recover(); value != nil {
			err = fault.Recovered("the supervisor", value)
		}
		// A coordinator that has ended the job has told the dashboard's open pages itself.
		shown := s.status.Ended()
		s.finish(err, hurry)
		if !shown {
			s.showEnd(err)
		}
		s.close()
	}()
	if err := s.open(); err != nil {
		return err
	}
	return s.run(stop, hurry)
}

// takeFolder locks the job's folder for a supervisor.
func (p *process) takeFolder() (held jobFolder, unlock func(), err error) {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	if err := jobdir.CheckUsable(ctx, p.config.Out); err != nil {
		return held, nil, fault.Unwritable(err)
	}
	if unlock, err = lockFolder(p.config.Out, exclusive); err != nil {
		return held, nil, err
	}
	if held, err = p.config.establish(ctx); err != nil {
		unlock()
		recordIfFree(p.config.Out, err)
	}
	return held, unlock, err
}

func (s *supervisor) addMember(role, name string) {
	pace := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	s.members = append(s.members, &member{role: role, name: name, pace: pace})
	s.startAfter(s.members[len(s.members)-1], 0)
}

// startAfter has a member's process started after a delay, unless the supervisor has ended by then.
func (s *supervisor) startAfter(member *member, delay time.Duration) {
	time.AfterFunc(delay, func() {
		select {
		case s.due <- member:
		case <-s.ended:
		}
	})
}

func (s *supervisor) run(stop context.Context, hurry <-chan struct{}) error {
	defer close(s.ended)
	s.addMember(pb.RoleCoordinator, pb.RoleCoordinator)
	s.resize()
	ticker := time.NewTicker(supervisorTick)
	defer ticker.Stop()
	for signalled := stop.Done(); s.stopping == nil || s.coordinator() != nil; {
		select {
		case member := <-s.due:
			if s.stopping == nil && !s.status.Ended() && !member.retired {
				if err := s.spawnIfOwned(member); err != nil {
					return err
				}
			}
		case e := <-s.events:
			if over, err := s.handle(e); over {
				return err
			}
		case <-ticker.C:
			if err := s.pollFolder(); err != nil {
				return err
			}
			s.killFrozen()
			s.rotateLogs()
		case <-signalled:
			signalled = nil
			s.stop(context.Cause(stop))
		case <-hurry:
			return stopped{syscall.SIGINT}
		case <-s.giveUp:
			return s.stopping
		}
	}
	return s.stopping
}

// spawnIfOwned keeps a new child's log out of a folder that is no longer the job's. On S3 the logs are elsewhere.
func (s *supervisor) spawnIfOwned(member *member) error {
	if mediumOf(s.config.Out).holdsLogsAndLock {
		if err := s.owned.Verify(context.Background()); isFolderLost(err) {
			return err
		}
	}
	return s.spawn(member)
}

func (s *supervisor) coordinator() *child { return s.members[0].child }

// stop has the coordinator take its last checkpoint. The other nodes stay up, as the checkpoint needs them.
func (s *supervisor) stop(why error) {
	if s.stopping != nil {
		return
	}
	s.stopping, s.giveUp = why, time.After(s.config.Cluster.Grace+2*unwind)
	if c := s.coordinator(); c != nil {
		c.signal(syscall.SIGTERM)
	}
}

// finish ends every child, and then records how the job ended.
func (s *supervisor) finish(err error, hurry <-chan struct{}) {
	for _, member := range s.members {
		// After success the nodes are on their way out, with exit code 0.
		if c := member.child; c != nil && (!c.joined || member.role == pb.RoleCoordinator) {
			c.signal(syscall.SIGKILL)
		} else if c != nil && err != nil {
			c.signal(syscall.SIGTERM)
		}
	}
	patience := time.After(unwind)
	for _, member := range s.members {
		for member.child != nil {
			select {
			case e := <-s.events:
				if e.report == nil {
					e.child.member.child = nil
				}
			case <-hurry:
				hurry, patience = nil, time.After(0)
			case <-patience:
				s.killAll()
			}
		}
	}
	s.poller.end()
	if !s.fenced {
		s.record(err)
	}
}

// record writes the job's last status, or puts back the earlier run's.
func (s *supervisor) record(ending error) {
	ctx, cancel := storage.Briefly(context.Background())
	defer cancel()
	s.status.end(ending)
	var err error
	if s.earlier.outlives(ending, s.stage) {
		err = s.earlier.restore(ctx, s.owned)
	} else {
		err = s.status.stamped().writeWithin(ctx, s.owned)
	}
	if err != nil && !isFolderLost(err) {
		s.log.Warn("the status cannot be written", zap.Error(err))
	}
}

func (s *supervisor) killAll() {
	for _, member := range s.members {
		if member.child != nil {
			member.child.signal(syscall.SIGKILL)
		}
	}
}
