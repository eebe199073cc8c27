package main

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/node"
	"github.com/muster/muster/internal/transport/rpc"
)

// part is the argument of the crowd's one closure: what a simulated worker does with it.
type part struct {
	Takes time.Duration
	// The first attempt never ends, or takes its worker's session with it.
	Stalls, Kills bool
}

// troupe is what the simulated workers share.
type troupe struct {
	// named counts the made-up ports that tell its workers apart.
	named atomic.Int32
	slots int
	// mishaps holds the stream and number of each closure that has stalled or killed.
	mishaps sync.Map
}

// actor is a simulated worker. It holds a real session, with its heartbeats
// and gossip, but runs no closure and connects to no server.
type actor struct {
	*troupe
	finished rpc.Bell

	mu      sync.Mutex
	ready   bool
	running map[uint64]*time.Timer
	results []*pb.Result
}

func (t *troupe) SetReady(bool) {}

func (t *troupe) Hello(local net.IP) (*pb.Hello, error) {
	addr := net.JoinHostPort(local.String(), strconv.Itoa(int(t.named.Add(1))))
	return &pb.Hello{Role: pb.RoleWorker, Addr: addr, Slots: uint32(t.slots), Functions: closures.Signatures(closures.All())}, nil
}

func (t *troupe) Serve(ctx context.Context, s *node.Session) error {
	a := &actor{troupe: t, finished: rpc.NewBell(), running: map[uint64]*time.Timer{}}
	ctx, cancel := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer cancel()
	reporting.Go(func() { a.report(ctx, s) })
	for {
		message, err := s.Recv()
		if err != nil {
			return err
		}
		if !a.obey(message) {
			s.Hangup()
		}
	}
}

// obey reports whether the worker lives on.
func (a *actor) obey(message *pb.ToNode) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if message.Layout != nil {
		a.ready = true
		a.finished.Ring()
	}
	for _, task := range message.Tasks {
		p, err := closures.Decode[part](task.Args)
		if err != nil {
			return false
		}
		if p.Stalls || p.Kills {
			if _, again := a.mishaps.LoadOrStore([2]uint64{task.Stream, task.Seq}, true); !again && p.Kills {
				return false
			} else if !again {
				p.Takes = patience
			}
		}
		a.running[task.Attempt] = time.AfterFunc(p.Takes, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.answer(&pb.Result{Attempt: task.Attempt, Nanos: int64(p.Takes)})
		})
	}
	for _, attempt := range message.Abort {
		a.answer(&pb.Result{Attempt: attempt})
	}
	return true
}

func (a *actor) answer(result *pb.Result) {
	if timer := a.running[result.Attempt]; timer != nil {
		timer.Stop()
		delete(a.running, result.Attempt)
		a.results = append(a.results, result)
		a.finished.Ring()
	}
}

// report sends results as they come, and heartbeats at a real worker's pace.
func (a *actor) report(ctx context.Context, s *node.Session) {
	defer s.Hangup()
	ticker := time.NewTicker(time.Duration(s.Welcome.LostAfterNanos) / node.Beats)
	defer ticker.Stop()
	for beats := 0; ; {
		select {
		case <-a.finished:
		case <-ticker.C:
			beats++
			if !s.Due(beats) {
				continue
			}
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		message := &pb.FromNode{Results: a.results}
		a.results = nil
		if message.Results == nil {
			message.Heartbeat = &pb.Heartbeat{Ready: a.ready}
		}
		a.mu.Unlock()
		s.Send(message)
	}
}
