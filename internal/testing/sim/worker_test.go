package sim

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

var errClosure = fault.New(codes.Internal, "the closure failed on purpose")

// session is a worker's stream to one coordinator, which loses nothing while it lasts.
// The closures of one that has ended run on, until a server refuses them.
type session struct {
	sched.Worker
	*watched
	worker      *process
	coordinator *coordinator
	aborted     map[uint64]bool
	// heartbeat is the latest that the worker has sent.
	heartbeat *pb.Heartbeat
	// known is the worker's view of the servers.
	known view
	// endsAt is when the worker notices that the session has ended, if it has.
	endsAt int
	// streams has the current stream to each place.
	streams map[int]*sharing
}

// flush runs on the coordinator, and empties the outbox.
func (s *session) flush() {
	tasks, abort, told := s.Tasks, s.Abort, s.coordinator.view
	s.Tasks, s.Abort = nil, nil
	w := s.coordinator.world
	delay := w.delay()
	// A worker that hears of a loss late goes on pushing to the server that was replaced.
	if told.number > s.known.number && s.known.placed != nil && w.chance(50) {
		delay += w.random.IntN(100)
	}
	s.worker.after(delay, func() {
		if told.number > s.known.number {
			s.known = told
		}
		for _, attempt := range abort {
			s.aborted[attempt] = true
		}
		for _, task := range tasks {
			s.worker.spawn(func() { s.run(task) })
		}
	})
}

// lasts is false some time after the session has ended.
func (s *session) lasts() bool {
	w := s.coordinator.world
	if s.coordinator.dead && s.endsAt == 0 {
		s.endsAt = w.now + w.random.IntN(300)
	}
	return s.endsAt == 0 || w.now < s.endsAt
}

func (s *session) run(task *pb.Task) {
	c, result := s.coordinator, &pb.Result{Attempt: task.Attempt}
	w, started := c.world, c.world.now
	result.Returned = task.Short && w.chance(10)
	if !result.Returned {
		w.tell(s.worker, "starts %+v for %s", decodeWork(task.Args), c.name)
		result.Failure = fault.Encode(c.closure(&attempt{session: s, task: task}, decodeWork(task.Args)))
		w.tell(s.worker, "ends %+v: %v", decodeWork(task.Args), result.Failure)
	}
	if !w.shortClosures {
		result.Nanos = int64(time.Duration(w.now-started) * time.Millisecond)
	}
	c.after(w.delay(), func() { c.sched.Report(&s.Worker, []*pb.Result{result}) })
}

// attempt is a closure's view of the servers.
type attempt struct {
	*session
	task   *pb.Task
	pushes uint32
}

func (a *attempt) do(ops ...shardtest.Op) *fault.Error {
	c, t := a.coordinator, a.task
	if a.aborted[t.Attempt] && c.world.chance(50) {
		return fault.New(codes.Canceled, "aborted")
	}
	header := frame.Header{
		Generation: c.generation, Session: a.Session, Ticket: t.Ticket, Era: t.Era, Round: t.Round, Rate: t.Rate,
		Stream: ledger.Stream{Group: t.Group, ID: t.Stream}, Seq: t.Seq, Push: a.pushes,
	}
	if ops[0].Kind.Writes() {
		a.pushes++
	}
	for {
		by := a.known.placed
		err := a.try(header, by, ops)
		if err == nil || !fault.IsServerLost(err) && err.Reason != fault.Moved {
			return err
		}
		for a.known.placed == by {
			if a.known.fatal != nil {
				return a.known.fatal
			} else if !a.lasts() {
				return errEnded
			}
			a.worker.sleep(tick)
		}
	}
}

var errEnded = fault.New(codes.Canceled, "the session has ended")

// try sends ops by one map, and waits for every server to answer or be lost.
func (a *attempt) try(header frame.Header, by *pb.Map, ops []shardtest.Op) (failure *fault.Error) {
	c := a.coordinator
	header.Map = by.Version
	requests := shardtest.Split(header, placement.Primaries(by), idsOf(by), ops...)
	answered, over := make([]bool, len(requests)), false
	defer func() { over = true }()
	for i, r := range requests {
		wanted := func() bool { return !over && a.lasts() && a.known.lost[r.Server] == nil }
		var sent *sending
		send := func() handler[served] {
			if sent != nil {
				a.abandon(sent)
			}
			sent = a.send(r)
			if sent == nil {
				return nil
			}
			return sent.serve
		}
		call(c.world, a.worker, c.roster[r.Server].address, wanted, send, func(got served) {
			answered[i] = true
			got.receive()
			if got.err != nil {
				failure = fault.From(got.err, fault.Node{Role: pb.RoleServer})
			}
		})
	}
	a.worker.wait(func() bool {
		for i, r := range requests {
			if !answered[i] && failure == nil && !a.lasts() {
				failure = errEnded
			} else if !answered[i] && failure == nil {
				failure = a.known.lost[r.Server]
			}
		}
		return failure != nil || !slices.Contains(answered, false)
	})
	return failure
}

func idsOf(m *pb.Map) (ids []uint64) {
	for _, s := range m.Servers {
		ids = append(ids, s.Id)
	}
	return ids
}
