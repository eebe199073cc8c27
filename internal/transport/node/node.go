// Package node is what workers and servers share: finding the coordinator,
// holding a session with it, and joining again when that ends.
package node

import (
	"context"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

const (
	// Protocol rises when two builds can no longer work together.
	Protocol = 3
)

// Config is what a worker or a server is started with.
type Config struct {
	Network *rpc.Network
	Join    string
	// If Listen is empty, the node listens on a free port at the address from which it reaches the coordinator.
	Listen string
	// HTTP is where the node serves probes and metrics, if it does.
	HTTP      string
	Labels    map[string]string
	LostAfter time.Duration
	// JoinTimeout is how long the node goes on without a coordinator.
	JoinTimeout time.Duration
	// Level follows the coordinator's.
	Level zap.AtomicLevel
	// Joined, if set, is called at the start of each session.
	Joined func()
}

// Role is what a node does in its sessions.
type Role interface {
	// Hello introduces the node, which reaches the coordinator from a local address. An error ends the node.
	Hello(local net.IP) (*pb.Hello, error)
	// SetReady says whether it has a session.
	SetReady(bool)
	// Serve returns the error of the session's Recv. When ctx ends it first tells the coordinator that it is leaving.
	Serve(ctx context.Context, s *Session) error
}

// Session is a node's stream to one coordinator.
type Session struct {
	Welcome *pb.Welcome
	Self    fault.Node
	// Hangup ends the session, from any goroutine.
	Hangup context.CancelFunc
	client pb.CoordinatorClient
	stream pb.Coordinator_JoinClient
	level  zap.AtomicLevel
	meter  *meter.Meter
	// unread is the message that carried the welcome. Recv returns it, because it may hold more.
	unread *pb.ToNode
}

// Usage returns what is new of the node's use of its machine, or nil.
func (s *Session) Usage() *pb.Usage {
	if usage, fresh := s.meter.Usage(); fresh {
		return usage
	}
	return nil
}

// Due reports whether the node must send a heartbeat at this beat even if it has no news. A node outside the gossip
// may stay silent about three times as long, so it sends fewer. In a large cluster most nodes are outside the gossip.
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
