// Package server is the parameter server's role: a shard behind gRPC, and its session with the coordinator.
package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/memory"
	"github.com/muster/muster/internal/node"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/rpc"
	"github.com/muster/muster/internal/shard"
	"github.com/muster/muster/internal/storage"
)

// Config is what a server is started with.
type Config struct {
	node.Config
	// Listen is a free port at the address that reaches the coordinator, if empty.
	Listen string
	// Grace is how long a server that is told to stop stays for the last checkpoint.
	Grace     time.Duration
	LostAfter time.Duration
}

type server struct {
	pb.UnimplementedParameterServerServer
	config   Config
	grpc     *grpc.Server
	serving  sync.WaitGroup
	addr     *net.TCPAddr
	id, job  uint64
	couriers *couriers
	shard    atomic.Pointer[shard.Shard]
	memory   *memory.Watch
}

// Run serves until the job ends or ctx does, as [node.Attend] describes.
func Run(ctx context.Context, config Config) error {
	s := &server{config: config, grpc: rpc.NewServer(config.LostAfter), couriers: &couriers{hired: map[*shard.Outbox]context.CancelFunc{}}}
	s.memory = memory.Start(config.Log)
	defer s.memory.Stop()
	s.empty()
	pb.RegisterParameterServerServer(s.grpc, s)
	defer s.serving.Wait()
	defer s.couriers.running.Wait()
	defer s.couriers.dismiss()
	defer s.grpc.Stop()
	if config.Listen != "" {
		if err := s.listen(config.Listen); err != nil {
			return err
		}
	}
	return node.Attend(ctx, config.Config, s)
}

// empty drops all parameters, and takes a new identity so that no one mistakes it for what it was.
func (s *server) empty() {
	s.couriers.dismiss()
	s.id, s.job = rand.Uint64(), 0
	s.shard.Store(shard.New(s.id, storage.Open))
}

func (s *server) listen(addr string) error {
	listener, err := node.Listen(addr)
	if err != nil {
		return err
	}
	s.addr = listener.Addr().(*net.TCPAddr)
	// If it stops early, the coordinator's pings will tell.
	s.serving.Go(func() { _ = s.grpc.Serve(listener) })
	return nil
}

func (s *server) Hello(local *net.TCPAddr) (*pb.Hello, error) {
	if s.addr == nil {
		if err := s.listen(net.JoinHostPort(local.IP.String(), "0")); err != nil {
			return nil, err
		}
	}
	addr := *s.addr
	if addr.IP.IsUnspecified() {
		addr.IP = local.IP
	}
	return &pb.Hello{Role: fault.Server, Server: s.id, Job: s.job, Addr: addr.String()}, nil
}

func (s *server) Serve(ctx context.Context, session *node.Session) error {
	if s.job != 0 && s.job != session.Welcome.Job {
		s.empty()
		return errors.New("the coordinator runs another job, so the last one's parameters were dropped")
	}
	s.job = session.Welcome.Job
	ended, heard := make(chan struct{}), rpc.NewBell()
	var leaving sync.WaitGroup
	defer leaving.Wait()
	defer close(ended)
	leaving.Go(func() { s.leaveWhenAsked(ctx, session, heard, ended) })
	for {
		if _, err := session.Recv(); err != nil {
			return err
		}
		heard.Ring()
	}
}

// leaveWhenAsked gives the coordinator time to move the partitions away, or else to take a
// checkpoint. It ends the session when that is done, and keeps speaking during a handover.
func (s *server) leaveWhenAsked(ctx context.Context, session *node.Session, heard rpc.Bell, ended <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-ended:
		return
	}
	s.config.Log.Info("told to stop: staying until the partitions are safe")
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
	held := s.shard.Load()
	reply := held.Control(ctx, request)
	if request.GetPlace() != nil || request.GetRestore() != nil || request.GetHandOver() != nil {
		s.couriers.hire(held.Outboxes)
	}
	debt := held.DebtOf(request)
	if err := settle(ctx, &debt); err != nil {
		return &pb.ControlReply{Failure: fault.Encode(err)}, nil
	}
	return reply, nil
}
