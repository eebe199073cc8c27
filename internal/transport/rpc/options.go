package rpc

import (
	"context"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/muster/muster/internal/wait"
)

const (
	// MaxMessage bounds every message in both directions.
	MaxMessage = 256 << 20

	window                  = 16 << 20
	writeBuffer, readBuffer = 256 << 10, 128 << 10
)

// NewServer returns a server that drops a silent peer after a few times lostAfter. The coordinator declares the peer lost sooner.
func (n *Network) NewServer(lostAfter time.Duration) *Server {
	s := &Server{health: health.NewServer(), meter: n.Meter, open: map[*accepted]bool{}}
	s.Server = grpc.NewServer(
		grpc.Creds(handshake{n, s}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.ForceServerCodecV2(Codec{}),
		experimental.BufferPool(Buffers),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.WriteBufferSize(writeBuffer),
		grpc.ReadBufferSize(readBuffer),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * lostAfter, Timeout: 2 * lostAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	s.SetReady(false)
	healthpb.RegisterHealthServer(s, s.health)
	return s
}

// Dial returns a lazy connection that looks its address up on every attempt.
func (n *Network) Dial(addr string) (*grpc.ClientConn, error) { return n.dial(addr, n.timeouts()) }

// DialCoordinator is Dial for a node that has yet to learn the job's cluster.lost_after. The connection tolerates the
// longest silence that a job may allow, so the caller must itself notice a coordinator that has gone silent.
func (n *Network) DialCoordinator(addr string) (*grpc.ClientConn, error) {
	timeouts := n.timeouts()
	timeouts.Answer = TimeoutsFor(MaxLostAfter).Answer
	return n.dial(addr, timeouts)
}

func (n *Network) dial(addr string, timeouts Timeouts) (*grpc.ClientConn, error) {
	// Each delay is about a tenth of the outage so far, so backing off hardly prolongs a blip.
	pace := grpcbackoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.1, Jitter: 0.2, MaxDelay: 2500 * time.Millisecond}
	return grpc.NewClient("passthrough:///"+url.PathEscape(addr),
		grpc.WithTransportCredentials(handshake{Network: n}),
		grpc.WithContextDialer(n.connect),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(Codec{}), grpc.MaxCallRecvMsgSize(MaxMessage)),
		experimental.WithBufferPool(Buffers),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithReadBufferSize(readBuffer),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: pace, MinConnectTimeout: timeouts.Handshake}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingEvery, Timeout: timeouts.Answer, PermitWithoutStream: true}),
	)
}

// Pace returns a retry policy whose delays grow from first to most, for as long as ctx lasts.
func Pace(ctx context.Context, first, most time.Duration) backoff.BackOff {
	return backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMaxInterval(most),
		backoff.WithMaxElapsedTime(0),
	), ctx)
}

// Pause waits for a policy's next delay, and reports whether to try again.
func Pause(ctx context.Context, policy backoff.BackOff) bool {
	delay := policy.NextBackOff()
	return delay != backoff.Stop && wait.For(ctx, delay) == nil
}
