// Package pserver is the parameter server's role. It puts a shard behind gRPC, forwards pushes to the other
// copies, and keeps the session with the coordinator.
//
// This package has the sockets, goroutines and clocks. Package shard has the state and makes the decisions,
// such as skipping a repeated push.
package pserver

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/peer"

	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

// usageEvery is a little longer than the meter's sampling period, so that each report has a new sample.
const usageEvery = 1100 * time.Millisecond

// Config is what a server is started with.
type Config struct {
	node.Config
	// Grace is how long a server that is told to stop waits for the last checkpoint.
	Grace time.Duration
}

type server struct {
	pb.UnimplementedParameterServerServer
	*node.Port
	config     Config
	id         uint64
	forwarders *forwarders
	shard      *shard.Shard
	memory     *memory.Watch
	// proof identifies the coordinator that the server last joined. It is checked before a write to the job's folder.
	proof atomic.Pointer[records.Proof]
	// hurried is set while checkpoints must run at full speed, because the job or a server is about to stop.
	hurried atomic.Bool
}

// Run serves until the job ends or ctx does, as [node.Attend] describes.
func Run(ctx context.Context, config Config) error {
	s := &server{config: config, id: rand.Uint64()}
	s.forwarders = &forwarders{network: config.Network, cancels: map[*shard.Outbox]context.CancelFunc{}}
	s.proof.Store(&records.Proof{})
	s.shard = shard.New(s.id, s.open)
	s.memory = memory.Start(config.Network.Log)
	s.shard.Guard = s.memory
	defer s.memory.Stop()
	defer s.forwarders.stop()
	var err error
	if s.Port, err = node.OpenPort(config.Config, func(at *rpc.Server) { pb.RegisterParameterServerServer(at, s) }); err != nil {
		return err
	}
	defer s.Close()
	return node.Attend(ctx, config.Config, s)
}

func (s *server) Hello(local net.IP) (*pb.Hello, error) {
	addr, err := s.Addr(local)
	return &pb.Hello{Role: pb.RoleServer, Server: s.id, Addr: addr}, err
}

func (s *server) Serve(ctx context.Context, session *node.Session) error {
	welcome := session.Welcome
	s.proof.Store(&records.Proof{Job: welcome.Job, Generation: welcome.Generation, Nonce: welcome.Nonce})
	ended, heard := make(chan struct{}), rpc.NewBell()
	var leaving sync.WaitGroup
	defer leaving.Wait()
	defer close(ended)
	leaving.Go(func() { s.reportAndLeave(ctx, session, heard, ended) })
	for {
		message, err := session.Recv()
		if err != nil {
			return err
		}
		if message.Hurry || message.Welcome != nil {
			s.hurried.Store(message.Hurry)
		}
		heard.Ring()
	}
}

// reportAndLeave reports the server's usage until ctx ends. It then announces that the server is leaving, and waits
// while the coordinator moves the partitions away or takes a checkpoint. The coordinator ends the session when that is
// done. Each of its messages during a handover restarts the grace period.
func (s *server) reportAndLeave(ctx context.Context, session *node.Session, heard rpc.Bell, ended <-chan struct{}) {
	ticker := time.NewTicker(usageEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			session.Send(&pb.FromNode{Usage: session.Usage()})
		case <-ctx.Done():
		case <-ended:
			return
		}
	}
	s.config.Network.Log.Info("told to stop: staying until the partitions are safe")
	session.Send(&pb.FromNode{Leaving: true})
	for {
		select {
		case <-heard:
		case <-time.After(s.config.Grace):
			session.Hangup()
			return
		case <-ended:
			return
		}
	}
}

func (s *server) Control(ctx context.Context, request *pb.ControlRequest) (*pb.ControlReply, error) {
	s.logIfMisaddressed(ctx, request.Server)
	reply := s.shard.Control(ctx, request)
	if request.GetPlace() != nil || request.GetRestore() != nil || request.GetHandOver() != nil {
		s.forwarders.update(s.shard.Outboxes)
	}
	pending := s.shard.PendingAcksOf(request)
	if err := awaitAcks(ctx, &pending); err != nil {
		return &pb.ControlReply{Failure: fault.Encode(err)}, nil
	}
	return reply, nil
}

// logIfMisaddressed logs a request that the shard will refuse as meant for another server.
func (s *server) logIfMisaddressed(ctx context.Context, id uint64) {
	if id == s.id {
		return
	}
	if from, ok := peer.FromContext(ctx); ok {
		s.config.Network.Refuse("a request was refused", zap.Stringer("from", from.Addr),
			zap.String("why", "it is from another job, or is meant for a server that had this address before"))
	}
}
