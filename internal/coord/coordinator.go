package coord

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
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

// Config is what a Coordinator is started with.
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

// Coordinator serves one generation of a job. The public package coordinator wraps it for the user's program.
type Coordinator struct {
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

	// These wake keepTidy, watch, keepCheckpointing, keepPlaced and keepSweeping.
	tidy, recheck, reschedule, replace, sweep rpc.Bell
	// tidying keeps Tidies in order.
	tidying sync.Mutex
	// published is set once the program has called Publish.
	published atomic.Bool

	mu       sync.Mutex
	live     Live
	sched    *sched.Scheduler
	liveness *liveness.Detector
	members  map[uint64]*member
	// gossipers counts the members that were asked to gossip.
	gossipers int
	// membership is raised whenever a member comes or goes.
	membership signal
	// servers is the roster, which begins once enough servers have joined. manager and placed are set once they hold the job.
	servers []*server
	manager *recovery.Manager
	placed  *pb.Map
	mark    uint64
	// lost is why the job cannot go on. Usually it is the error of the first server that was lost with the last copy of a partition.
	lost *fault.Error
	// interrupt ends the recovery manager's slow requests, if it has any.
	interrupt context.CancelFunc
	// balanced says that the map is the one that the roster calls for.
	balanced bool
	// moveError is set while the next move is refused because no server has the memory for it.
	moveError string
	groups    map[*Group]bool
	queues    uint32
	// cutting counts the checkpoints that the program has asked for. Schedule waits for them.
	cutting                     int
	checkpoint, checkpointError string
	// checkpointSkipped is why the last one was not taken, although nothing failed.
	checkpointSkipped string
	fallbacks         fallbacks
	spent             Spent
	// absence is the longest that a node has reported being without a coordinator.
	absence time.Duration
	// starved counts the beats for which closures have had no worker.
	starved   int
	stopping  bool
	dismissal *pb.Dismissal
}

var errClosed = fault.New(codes.Canceled, "the job has ended")

// New starts taking nodes in. Close ends that.
func New(config Config) (*Coordinator, error) {
	config.Network.SetLostAfter(config.LostAfter)
	c := &Coordinator{
		config: config, log: config.Log, live: config.Live, functions: closures.All(), grpc: config.Network.NewServer(config.LostAfter),
		tidy: rpc.NewBell(), recheck: rpc.NewBell(), reschedule: rpc.NewBell(), replace: rpc.NewBell(), sweep: rpc.NewBell(),
		members: map[uint64]*member{}, groups: map[*Group]bool{}, started: time.Now(),
	}
	for _, f := range c.functions {
		c.names = append(c.names, f.Name())
	}
	c.sched = sched.New(sched.Config{Functions: c.names, Urgent: c.tidy.Ring, Score: c.score, Fallback: c.fallBack})
	if err := c.startGossip(); err != nil {
		return nil, err
	}
	c.liveness = liveness.New(liveness.Config{LostAfter: config.LostAfter, Alive: c.gossip.Alive, Survives: c.survives})
	c.cluster = client.New(config.Network, config.Folder.Generation, 0, c.recheck.Ring)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	pb.RegisterCoordinatorServer(c.grpc, c)
	c.grpc.SetReady(true)
	c.serve(config.Listener)
	if config.Nearby != nil {
		c.serve(config.Nearby)
	}
	c.running.Go(c.watch)
	return c, nil
}

func (c *Coordinator) startGossip() (err error) {
	config := gossip.Config{
		Job: c.config.Folder.Job.Id, Generation: c.config.Folder.Generation, Session: gossip.Coordinator,
		Bind: c.config.Listener.Addr().(*net.TCPAddr).IP, LostAfter: c.config.LostAfter, Log: c.log,
	}
	config.Advertise, _ = rpc.SplitAdvertised(c.config.Network.Advertise)
	if keys := c.config.Network.Keys; keys != nil {
		if config.Key = keys.Gossip; config.Key == nil {
			c.gossipKey = make([]byte, trust.GossipKeyBytes)
			_, _ = rand.Read(c.gossipKey)
			config.Key = c.gossipKey
		}
	}
	c.gossip, err = gossip.Start(config)
	return err
}

func (c *Coordinator) serve(listener net.Listener) {
	c.running.Go(func() {
		if err := c.grpc.Serve(listener); err != nil && c.ctx.Err() == nil {
			c.log.Error("no more nodes can join", zap.Error(err))
		}
	})
}

// note adds an event to the timeline.
func (c *Coordinator) note(kind, format string, args ...any) {
	if !c.stopping || kind == "checkpoint" {
		c.config.Note(kind, fmt.Sprintf(format, args...))
	}
}

// Reconfigure replaces the live settings, all at once.
func (c *Coordinator) Reconfigure(live Live) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if live.LogLevel != c.live.LogLevel {
		for _, m := range c.members {
			m.post().LogLevel = live.LogLevel
		}
	}
	c.live = live
	c.reschedule.Ring()
}

// Lost returns the error of the first server whose loss lost parameters, or nil.
func (c *Coordinator) Lost() *fault.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

// Close ends every session. With a dismissal the nodes exit, and without one they wait for the next coordinator.
func (c *Coordinator) Close(dismissal *pb.Dismissal) {
	c.mu.Lock()
	c.grpc.SetReady(false)
	c.stopping, c.dismissal = true, dismissal
	if dismissal != nil {
		for _, m := range c.members {
			m.post().Dismissal = dismissal
		}
		ctx, cancel := context.WithTimeout(c.ctx, c.config.LostAfter/5)
		for len(c.members) > 0 && c.await(ctx, &c.membership) == nil {
		}
		cancel()
	}
	c.cancel()
	for g := range c.groups {
		c.sched.Close(g.queue)
	}
	c.mu.Unlock()
	c.grpc.Stop()
	c.cluster.Close()
	c.running.Wait()
	c.gossip.Close()
}

// signal wakes all who wait for some change under the coordinator's lock.
type signal struct{ waiting chan struct{} }

func (s *signal) raise() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// await gives up the lock until the signal is raised, ctx ends or the coordinator closes.
func (c *Coordinator) await(ctx context.Context, s *signal) error {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	raised := s.waiting
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-raised:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return errClosed
	}
}
