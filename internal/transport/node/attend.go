package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/gossip"
	"github.com/muster/muster/internal/transport/rpc"
	"github.com/muster/muster/internal/wait"
)

// Attend runs a role for one coordinator after another. It returns nil when
// the job has succeeded, and the cause of ctx when that ends.
func Attend(ctx context.Context, config Config, role Role) error {
	a := attendance{Config: config, log: config.Network.Log, role: role, pace: newRedialPace()}
	a.deadline = time.Now().Add(config.JoinTimeout)
	for {
		a.called = time.Now()
		err := a.session(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if end, ok := errors.AsType[final](err); ok {
			return end.cause
		}
		if code := status.Code(err); code == codes.PermissionDenied || code == codes.FailedPrecondition {
			// The node keeps calling. Its own job may come back to that address and need the
			// parameters that it holds, or the node's host name may start to resolve.
			a.refusal = status.Convert(err).Message()
			config.Network.Refuse("the coordinator will not have this node", zap.String("why", a.refusal))
		}
		// A call that the deadline cut short says less than the one before it.
		if a.failure == "" || time.Now().Before(a.deadline) {
			a.failure = status.Convert(err).Message()
		}
		pause := nextPause(a.pace.NextBackOff(), time.Since(a.called), time.Until(a.deadline))
		if wait.For(ctx, pause) != nil {
			return context.Cause(ctx)
		}
		if time.Now().After(a.deadline) {
			return a.timedOut()
		}
	}
}

func (a *attendance) timedOut() error {
	if a.refusal != "" {
		return fault.New(codes.DeadlineExceeded, "the coordinator at %s has refused this node for %v: %s", a.Join, a.JoinTimeout, a.refusal)
	}
	return fault.New(codes.DeadlineExceeded, "found no coordinator at %s for %v: check --join and the secret, or raise --join-timeout (%s)",
		a.Join, a.JoinTimeout, a.failure)
}

// permitJoin returns an error if the coordinator has no loopback address and the connection would be unprotected.
func (c Config) permitJoin(ctx context.Context) error {
	refusal := c.permitRoute(nil)
	if refusal == nil {
		return nil
	}
	host, _, _ := net.SplitHostPort(c.Join)
	// A name that does not resolve yet fails the call, and is looked up again for the next.
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	if len(ips) == 0 || slices.ContainsFunc(ips, func(ip net.IP) bool { return ip.IsLoopback() || ip.IsUnspecified() }) {
		return nil
	}
	return refusal
}

// permitRoute refuses an unprotected route to the coordinator beyond loopback, because the node would listen on that interface too.
func (c Config) permitRoute(ip net.IP) error {
	return c.Network.Permit("joining "+c.Join+" beyond loopback", ip)
}

type attendance struct {
	Config
	role     Role
	log      *zap.Logger
	pace     *backoff.ExponentialBackOff
	deadline time.Time
	// called is when the latest call began, and parted is when the latest session ended, if there was one.
	called, parted time.Time
	// failure is why the latest call failed, and waiting says that the wait for this coordinator has been logged.
	failure string
	waiting bool
	// job is the one that the node first joined, and so belongs to. refusal is why it was last turned away.
	job     uint64
	refusal string
}

// session makes one call. It has a connection of its own, so that gRPC never redials at a pace of its own.
func (a *attendance) session(ctx context.Context) error {
	conn, err := a.Network.DialCoordinator(a.Join)
	if err != nil {
		return final{fmt.Errorf("the coordinator's address %q: %w", a.Join, err)}
	}
	defer conn.Close()
	// The stream outlives ctx, so that the node can say that it is leaving.
	streamCtx, hangup := context.WithCancel(context.WithoutCancel(ctx))
	var attending sync.WaitGroup
	defer attending.Wait()
	defer hangup()
	waiting, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	if err := a.permitJoin(waiting); err != nil {
		return final{err}
	}
	keep := context.AfterFunc(waiting, hangup)
	s := &Session{Hangup: hangup, level: a.Level, meter: a.Network.Meter}
	local, remote, err := a.greet(streamCtx, conn, s)
	keep()
	if err != nil {
		return err
	}
	lostAfter := time.Duration(s.Welcome.LostAfterNanos)
	a.Network.SetLostAfter(lostAfter)
	attending.Go(func() {
		if timeout := rpc.TimeoutsFor(lostAfter).Answer; awaitSilence(streamCtx, conn, rpc.PingEvery, timeout) {
			a.log.Info("the coordinator has stopped answering", zap.Duration("for", timeout))
			hangup()
		}
	})
	if s.Welcome.Gossip != "" {
		attending.Go(func() { a.gossip(streamCtx, s.Welcome, local, remote) })
	}
	a.log.Info("joined", zap.String("coordinator", a.Join), zap.Uint64("generation", s.Welcome.Generation), zap.Stringer("as", s.Self))
	a.job, a.refusal, a.waiting = s.Welcome.Job, "", false
	a.Network.Meter.Sessions.Add(1)
	a.role.SetReady(true)
	defer a.role.SetReady(false)
	if a.Joined != nil {
		a.Joined()
	}
	err = a.role.Serve(ctx, s)
	if _, ok := errors.AsType[final](err); !ok && ctx.Err() == nil {
		a.log.Info("the session has ended: joining again", zap.Error(err))
	}
	a.parted = time.Now()
	a.deadline = a.parted.Add(a.JoinTimeout)
	a.pace.Reset()
	return err
}

func (a *attendance) greet(ctx context.Context, conn *grpc.ClientConn, s *Session) (local, remote net.IP, err error) {
	if !a.parted.IsZero() {
		ctx = withAbsence(ctx, time.Since(a.parted))
	}
	s.client = pb.NewCoordinatorClient(conn)
	s.stream, err = s.client.Join(ctx)
	if err != nil && ctx.Err() == nil && !a.waiting {
		a.waiting = true
		a.log.Info("waiting for the coordinator", zap.String("at", a.Join), zap.String("why", status.Convert(err).Message()))
	}
	if err != nil {
		return nil, nil, err
	}
	ends, _ := peer.FromContext(s.stream.Context())
	if ends == nil {
		return nil, nil, errors.New("the connection broke at once")
	}
	local, remote = a.hostOf(ends.LocalAddr), a.hostOf(ends.Addr)
	if err := a.permitRoute(local); err != nil {
		return nil, nil, final{err}
	}
	hello, err := a.role.Hello(local)
	if err != nil {
		return nil, nil, final{err}
	}
	hello.Protocol, hello.Pid, hello.Labels = Protocol, int64(os.Getpid()), a.Labels
	hello.Job, hello.Http = a.job, Beside(hello.Addr, a.HTTP)
	usage, _ := a.Network.Meter.Usage()
	s.Send(&pb.FromNode{Hello: hello, Usage: usage})
	first, err := s.Recv()
	if err != nil {
		return nil, nil, err
	}
	if first.Welcome.GetLostAfterNanos() < pb.Beats {
		return nil, nil, errors.New("the answer was no welcome")
	}
	s.unread, s.Welcome, s.Self = first, first.Welcome, fault.Node{Role: hello.Role, Addr: hello.Addr}
	if err := kernel.Follow(s.Welcome.Kernels); err != nil {
		return nil, nil, final{err}
	}
	return local, remote, nil
}

// hostOf returns the IP address of one end of a connection. For a Unix socket that is the coordinator's address, on this machine.
func (a *attendance) hostOf(end net.Addr) net.IP {
	if tcp, ok := end.(*net.TCPAddr); ok {
		return tcp.IP
	}
	host, _, _ := net.SplitHostPort(a.Join)
	return net.ParseIP(host)
}

// Beside makes addr usable by other machines. If its host stands for every interface, it gets the host of the node's main address.
func Beside(main, addr string) string {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || !net.ParseIP(host).IsUnspecified() {
		return addr
	}
	host, _, _ = net.SplitHostPort(main)
	return net.JoinHostPort(host, port)
}

func (a *attendance) gossip(ctx context.Context, w *pb.Welcome, local, remote net.IP) {
	config := gossip.Config{
		Job: w.Job, Generation: w.Generation, Session: w.Session, Bind: local, Outward: local, Key: w.GossipKey,
		LostAfter: time.Duration(w.LostAfterNanos), Log: a.log,
	}
	if keys := a.Network.Keys; keys != nil && keys.Gossip != nil {
		config.Key = keys.Gossip
	}
	if host, _ := rpc.SplitAdvertised(a.Network.Advertise); host != "" && !local.IsLoopback() {
		config.Bind, config.Advertise = net.IPv6unspecified, host
	}
	member, err := gossip.Start(config)
	if err != nil {
		a.log.Warn("going on without gossip: only heartbeats vouch for this node", zap.Error(err))
		return
	}
	_, port, _ := net.SplitHostPort(w.Gossip)
	member.StayJoined(ctx, net.JoinHostPort(remote.String(), port))
}
