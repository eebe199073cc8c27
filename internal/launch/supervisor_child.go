package launch

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// child is one process of a local cluster. The supervisor's goroutine owns it.
type child struct {
	member  *member
	cmd     *exec.Cmd
	started time.Time
	// The log also has the lines of its predecessors. This child's begin at the offset logStart.
	logPath  string
	logStart int64

	joined bool
	// outcome is nil until its last report has come.
	outcome *outcome
	// hitByKernel says that it was dying when the kernel last killed for lack of memory.
	hitByKernel bool
	// killedHow describes that kill for the user, if it is what ended the child.
	killedHow string
	// unseen counts the ticks for which a node has been missing from the status, or the coordinator has sent none.
	unseen int
}

// event is a child's report, or its exit if report is nil.
type event struct {
	child  *child
	report *report
}

// spawn starts a member's process, and a goroutine that sends its events.
func (s *supervisor) spawn(member *member) error {
	log, size, err := openLog(s.config.Out, member.name)
	if err != nil {
		return err
	}
	defer log.Close()
	c := &child{member: member, started: time.Now(), logPath: log.Name(), logStart: size}
	reports, err := s.start(c, log)
	if err != nil {
		return fault.Because(fault.SpawnFailed, codes.FailedPrecondition,
			"%s cannot be started: %v; check that the executable is still there, and the limits on processes and open files",
			member.name, err)
	}
	member.child = c
	go c.watch(reports, s.events)
	return nil
}

func (s *supervisor) start(c *child, log *os.File) (reports *os.File, err error) {
	role := c.member.role
	encoded, err := json.Marshal(s.inheritanceFor(role))
	if err != nil {
		return nil, err
	}
	inherited, sender, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer inherited.Close()
	// The value may not fit in the pipe. The write ends when the child has read it or has died, or if no child starts.
	go func() {
		defer sender.Close()
		_, _ = sender.Write(encoded)
	}()
	reports, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c.cmd = &exec.Cmd{
		Path: s.executable, Args: os.Args, Env: append(os.Environ(), childVariable+"=1"),
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{s.lifeline, theirs, inherited}, SysProcAttr: childAttributes(),
	}
	if role == pb.RoleCoordinator {
		c.cmd.Stdout, c.cmd.ExtraFiles = os.Stdout, append(c.cmd.ExtraFiles, s.listener, os.Stderr, s.dashboard, s.nearby)
	}
	if role == pb.RoleWorker && os.Getenv("GOMAXPROCS") == "" {
		c.cmd.Env = append(c.cmd.Env, fmt.Sprint("GOMAXPROCS=", max(runtime.GOMAXPROCS(0)/s.config.Cluster.Workers, 1)))
	}
	if err := c.cmd.Start(); err != nil {
		reports.Close()
		return nil, err
	}
	return reports, nil
}

// watch sends all the child's reports, and then its exit.
func (c *child) watch(reports *os.File, events chan<- event) {
	defer reports.Close()
	read := make(chan struct{})
	go func() {
		defer close(read)
		readReports(reports, func(r *report) { events <- event{c, r} })
	}()
	// ProcessState has the exit status.
	_ = c.cmd.Wait()
	// All that the child wrote is in the pipe by now, but a process that it started may hold the pipe open.
	_ = reports.SetReadDeadline(time.Now())
	<-read
	events <- event{child: c}
}

func (c *child) signal(signal syscall.Signal) {
	// Signal fails only for a process that has ended.
	_ = c.cmd.Process.Signal(signal)
}

// exitCode returns the code that a shell would give, and whether a signal killed the child.
func (c *child) exitCode() (code int, killed bool) {
	if status := c.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitSignal + int(status.Signal()), true
	}
	return c.cmd.ProcessState.ExitCode(), false
}

// inheritanceFor resolves the settings of the next child in a role.
func (s *supervisor) inheritanceFor(role string) inheritance {
	config := s.config
	config.Role = role
	if s.dashboard == nil {
		config.Access.Dashboard = "off"
	}
	given := inheritance{Secret: s.secret, Sockets: s.network.Sockets, Proof: s.owned.Proof(), Earlier: s.earlier.State}
	if s.stage == jobChanged {
		given.Earlier = stateRestarting
	}
	if role == pb.RoleCoordinator {
		given.Extra = s.extra
	} else {
		// The ports that the user named are the coordinator's, so the other nodes take free ones on the same hosts.
		config.Join, config.Listen = s.addr, ""
		config.Access.Advertise, _ = rpc.SplitAdvertised(config.Access.Advertise)
		if host, _, err := net.SplitHostPort(config.Access.HTTP); err == nil {
			config.Access.HTTP = net.JoinHostPort(host, "0")
		}
	}
	given.Config = config
	return given
}
