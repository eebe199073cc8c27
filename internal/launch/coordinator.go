package launch

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/internal/transport/rpc"
)

// unwind is how long a program gets to return once its context has ended.
const unwind = 2 * time.Second

// leader is a process in the coordinator's role. Each one claims a new generation of the job.
type leader struct {
	*process
	jobFolder
	folder   *records.Folder
	cluster  *coord.Coordinator
	observer *observer
	// changed rings to have the status written before the next tick.
	changed rpc.Bell
	// reportDue rings when the status is about to be written, so that the supervisor knows what readers of the file do.
	reportDue rpc.Bell
	// statusFailing says that the last write of the status failed. Only one goroutine at a time writes the status.
	statusFailing bool

	mu     sync.Mutex
	status Status
	stage  stage
	// waitingSince is when the program began to say that it waits, and is zero while it does not.
	waitingSince time.Time

	// checking is set while the program only checks its data.
	checking atomic.Bool
}

type leaderKey struct{}

// ports is where a coordinator listens: for nodes over TCP, and optionally for nodes on a Unix socket and for browsers.
type ports struct {
	nodes, nearby net.Listener
	dashboard     *net.TCPListener
}

func (p ports) close() {
	p.nodes.Close()
	if p.nearby != nil {
		p.nearby.Close()
	}
	if p.dashboard != nil {
		p.dashboard.Close()
	}
}

// lead plays the coordinator, and returns how the job ends.
func (p *process) lead(stop context.Context, hurry <-chan struct{}, program Program) error {
	if p.parent != nil {
		inherited, err := p.parent.ports()
		if err != nil {
			return err
		}
		return p.leadOn(stop, hurry, inherited, program)
	}
	// The port comes first: a coordinator that cannot work must not fence one that does.
	listener, err := p.network.Listen(cmp.Or(p.config.Listen, loopback))
	var dashboard *net.TCPListener
	if err == nil {
		defer listener.Close()
		dashboard, err = p.listenForDashboard()
	}
	if err != nil {
		recordIfFree(p.config.Out, err)
		return err
	}
	p.log.Info("listening", zap.Stringer("addr", listener.Addr()), zap.String("folder", p.config.Out))
	return p.leadOn(stop, hurry, ports{nodes: listener, dashboard: dashboard}, program)
}

func (p *process) leadOn(stop context.Context, hurry <-chan struct{}, at ports, program Program) (err error) {
	defer at.close()
	c := p.config
	l := &leader{process: p, changed: rpc.NewBell(), reportDue: rpc.NewBell(), status: inheritedStatus(c.Out)}
	if err := l.claim(stop); err != nil {
		if stop.Err() != nil {
			return context.Cause(stop)
		}
		if p.parent == nil {
			recordIfFree(c.Out, err)
		}
		return err
	}
	if p.parent == nil {
		if unlock, err := lockFolder(c.Out, shared); err == nil {
			defer unlock()
		}
		// If an old request cannot be removed, the worst result is one more stop.
		_ = withdraw(l.owned, jobdir.StopFile)
	}
	l.observer = l.observe(at.dashboard)
	defer func() { l.observer.end(err) }()
	started, err := coord.New(coord.Config{
		Network: p.network, Listener: at.nodes, Nearby: at.nearby,
		Folder: l.folder, Location: c.Out, Servers: c.Cluster.Servers, Replicas: c.Cluster.Replicas,
		Keep: c.Checkpoint.Keep, Live: c.live(), LostAfter: c.Cluster.LostAfter, JoinTimeout: c.Cluster.JoinTimeout,
		Kernels: c.Cluster.Kernels, Narrow: c.Cluster.Wire == "bfloat16",
		NewServers: p.hostsServers, Supervised: p.parent != nil, Log: p.log, Changed: l.changed.Ring, Note: l.observer.note,
	})
	if err != nil {
		return l.record(err)
	}
	l.edit(func(s *Status) { l.cluster, s.Nodes = started, []Node{l.self(at.nodes.Addr())} })
	p.leading.Store(l)
	err = l.record(l.run(stop, hurry, program))
	l.cluster.Close(dismissal(err))
	return err
}

// claim takes the next generation in the job's folder, which fences every earlier coordinator.
func (l *leader) claim(stop context.Context) (err error) {
	c := l.config
	if l.parent != nil {
		l.jobFolder = jobFolder{owned: records.Own(c.Out, l.parent.Proof), earlier: earlierRun{State: l.parent.Earlier}}
	} else {
		if err := jobdir.CheckUsable(stop, c.Out); err != nil {
			return fault.Unwritable(err)
		}
		if l.jobFolder, err = c.establish(stop); err != nil {
			return err
		}
	}
	claimed, err := records.Claim(stop, l.owned, c.newJob())
	if err != nil {
		return fault.Unwritable(err)
	}
	l.owned = records.Own(c.Out, claimed.Proof())
	l.folder = claimed.Through(stateWatcher{Store: l.owned, writing: l.acted})
	if l.status.Restarts = int(l.folder.Generation) - 1; l.status.Restarts > 0 {
		l.status.State = stateRestarting
	}
	return nil
}

// verify fails once a newer coordinator has claimed the folder, or it is no longer the job's.
// The model needs this check, because all generations write it under one name.
func (l *leader) verify(ctx context.Context) error {
	if err := l.owned.Verify(ctx); err != nil {
		return err
	}
	superseded, err := l.folder.Superseded(ctx)
	if superseded {
		return errFenced
	}
	return err
}

// dismissal returns what tells the other nodes to exit, or nil if they should wait for another coordinator.
func dismissal(err error) *pb.Dismissal {
	if err == nil {
		return &pb.Dismissal{}
	}
	if _, wasStopped := errors.AsType[stopped](err); wasStopped || fault.Restartable(err) || errors.Is(err, errFenced) {
		return nil
	}
	return &pb.Dismissal{ExitCode: exitFailed, Why: "the job has failed: " + fault.Encode(fault.From(err, fault.Node{})).Message}
}

var errFenced = &fault.Error{
	Code: codes.Aborted, Reason: fault.Fenced, Message: "a newer coordinator has taken the job over, so this one ends",
}

// run keeps the status fresh while the program runs, and returns how the job ends.
func (l *leader) run(stop context.Context, hurry <-chan struct{}, program Program) error {
	stop, askToStop := context.WithCancelCause(stop)
	defer askToStop(nil)
	defer l.keepReporting()()
	displaced := make(chan error, 1)
	running, quit := context.WithCancel(context.Background())
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer quit()
	publishing.Go(func() { displaced <- l.keepPublishing(running, func() { askToStop(stopped{syscall.SIGTERM}) }) })

	ctx := jobdir.WithVerify(context.WithoutCancel(stop), l.verify)
	ctx = jobdir.WithChecking(ctx, l.checking.Store)
	if l.earlier.State != "" && !l.earlier.ended() {
		ctx = jobdir.WithRestart(ctx)
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, leaderKey{}, l))
	defer cancel()
	defer l.cluster.Hold()
	done := make(chan error, 1)
	go l.play(ctx, program, done)
	select {
	case err := <-done:
		if err != nil && stop.Err() != nil && fault.Restartable(err) {
			return context.Cause(stop)
		}
		return err
	case err := <-displaced:
		return err
	case <-stop.Done():
	}
	if !l.lastCheckpoint(hurry) {
		return context.Cause(stop)
	}
	select {
	case err := <-done:
		if err == nil {
			return nil
		}
	default:
		cancel()
		select {
		case <-done:
		case <-hurry:
		case <-time.After(unwind):
		}
	}
	return context.Cause(stop)
}

// play waits for the servers, runs the program, and sends its error on done.
func (l *leader) play(ctx context.Context, program Program, done chan<- error) {
	var err error = fault.Because(fault.Panic, codes.Internal, "the program ended its goroutine")
	defer func() { done <- err }()
	ctx, root, failed := l.cluster.Start(ctx)
	if failed == nil {
		l.reach(programBegun)
		l.edit(func(s *Status) { s.State, s.Resumed = stateRunning, l.cluster.Resumed() })
		l.changed.Ring()
		if l.cluster.Resumed() != "" {
			l.observer.note("resumed", l.cluster.Resumed())
		}
		failed = root.Play(ctx, "the program", func() error { return program(ctx, root) })
	}
	// A lost server outranks the program's own result, even if the program ignored the loss. exitCode turns it into the restart code.
	err = failed
	if l.cluster.Lost() != nil && !errors.Is(err, fault.ErrUnavailable) {
		err = l.cluster.Lost()
	}
}

// lastCheckpoint takes the checkpoint of a stop. It returns false if the grace period ran out or the user would not wait.
func (l *leader) lastCheckpoint(hurry <-chan struct{}) bool {
	l.log.Info("stopping after a checkpoint")
	taken := make(chan error, 1)
	// This goroutine ends at the latest when the coordinator is closed.
	go func() { taken <- l.cluster.Stop(context.Background()) }()
	select {
	case err := <-taken:
		if err != nil {
			l.log.Warn("stopping with no new checkpoint; the job resumes from the one before", zap.Error(err))
		}
		return true
	case <-time.After(l.config.Cluster.Grace):
		l.log.Warn("the last checkpoint did not finish within cluster.grace; the job resumes from the one before")
	case <-hurry:
	}
	return false
}
