// Package pserver is the parameter server's role: a shard behind gRPC, and its session with the coordinator.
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

// usageEvery is a little longer than a sample lasts, so that each report is fresh.
const usageEvery = 1100 * time.Millisecond

// Config is what a server is started with.
type Config struct {
	node.Config
	// Grace is how long a server that is told to stop stays for the last checkpoint.
	Grace time.Duration
}

type server struct {
	pb.UnimplementedParameterServerServer
	*node.Port
	config   Config
	id       uint64
	couriers *couriers
	shard    *shard.Shard
	memory   *memory.Watch
	// proof is that of the coordinator which the server has last joined.
	proof atomic.Pointer[records.Proof]
	// hurried says that checkpoints must not rest.
	hurried atomic.Bool
}

// Run serves until the job ends or ctx does, as [node.Attend] describes.
func Run(ctx context.Context, config Config) error {
	s := &server{config: config, id: rand.Uint64(), couriers: &couriers{network: config.Network, hired: map[*shard.Outbox]context.CancelFunc{}}}
	s.proof.Store(&records.Proof{})
	s.shard, s.memory = shard.New(s.id, s.open), memory.Start(config.Network.Log)
	s.shard.Guard = s.memory
	defer s.memory.Stop()
	defer s.couriers.running.Wait()
	defer s.couriers.dismiss()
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
	leaving.Go(func() { s.speak(ctx, session, heard, ended) })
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

// speak reports the server's usage until it is told to stop. Then it gives the coordinator time to move the partitions
// away, or else to take a checkpoint. The coordinator ends the session when that is done, and keeps speaking during a handover.
func (s *server) speak(ctx context.Context, session *node.Session, heard rpc.Bell, ended <-chan struct{}) {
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
	s.noteAddressee(ctx, request.Server)
	reply := s.shard.Control(ctx, request)
	if request.GetPlace() != nil || request.GetRestore() != nil || request.GetHandOver() != nil {
		s.couriers.hire(s.shard.Outboxes)
	}
	pending := s.shard.PendingAcksOf(request)
	if err := settle(ctx, &pending); err != nil {
		return &pb.ControlReply{Failure: fault.Encode(err)}, nil
	}
	return reply, nil
}

// noteAddressee logs a request that the shard will refuse as meant for another server.
func (s *server) noteAddressee(ctx context.Context, id uint64) {
	if id == s.id {
		return
	}
	if from, ok := peer.FromContext(ctx); ok {
		s.config.Network.Refuse("a request was refused", zap.Stringer("from", from.Addr),
			zap.String("why", "it is from another job, or is meant for a server that had this address before"))
	}
}
