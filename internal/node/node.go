// Package node is what workers and servers share: finding the coordinator,
// holding a session with it, and joining again when that ends.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/gossip"
	"github.com/muster/muster/internal/kernel"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/rpc"
)

const (
	// Protocol rises when two builds can no longer work together.
	Protocol = 1
	// Beats is how many heartbeats and pings fit in the time that a node may stay silent.
	Beats = 20
)

// Config is what a worker or a server is started with.
type Config struct {
	Join   string
	Labels map[string]string
	// JoinTimeout is how long the node goes on without a coordinator.
	JoinTimeout time.Duration
	Log         *zap.Logger
	// Level follows the coordinator's.
	Level zap.AtomicLevel
	// Joined, if set, is called at the start of each session.
	Joined func()
}

// Role is what a node does in its sessions.
type Role interface {
	// Hello introduces the node, which reaches the coordinator from a local address. An error ends the node.
	Hello(local *net.TCPAddr) (*pb.Hello, error)
	// Serve returns the error of the session's Recv. When ctx ends it takes its leave first.
	Serve(ctx context.Context, s *Session) error
}

// Session is a node's stream to one coordinator.
type Session struct {
	Welcome *pb.Welcome
	Self    fault.Node
	// Hangup ends the session, from any goroutine.
	Hangup context.CancelFunc
	stream pb.Coordinator_JoinClient
	level  zap.AtomicLevel
	// unread is the welcome's message, which may say more.
	unread *pb.ToNode
}

// Due reports whether a heartbeat with no news is owed at a beat. A node outside
// the gossip is lost only after three times the silence, so a large cluster's many can speak less often.
func (s *Session) Due(beat int) bool { return s.Welcome.Gossip != "" || beat%4 == 0 }

// Send is for one goroutine at a time. If it fails, so does Recv.
func (s *Session) Send(message *pb.FromNode) { _ = s.stream.Send(message) }

// Recv returns the next message. A dismissal comes as an error.
func (s *Session) Recv() (*pb.ToNode, error) {
	if message := s.unread; message != nil {
		s.unread = nil
		return message, nil
	}
	message, err := s.stream.Recv()
	if err != nil {
		return nil, err
	}
	if d := message.Dismissal; d != nil && d.ExitCode == 0 {
		return nil, final{}
	} else if d != nil {
		return nil, final{fault.New(codes.FailedPrecondition, "%s", d.Why)}
	}
	if message.LogLevel != "" {
		_ = s.level.UnmarshalText([]byte(message.LogLevel))
	}
	return message, nil
}

// final is the end of the node, not just of a session. With no cause, the job has succeeded.
type final struct{ cause error }

func (f final) Error() string { return fmt.Sprint("the node must exit: ", f.cause) }

// Attend plays a role for one coordinator after another. It returns nil when
// the job has succeeded, and the cause of ctx when that ends.
func Attend(ctx context.Context, config Config, role Role) error {
	conn, err := rpc.Dial(config.Join)
	if err != nil {
		return fmt.Errorf("the coordinator's address %q: %w", config.Join, err)
	}
	defer conn.Close()
	a := attendance{config, role, pb.NewCoordinatorClient(conn), time.Now().Add(config.JoinTimeout)}
	for pace := rpc.Pace(ctx, 5*time.Millisecond, 200*time.Millisecond); ; rpc.Pause(ctx, pace) {
		err := a.session(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if end, ok := errors.AsType[final](err); ok {
			return end.cause
		}
		if time.Now().After(a.deadline) {
			return fault.New(codes.DeadlineExceeded, "found no coordinator at %s for %v: check --join, or raise --join-timeout (%v)", config.Join, config.JoinTimeout, err)
		}
	}
}

type attendance struct {
	Config
	role     Role
	api      pb.CoordinatorClient
	deadline time.Time
}

func (a *attendance) session(ctx context.Context) error {
	// The stream outlives ctx, so that the node can take its leave.
	streamCtx, hangup := context.WithCancel(context.WithoutCancel(ctx))
	var gossiping sync.WaitGroup
	defer gossiping.Wait()
	defer hangup()
	waiting, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	keep := context.AfterFunc(waiting, hangup)
	s := &Session{Hangup: hangup, level: a.Level}
	local, remote, err := a.greet(streamCtx, s)
	if keep(); err != nil {
		return err
	}
	if s.Welcome.Gossip != "" {
		gossiping.Go(func() { a.gossip(streamCtx, s.Welcome, local, remote) })
	}
	a.Log.Info("joined", zap.String("coordinator", a.Join), zap.Uint64("generation", s.Welcome.Generation), zap.Stringer("as", s.Self))
	if a.Joined != nil {
		a.Joined()
	}
	err = a.role.Serve(ctx, s)
	if _, ok := errors.AsType[final](err); !ok && ctx.Err() == nil {
		a.Log.Info("the session has ended: joining again", zap.Error(err))
	}
	a.deadline = time.Now().Add(a.JoinTimeout)
	return err
}

func (a *attendance) greet(ctx context.Context, s *Session) (local, remote *net.TCPAddr, err error) {
	if s.stream, err = a.api.Join(ctx, grpc.WaitForReady(true)); err != nil {
		return nil, nil, err
	}
	ends, _ := peer.FromContext(s.stream.Context())
	if ends == nil {
		return nil, nil, errors.New("the connection broke at once")
	}
	local, remote = ends.LocalAddr.(*net.TCPAddr), ends.Addr.(*net.TCPAddr)
	hello, err := a.role.Hello(local)
	if err != nil {
		return nil, nil, final{err}
	}
	hello.Protocol, hello.Pid, hello.Labels = Protocol, int64(os.Getpid()), a.Labels
	s.Send(&pb.FromNode{Hello: hello})
	first, err := s.Recv()
	if err != nil {
		return nil, nil, err
	}
	if first.Welcome.GetLostAfterNanos() < Beats {
		return nil, nil, errors.New("the answer was no welcome")
	}
	s.unread, s.Welcome, s.Self = first, first.Welcome, fault.Node{Role: hello.Role, Addr: hello.Addr}
	if err := kernel.Use(s.Welcome.Kernels); err != nil {
		return nil, nil, final{err}
	}
	return local, remote, nil
}

func (a *attendance) gossip(ctx context.Context, w *pb.Welcome, local, remote *net.TCPAddr) {
	member, err := gossip.Start(gossip.Config{
		Job: w.Job, Generation: w.Generation, Session: w.Session, Bind: local.IP, LostAfter: time.Duration(w.LostAfterNanos), Log: a.Log,
	})
	if err != nil {
		a.Log.Warn("going on without gossip: only heartbeats vouch for this node", zap.Error(err))
		return
	}
	defer member.Close()
	_, port, _ := net.SplitHostPort(w.Gossip)
	member.StayJoined(ctx, net.JoinHostPort(remote.IP.String(), port))
}
