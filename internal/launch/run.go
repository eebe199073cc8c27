package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/executor"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver"
	"github.com/muster/muster/internal/transport/node"
)

// Main lets flags and variables overrule c, plays the role that results, and exits.
func Main(c Config, program Program) {
	err := c.parse(os.Args[1:])
	if inherited, ok := Inherited(); ok {
		c = inherited
	}
	switch {
	case errors.Is(err, pflag.ErrHelp):
		os.Exit(exitSucceeded)
	case err != nil:
		os.Exit(Refuse(c, setting.Invalid("%v", err)))
	}
	os.Exit(Run(c, program))
}

// Run is Main for a launcher that has its own command line. It returns the exit
// code, and has printed any error. It takes over SIGINT, SIGTERM and SIGHUP.
//
// A local cluster starts this executable again with the same arguments. See [Inherited].
func Run(config Config, program Program) int { return run(config, program, nil) }

// RunCluster is [Run] for a config with no role, which supervises a local cluster and runs no program itself.
// Every coordinator that it starts gets extra from [InheritedExtra], so that a launcher resolves its own settings only once.
func RunCluster(config Config, extra []byte) int { return run(config, nil, extra) }

func run(config Config, program Program, extra []byte) int {
	// Go's own exit code for a crash is 2, which here means bad flags.
	debug.SetTraceback("crash")
	if config.Role == roleEvaluator {
		return ignoreEvaluator(config)
	}
	if err := config.Validate(); err != nil {
		return Refuse(config, err)
	}
	if err := kernel.Use(config.Cluster.Kernels); err != nil {
		return Refuse(config, setting.Invalid("cluster.kernels: %v", err))
	}
	p := newProcess(config)
	if err := p.secure(); err != nil {
		return Refuse(config, err)
	}
	stopFitting := p.fitContainer()
	defer stopFitting()
	stop, hurry, release := listenForSignals(p.parent == nil)
	defer release()
	if config.Role != "" {
		stopMonitor, err := p.startMonitor()
		if err != nil {
			return Refuse(config, err)
		}
		defer stopMonitor()
	}
	if config.follows() {
		return p.conclude(p.follow(stop))
	}
	if p.parent == nil {
		removeAbandoned()
	}
	settle, err := p.makeFolder()
	if err != nil {
		return p.conclude(err)
	}
	if config.Role == "" {
		err = p.supervise(stop, hurry, extra)
	} else {
		err = p.lead(stop, hurry, program)
	}
	defer settle(err)
	return p.conclude(err)
}

// Refuse ends a job that could not get as far as [Run], and returns its exit code.
// It prints the error, and records it if the job's folder is known and holds no job that has begun.
func Refuse(config Config, err error) int {
	p := newProcess(config)
	if p.parent == nil && config.Out != "" && !config.follows() && checkFolderName(config.Out) == nil {
		recordIfFree(config.Out, err)
	}
	return p.conclude(err)
}

// follow plays a worker or a server.
func (p *process) follow(ctx context.Context) error {
	c := p.config
	common := node.Config{
		Network: p.network, Join: c.Join, Listen: c.Listen, HTTP: p.httpAddr, Labels: c.NodeLabels,
		LostAfter: c.Cluster.LostAfter, JoinTimeout: c.Cluster.JoinTimeout, Level: p.level,
	}
	if p.parent != nil {
		common.Joined = func() { p.parent.send(report{Joined: true}) }
	}
	if c.Role == pb.RoleServer {
		return pserver.Run(ctx, pserver.Config{Config: common, Grace: c.Cluster.Grace})
	}
	return executor.Run(ctx, executor.Config{Config: common, Slots: cmp.Or(c.Cluster.Slots, runtime.GOMAXPROCS(0)), CacheBytes: c.Cluster.CacheBytes})
}

// conclude says why the process ends, and returns its exit code.
func (p *process) conclude(err error) int {
	if p.parent != nil {
		// A coordinator that recorded the job's end has sent its last report already.
		p.parent.sendLast(report{}, err)
		<-p.parent.delivered
	}
	code := p.config.exitCode(err)
	if _, ok := errors.AsType[stopped](err); ok || err == nil {
		return code
	}
	failure := FailureOf(err)
	if p.logsJSON() {
		line := zap.New(p.logTo(os.Stderr, zap.ErrorLevel))
		line.Error(failure.Message, zap.String("reason", failure.Reason), zap.Int("exit_code", code), zap.String("stack", failure.Stack))
		return code
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", programName(), Printable(failure.Message, "\n\t"))
	if failure.Reason == fault.Panic {
		fmt.Fprintln(os.Stderr, failure.Stack)
	}
	return code
}

// Printable keeps text from a user's files or flags from acting on a terminal. It spells out control characters,
// as \x1b or \n, and those that turn text around, unless they are in allowed.
func Printable(text, allowed string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !strings.ContainsRune(allowed, r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

func programName() string { return filepath.Base(os.Args[0]) }

// listenForSignals ends stop at the first SIGINT, SIGTERM or SIGHUP, with a stopped as its
// cause. If impatient, it closes hurry at a SIGINT after that. A supervisor's child
// is not, as it may hear of one stop both from the supervisor and from outside.
func listenForSignals(impatient bool) (stop context.Context, hurry <-chan struct{}, release func()) {
	signals, done, hurried := make(chan os.Signal, 4), make(chan struct{}), make(chan struct{})
	// SIGPIPE is taken so that a closed standard output does not end the job.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	// Under nohup the job is meant to outlive its terminal.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	stop, cancel := context.WithCancelCause(context.Background())
	go func() {
		for {
			select {
			case received := <-signals:
				if received == syscall.SIGINT && stop.Err() != nil && impatient {
					close(hurried)
					return
				}
				if received != syscall.SIGPIPE {
					cancel(stopped{received.(syscall.Signal)})
				}
			case <-done:
				return
			}
		}
	}()
	return stop, hurried, func() {
		signal.Stop(signals)
		close(done)
		cancel(nil)
	}
}
