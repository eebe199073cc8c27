package coord

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/coord/liveness"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/client"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/gossip"
	"github.com/muster/muster/internal/transport/rpc"
	"github.com/muster/muster/internal/transport/trust"
)

// Config is what a Hub is started with.
type Config struct {
	Network *rpc.Network
	// Listener is the port, and Nearby its Unix socket if it has one.
	Listener, Nearby net.Listener
	Folder           *records.Folder
	// Location is where the servers find the folder.
	Location                string
	Servers, Replicas, Keep int
	LostAfter, JoinTimeout  time.Duration
	Kernels                 string
	// NewServers says that none of the last generation's servers can still be alive.
	NewServers bool
	// Supervised says that a supervisor holds the port between coordinators, so that nodes wait there and do not back off.
	Supervised bool
	// Narrow has workers use bfloat16 on the wire.
	Narrow bool
	Log    *zap.Logger
	// Changed is called when the View has changed. It must not block.
	Changed func()
	// Note is told of each event that a timeline would show. It must not block.
	// The kinds are joined, left, lost, promoted, checkpoint and checkpoint_failed.
	Note func(kind, message string)
	Live
}

// Live is what may change while the job runs.
type Live struct {
	CheckpointEvery time.Duration
	LogLevel        string
	DefaultProfile  string
	Profiles        sched.Profiles
}

// Hub is one generation's coordinator.
type Hub struct {
	pb.UnimplementedCoordinatorServer
	config    Config
	log       *zap.Logger
	functions []*closures.Function
	names     []string
	started   time.Time
	grpc      *rpc.Server
	// gossipKey is set if the nodes must be given it.
	gossipKey []byte
	gossip    *gossip.Member
	cluster   *client.Cluster
	// ctx ends with Close, and with it all that is running.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	tidy, recheck, reschedule, replace rpc.Bell
	// tidying keeps Tidies in order.
	tidying sync.Mutex

	mu       sync.Mutex
	live     Live
	sched    *sched.Scheduler
	liveness *liveness.Detector
	members  map[uint64]*member
	// gossipers counts the members that were asked to gossip.
	gossipers int
	// membership is told of each member that comes or goes.
	membership signal
	// servers is the roster, which begins once enough have come. steward and placed are set when they hold the job.
	servers []*server
	steward *recovery.Steward
	placed  *pb.Map
	mark    uint64
	// lost is why the job cannot go on: as a rule, the error of the first server that took the last copy of a partition with it.
	lost *fault.Error
	// interrupt ends the steward's slow requests, if it has any.
	interrupt context.CancelFunc
	// settled says that the map is as the roster calls for.
	settled bool
	// moveError is why it is not, if no server has the memory for the next move.
	moveError string
	groups    map[*Group]bool
	queues    uint64
	// cutting counts the checkpoints that the program has asked for. Schedule waits for them.
	cutting                     int
	checkpoint, checkpointError string
	fallbacks                   fallbacks
	spent                       Spent
	// absence is the longest that a node has reported being without a coordinator.
	absence time.Duration
	// starved counts the beats for which closures have had no worker.
	starved   int
	stopping  bool
	dismissal *pb.Dismissal
}

var errClosed = fault.New(codes.Canceled, "the job has ended")

// New starts taking nodes in. Close ends that.
func New(config Config) (*Hub, error) {
	config.Network.SetLostAfter(config.LostAfter)
	h := &Hub{
		config: config, log: config.Log, live: config.Live, functions: closures.All(), grpc: config.Network.NewServer(config.LostAfter),
		tidy: rpc.NewBell(), recheck: rpc.NewBell(), reschedule: rpc.NewBell(), replace: rpc.NewBell(),
		members: map[uint64]*member{}, groups: map[*Group]bool{}, started: time.Now(),
	}
	for _, f := range h.functions {
		h.names = append(h.names, f.Name())
	}
	h.sched = sched.New(sched.Config{Functions: h.names, Urgent: h.tidy.Ring, Score: h.score, Fallback: h.fallBack})
	if err := h.startGossip(); err != nil {
		return nil, err
	}
	h.liveness = liveness.New(liveness.Config{LostAfter: config.LostAfter, Alive: h.gossip.Alive, Survives: h.survives})
	h.cluster = client.New(config.Network, config.Folder.Generation, 0, h.recheck.Ring)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	pb.RegisterCoordinatorServer(h.grpc, h)
	h.grpc.SetReady(true)
	h.serve(config.Listener)
	if config.Nearby != nil {
		h.serve(config.Nearby)
	}
	h.running.Go(h.watch)
	return h, nil
}

func (h *Hub) startGossip() (err error) {
	config := gossip.Config{
		Job: h.config.Folder.Job.Id, Generation: h.config.Folder.Generation, Session: gossip.Coordinator,
		Bind: h.config.Listener.Addr().(*net.TCPAddr).IP, LostAfter: h.config.LostAfter, Log: h.log,
	}
	config.Advertise, _ = rpc.SplitAdvertised(h.config.Network.Advertise)
	if keys := h.config.Network.Keys; keys != nil {
		if config.Key = keys.Gossip; config.Key == nil {
			h.gossipKey = make([]byte, trust.GossipKeyBytes)
			_, _ = rand.Read(h.gossipKey)
			config.Key = h.gossipKey
		}
	}
	h.gossip, err = gossip.Start(config)
	return err
}

func (h *Hub) serve(listener net.Listener) {
	h.running.Go(func() {
		if err := h.grpc.Serve(listener); err != nil && h.ctx.Err() == nil {
			h.log.Error("no more nodes can join", zap.Error(err))
		}
	})
}

// note tells the timeline.
func (h *Hub) note(kind, format string, args ...any) {
	if !h.stopping || kind == "checkpoint" {
		h.config.Note(kind, fmt.Sprintf(format, args...))
	}
}

// Reconfigure replaces the live settings, all at once.
func (h *Hub) Reconfigure(live Live) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if live.LogLevel != h.live.LogLevel {
		for _, m := range h.members {
			m.post().LogLevel = live.LogLevel
		}
	}
	h.live = live
	h.reschedule.Ring()
}

// Lost returns the error of the first server whose loss lost parameters, or nil.
func (h *Hub) Lost() *fault.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lost
}

// Close ends every session. With a dismissal the nodes exit, and without one they wait for the next coordinator.
func (h *Hub) Close(dismissal *pb.Dismissal) {
	h.mu.Lock()
	h.grpc.SetReady(false)
	h.stopping, h.dismissal = true, dismissal
	if dismissal != nil {
		for _, m := range h.members {
			m.post().Dismissal = dismissal
		}
		ctx, cancel := context.WithTimeout(h.ctx, h.config.LostAfter/5)
		for len(h.members) > 0 && h.await(ctx, &h.membership) == nil {
		}
		cancel()
	}
	h.cancel()
	for g := range h.groups {
		h.sched.Close(g.queue)
	}
	h.mu.Unlock()
	h.grpc.Stop()
	h.cluster.Close()
	h.running.Wait()
	h.gossip.Close()
}

// signal wakes all who wait for some change under the hub's lock.
type signal struct{ waiting chan struct{} }

func (s *signal) raise() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// await gives up the lock until the signal is raised, ctx ends or the hub closes.
func (h *Hub) await(ctx context.Context, s *signal) error {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	raised := s.waiting
	h.mu.Unlock()
	defer h.mu.Lock()
	select {
	case <-raised:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-h.ctx.Done():
		return errClosed
	}
}
