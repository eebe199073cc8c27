package sim

import (
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/frame"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/sched"
	"github.com/muster/muster/internal/shard/shardtest"
)

var errClosure = fault.New(codes.Internal, "the closure failed on purpose")

// session is a worker's stream to one coordinator, which loses nothing while it lasts.
// The closures of one that has ended run on, until a server refuses them.
type session struct {
	sched.Worker
	worker      *process
	coordinator *coordinator
	aborted     map[uint64]bool
	silentTicks int
}

// flush runs on the coordinator, and empties the outbox.
func (s *session) flush() {
	tasks, abort := s.Tasks, s.Abort
	s.Tasks, s.Abort = nil, nil
	s.worker.after(s.coordinator.world.delay(), func() {
		for _, attempt := range abort {
			s.aborted[attempt] = true
		}
		for _, task := range tasks {
			s.worker.spawn(func() { s.run(task) })
		}
	})
}

func (s *session) run(task *pb.Task) {
	c, result := s.coordinator, &pb.Result{Attempt: task.Attempt}
	w, started := c.world, c.world.now
	if result.Returned = task.Short && w.chance(10); !result.Returned {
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

type served struct {
	reply []byte
	err   *fault.Error
}

func (a *attempt) do(ops ...shardtest.Op) (failure *fault.Error) {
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
	requests := shardtest.Split(header, c.steward.Owners, c.ids, ops...)
	open := len(requests)
	for _, r := range requests {
		call(c.world, a.worker, c.addresses[r.Server], func(s *server, answer func(served)) {
			reply, err := r.Serve(s.Shard)
			answer(served{reply, err})
		}, func(got served, silence *fault.Error) {
			switch open--; {
			case silence != nil:
				failure = silence
			case got.err != nil:
				failure = fault.From(got.err, fault.Node{Role: fault.Server})
			default:
				r.Scatter(got.reply)
			}
		})
	}
	a.worker.wait(func() bool { return open == 0 || failure != nil })
	return failure
}
