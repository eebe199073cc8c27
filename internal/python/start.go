package python

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/observe/meter"
)

// Command says what a child runs.
type Command struct {
	// Args follow the interpreter's name.
	Args []string
	// Identity tells apart children that have the same Args, but are then given different code to load.
	Identity string
	// computes says that the child's calls never wait for input, so one that stops using the processor has hung.
	computes bool
}

// Module returns the command that runs a module of the package muster. The working directory is not searched for it.
// Its calls must compute: one that sleeps for [Options.HungAfter] has hung.
func Module(name, identity string) Command {
	return Command{Args: []string{"-P", "-m", name}, Identity: identity, computes: true}
}

// Options are what a node decides for its children.
type Options struct {
	// Threads is the child's share of the cores, or 0 for all of them.
	Threads int
	// Log gets each line that the child prints. It may be nil.
	Log *zap.Logger
	// Stdout, if it is set, gets the child's standard output in place of the log.
	Stdout *os.File
	// HungAfter is how long a child may show no sign of life, or 0 for 30 seconds.
	HungAfter time.Duration

	// These are set for the children of a pool.
	poolSize   int
	poolClosed <-chan struct{}
}

// Start runs the interpreter that MUSTER_PYTHON names, or else python3, and waits for its greeting. The context bounds only that wait.
func Start(ctx context.Context, command Command, options Options) (*Child, error) {
	options.Log = cmp.Or(options.Log, zap.NewNop())
	options.HungAfter = cmp.Or(options.HungAfter, 30*time.Second)
	c := &Child{command: command, options: options, output: output{log: options.Log}, exited: make(chan struct{})}
	if err := c.spawn(); err != nil {
		return nil, c.explainSpawn(err)
	}
	c.watching.Go(c.watch)
	if _, err := c.within(ctx, c.awaitGreeting); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Child) spawn() error {
	memory, shared, err := newMemory(memorySize(max(c.options.poolSize, 1)))
	if err != nil {
		return fmt.Errorf("its shared memory: %w", err)
	}
	defer shared.Close()
	conn, theirs, err := socketPair()
	if err != nil {
		memory.unmap()
		return err
	}
	defer theirs.Close()
	c.Memory, c.conn, c.reader = memory, conn, bufio.NewReader(conn)
	c.cmd = exec.Command(cmp.Or(os.Getenv("MUSTER_PYTHON"), "python3"), c.command.Args...)
	c.cmd.Env, c.cmd.ExtraFiles, c.cmd.SysProcAttr = environment(c.options.Threads), []*os.File{theirs, shared}, childAttributes()
	started := make(chan error)
	go c.run(started)
	if err := <-started; err != nil {
		conn.Close()
		memory.unmap()
		return err
	}
	return nil
}

func (c *Child) explainSpawn(err error) error {
	for _, missing := range []error{exec.ErrNotFound, exec.ErrDot, fs.ErrNotExist, fs.ErrPermission, syscall.ENOEXEC, syscall.ENOTDIR} {
		if errors.Is(err, missing) {
			return fault.Because(fault.PythonMissing, codes.FailedPrecondition, "Python cannot be started: %v; "+
				"install Python 3.11 or later with the package muster-train, or name it in MUSTER_PYTHON", err)
		}
	}
	return fault.Because(fault.SpawnFailed, codes.FailedPrecondition,
		"Python cannot be started: %v; check the limits on processes, open files and virtual memory", err)
}

// run starts the process and waits for its end. It keeps its thread, since the death signal is sent when that thread ends.
func (c *Child) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	printed, prints, err := os.Pipe()
	if err != nil {
		started <- err
		return
	}
	defer printed.Close()
	c.cmd.Stdout, c.cmd.Stderr = cmp.Or(c.options.Stdout, prints), prints
	err = c.cmd.Start()
	prints.Close()
	started <- err
	if err != nil {
		return
	}
	killGroup, err := tieGroup(c.cmd.Process.Pid)
	if err != nil {
		c.options.Log.Warn("the processes that Python starts may outlive this node", zap.Error(err))
	}
	var copying sync.WaitGroup
	// The copy ends with the pipe or at its deadline.
	copying.Go(func() { _, _ = io.Copy(&c.output, printed) })
	exclude := meter.Include(c.cmd.Process.Pid)
	// ProcessState has the exit status.
	_ = c.cmd.Wait()
	exclude()
	killGroup()
	// A process that has left the group may hold the pipe and the socket open.
	deadline := time.Now().Add(exitPatience)
	_ = printed.SetReadDeadline(deadline)
	_ = c.conn.SetDeadline(deadline)
	copying.Wait()
	c.output.flush()
	close(c.exited)
}

func socketPair() (ours net.Conn, theirs *os.File, err error) {
	// The lock keeps the sockets from leaking into a process that another goroutine starts.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link")
	defer file.Close()
	ours, err = net.FileConn(file)
	if err != nil {
		theirs.Close()
	}
	return ours, theirs, err
}

// withheld are the node's own variables. A child has no use for its secrets, and a job that a child starts must not take its place.
var withheld = []string{
	"MUSTER_SECRET", "MUSTER_SECRET_FILE", "MUSTER_DASHBOARD_TOKEN", "MUSTER_KAFKA_PASSWORD", "MUSTER_SERVE_TOKEN",
	"MUSTER_ROLE", "MUSTER_JOIN", "MUSTER_LISTEN", "MUSTER_ADVERTISE", "MUSTER_HTTP", "MUSTER_DASHBOARD",
}

// tuning suits a process that takes turns with others on its cores, and allocates the same arrays at every step.
var tuning = []string{
	// By default glibc gives a step's tensors back to the kernel, and the next step faults their pages in again.
	"MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=268435456",
	// A step sweeps through tens of megabytes, which in small pages miss the TLB all the time.
	"GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
	// By default OpenMP's idle threads spin for up to 200 ms, on the cores that the node and the servers then need.
	"KMP_BLOCKTIME=1", "GOMP_SPINCOUNT=10000",
}

// environment lets the user's own variables overrule the tuning and the number of threads, as they come later.
func environment(threads int) []string {
	variables := slices.Clone(tuning)
	// The libraries follow OMP_NUM_THREADS only where their own variables are not set.
	if threads > 0 && os.Getenv("OMP_NUM_THREADS") == "" {
		for _, name := range []string{"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"} {
			variables = append(variables, fmt.Sprint(name, "=", threads))
		}
	}
	// The order of a set of strings must be the same in every interpreter, or else so would not be a model's layers or its sums.
	variables = append(variables, "PYTHONHASHSEED=0")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains(withheld, name) {
			variables = append(variables, variable)
		}
	}
	return append(variables, "MUSTER_PYTHON_CHILD=1", "PYTHONUNBUFFERED=1", "PYTHONFAULTHANDLER=1")
}

func (c *Child) awaitGreeting() (Message, error) {
	m, err := c.await()
	if err != nil && c.cmd.ProcessState.Exited() {
		return m, c.explainEarlyExit()
	}
	if err != nil {
		return m, err
	}
	var greeting struct{ Version int }
	if err := m.Decode(&greeting); err != nil {
		return m, err
	}
	if greeting.Version != protocolVersion {
		return m, fault.Because(fault.PythonMissing, codes.FailedPrecondition,
			"the package muster-train of %s speaks version %d, and this binary version %d: install both from one release",
			c.cmd.Path, greeting.Version, protocolVersion)
	}
	return m, nil
}

// explainEarlyExit tells a program that fails by itself from an interpreter that lacks something. Only its output can say which.
func (c *Child) explainEarlyExit() error {
	printed := c.output.last()
	reason, why := fault.PythonMissing, lastLine(printed)
	const advice = "; it must be Python 3.11 or later with the package muster-train, and MUSTER_PYTHON can name another"
	switch {
	case strings.HasPrefix(printed, "Unknown option: -P"):
		why = "it is too old" + advice
	case strings.Contains(why, "No module named") && !strings.Contains(why, "muster"):
		why += "; install that wherever a node runs"
	case strings.Contains(printed, `  File "`) && !strings.Contains(why, "No module named"):
		reason = fault.PythonException
	default:
		why = cmp.Or(why, c.cmd.ProcessState.String()) + advice
	}
	message := fmt.Sprintf("%s ended as it started: %s", c.cmd.Path, why)
	return &fault.Error{Code: codes.FailedPrecondition, Reason: reason, Message: message, Stack: printed}
}
