package rpc

import (
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/muster/muster/internal/observe/meter"
)

// Server is a gRPC server that answers health checks: for "" while it runs, and for "ready" as it is told.
type Server struct {
	*grpc.Server
	health *health.Server
	meter  *meter.Meter

	mu sync.Mutex
	// open is nil once the server has stopped.
	open map[*accepted]bool
}

// SetReady sets the answer of both the gRPC and the HTTP readiness probe.
func (s *Server) SetReady(ready bool) {
	answer := healthpb.HealthCheckResponse_NOT_SERVING
	s.meter.Ready.Store(ready)
	if ready {
		answer = healthpb.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("ready", answer)
}

// Stop closes every connection first, as gRPC would wait for one that is silent in mid-handshake.
func (s *Server) Stop() {
	s.mu.Lock()
	open := s.open
	s.open = nil
	s.mu.Unlock()
	for conn := range open {
		conn.Conn.Close()
	}
	s.Server.Stop()
}

// accepted is a connection that Stop knows of.
type accepted struct {
	net.Conn
	server *Server
}

func (s *Server) track(conn net.Conn) net.Conn {
	a := &accepted{conn, s}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		conn.Close()
	} else {
		s.open[a] = true
	}
	return a
}

func (a *accepted) Close() error {
	a.server.mu.Lock()
	delete(a.server.open, a)
	a.server.mu.Unlock()
	return a.Conn.Close()
}
