package sim

import (
	"context"
	"io"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

const retryAfter = 40

// delay is usually short, and on a bad network sometimes longer than a restart.
func (w *world) delay() int {
	if w.chance(w.badPercent) {
		return w.random.IntN(500)
	}
	return 1 + w.random.IntN(4)
}

// transmit delivers a message to a process any number of times, usually once.
func (w *world) transmit(to *process, arrive func()) {
	if !w.chance(w.badPercent) {
		to.after(w.delay(), arrive)
	}
	if w.chance(w.badPercent) {
		to.after(w.random.IntN(500), arrive)
	}
}

func (w *world) isCut(worker, server *process) bool { return w.now < w.cutUntil[link{worker, server}] }

// address is where one server after another listens.
type address struct{ *server }

type server struct {
	*process
	*shard.Shard
	id uint64
	// These stand for the mutexes of the shard's lanes, on which a coroutine must not block.
	ordered, cuts, copies lock
	world                 *world
	forwarding            map[*shard.Outbox]*forwarding
}

func (w *world) newServer() *server {
	s := &server{process: w.newProcess("server"), id: uint64(len(w.processes)), world: w, forwarding: map[*shard.Outbox]*forwarding{}}
	w.byID[s.id] = s
	s.ordered.owner, s.cuts.owner, s.copies.owner = s.process, s.process, s.process
	s.Shard = shard.New(s.id, func(string) storage.Store { return w.storeOf(s.process) })
	return s
}

func (s *server) control(request *pb.ControlRequest, answer func(*pb.ControlReply)) {
	serve := func() {
		reply := s.Control(context.Background(), request)
		s.awaitAcks(s.PendingAcksOf(request), func(failed *fault.Error) {
			if failed != nil {
				reply = &pb.ControlReply{Failure: fault.Encode(failed)}
			}
			answer(reply)
		})
	}
	switch request.Op.(type) {
	case *pb.ControlRequest_Restore, *pb.ControlRequest_Configure, *pb.ControlRequest_Snapshot, *pb.ControlRequest_Save:
		s.spawn(func() { s.ordered.hold(serve) })
	case *pb.ControlRequest_Publish:
		switch request.GetPublish().Kind {
		case pb.Publish_ASK:
			serve()
		case pb.Publish_COPY:
			s.spawn(func() { s.copies.hold(serve) })
		default:
			s.spawn(func() { s.cuts.hold(serve) })
		}
	default:
		serve()
	}
}

var errSilent = &fault.Error{Code: codes.Unavailable, Origin: fault.Node{Role: pb.RoleServer}, Message: "no answer"}

// handler is what a server does with a message.
type handler[R any] func(s *server, answer func(R))

// call repeats a request for as long as it is wanted, and calls done once if it is answered by then. Each time, send makes
// the message. It returns nil if the sender has died of that.
func call[R any](w *world, from *process, to *address, wanted func() bool, send func() handler[R], done func(R)) {
	over := false
	var try func()
	try = func() {
		if from.dead || !wanted() {
			return
		}
		serve := send()
		if serve == nil {
			return
		}
		s := to.server
		w.transmit(s.process, func() {
			if w.isCut(from, s.process) {
				return
			}
			serve(s, func(reply R) {
				w.transmit(from, func() {
					if !over && wanted() {
						over = true
						done(reply)
					}
				})
			})
		})
		w.schedule(event{at: w.now + retryAfter, owner: from, run: try, moot: func() bool { return over }})
	}
	try()
}

// storeOf returns the job's folder as a process sees it: each operation is a step, and may fail.
func (w *world) storeOf(p *process) storage.Store {
	return storagetest.Faulty{Store: slowWrites{watchedVersions{w.store, w}, p}, Plan: func(op storagetest.Op) storagetest.Fault {
		p.sleep(w.delay())
		fault := w.storageFault
		w.storageFault = storagetest.None
		if fault != storagetest.None || op.Kind != "Open" && op.Kind != "List" {
			w.tell(p, "%s %s (fault: %v)", op.Kind, op.Name, fault)
		}
		return fault
	}}
}

// slowWrites lets pushes in between the partitions of a snapshot.
type slowWrites struct {
	storage.Store
	writer *process
}

func (s slowWrites) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	return s.Store.Put(ctx, name, func(w io.Writer) error { return write(slowWriter{w, s.writer}) })
}

type slowWriter struct {
	io.Writer
	writer *process
}

func (s slowWriter) Write(b []byte) (int, error) {
	s.writer.sleep(3)
	return s.Writer.Write(b)
}
