package serve

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/wait"
	"github.com/muster/muster/train"
)

// Server serves one job's model.
type Server struct {
	config  Config
	guard   *guard
	model   *train.Live
	metrics *metrics
	// requests has a slot for each request in flight, large one for each with a large body, and probes one for each probe over gRPC.
	requests, large, probes slots

	port    *port
	rest    *http.Server
	grpc    *grpc.Server
	serving sync.WaitGroup
	// draining turns readiness off, and closing has each reply end its connection.
	draining, closing atomic.Bool
}

// Start opens the model and begins to serve. A job that has no model yet is served as not ready. Only the opening is bounded by ctx.
func Start(ctx context.Context, config Config) (*Server, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, requests: make(slots, config.MaxRequests), large: make(slots, maxLarge), probes: make(slots, maxProbes)}
	s.guard, err = config.Access.guard(config.Listen, config.Log)
	if err != nil {
		return nil, err
	}
	s.model, err = train.Watch(ctx, config.Dir, train.WatchOptions{Version: config.Version, Log: config.Log})
	if err != nil {
		return nil, err
	}
	// The port opens only now, so that no connection waits while a large model loads.
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		s.model.Close()
		return nil, setting.Invalid("--listen: %v", err)
	}
	s.metrics = newMetrics(s)
	s.port = openPort(listener, s.guard.tls, s.metrics.refusedConnections.Inc)
	s.rest = s.newREST()
	s.grpc = s.newGRPC()
	// Each returns only once it is stopped.
	s.serving.Go(func() { _ = s.rest.Serve(s.port.rest) })
	s.serving.Go(func() { _ = s.grpc.Serve(s.port.grpc) })
	return s, nil
}

// Addr returns the HOST:PORT that it listens on.
func (s *Server) Addr() string { return s.port.listener.Addr().String() }

// URL returns Addr with its scheme.
func (s *Server) URL() string {
	if s.guard.tls != nil {
		return "https://" + s.Addr()
	}
	return "http://" + s.Addr()
}

// Name returns the model's name.
func (s *Server) Name() string { return s.config.Name }

// State says what is served.
func (s *Server) State() train.LiveState { return s.model.State() }

func (s *Server) ready() bool { return !s.draining.Load() && s.State().Version != 0 }

// Drain turns readiness off, and goes on serving for a delay in which a balancer can notice. Then it takes no new connection,
// and waits for the requests in flight. It returns sooner if ctx ends. Close must follow.
func (s *Server) Drain(ctx context.Context, delay time.Duration) {
	s.draining.Store(true)
	// If ctx ends, so does each step below.
	_ = wait.For(ctx, delay)
	ctx, cancel := context.WithTimeout(ctx, DrainTimeout)
	defer cancel()

	s.port.listener.Close()
	s.closing.Store(true)
	// Closing an idle connection would lose a request that is just on its way. So busy clients first get a reply that tells them to leave.
	const step, steps = 10 * time.Millisecond, 50
	for i := 0; i < steps && s.port.connections() > 0; i++ {
		_ = wait.For(ctx, step)
	}
	stopped := make(chan struct{})
	s.serving.Go(func() {
		s.grpc.GracefulStop()
		close(stopped)
	})
	// It fails only when ctx ends, and Close then ends what is left.
	_ = s.rest.Shutdown(ctx)
	select {
	case <-stopped:
	case <-ctx.Done():
	}
}

// Close ends every connection at once.
func (s *Server) Close() error {
	s.port.close()
	s.rest.Close()
	s.grpc.Stop()
	s.serving.Wait()
	return s.model.Close()
}
