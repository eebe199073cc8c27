package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// link carries requests to one server over one stream, which answers them in order.
type link struct {
	place   int
	id      uint64
	node    fault.Node
	network *rpc.Network
	conn    *grpc.ClientConn
	api     pb.ParameterServerClient
	// The cause of ctx is the *fault.Error that ended the link.
	ctx         context.Context
	end         context.CancelCauseFunc
	send, probe rpc.Bell
	changed     func()
	// arena is the memory that the current stream shares with the server, or nil. It changes under mu, and every region of
	// a pending request is in it.
	arena atomic.Pointer[shm.Arena]

	mu sync.Mutex
	// pending holds the requests that await replies. The first `sent` of them have gone out on the current stream.
	pending []*request
	sent    int
	closed  bool
	health  linkHealth
}

var errStrayReply = errors.New("a reply does not fit its request")

func newLink(network *rpc.Network, place int, id uint64, addr string, changed func()) *link {
	node := fault.Node{Role: pb.RoleServer, Addr: addr}
	conn, err := network.Dial(addr)
	if err != nil {
		return endedLink(place, &fault.Error{Code: codes.InvalidArgument, Origin: node, Message: err.Error()})
	}
	l := &link{
		place: place, id: id, node: node, network: network, conn: conn, api: pb.NewParameterServerClient(conn),
		send: rpc.NewBell(), probe: rpc.NewBell(), changed: changed,
	}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.probe.Ring()
	return l
}

func endedLink(place int, why *fault.Error) *link {
	l := &link{place: place, node: why.Origin, closed: true}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.end(why)
	return l
}

func (l *link) endCause() *fault.Error { return causeOf(l.ctx) }

func causeOf(ended context.Context) *fault.Error {
	err, _ := errors.AsType[*fault.Error](context.Cause(ended))
	return err
}

// decode returns a server's refusal, or nil, with that server as its origin.
func (l *link) decode(failure *pb.Failure) *fault.Error {
	err := fault.Decode(failure)
	if err != nil {
		err.Origin = l.node
	}
	return err
}

func (l *link) enqueue(r *request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// If the stream has ended since the request was sealed, the request goes whole on the next one.
	if !r.region.In(l.arena.Load()) {
		r.region.Free()
	}
	if l.closed {
		r.state = answered
		r.call.finish(l.endCause())
		return
	}
	l.pending = append(l.pending, r)
	l.send.Ring()
}

// abandon finishes a request early, unless its reply is being read already.
func (l *link) abandon(r *request, why *fault.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.state == awaited {
		r.state = abandoned
		r.call.finish(why)
	}
}

// keepStream keeps a stream open while there are requests, until the link ends.
func (l *link) keepStream() {
	pace := rpc.Pace(l.ctx, firstRetry, slowestRetry)
	for l.awaitRequest() {
		l.stream()
		l.probe.Ring()
		rpc.Pause(l.ctx, pace)
	}
	// The connection is closed before the calls finish, so that gRPC no longer reads a gradient that its caller reuses.
	_ = l.conn.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.pending {
		if r.state == awaited {
			r.state = answered
			r.call.finish(l.endCause())
		}
	}
	l.pending, l.closed = nil, true
}

// awaitRequest waits until a request is pending, and marks all as unsent. It reports false once the link has ended.
func (l *link) awaitRequest() bool {
	for l.ctx.Err() == nil {
		l.mu.Lock()
		l.pending = slices.DeleteFunc(l.pending, func(r *request) bool { return r.state == abandoned })
		l.sent = 0
		waiting := len(l.pending)
		l.mu.Unlock()
		if waiting > 0 {
			return true
		}
		select {
		case <-l.send:
		case <-l.ctx.Done():
		}
	}
	return false
}

// stream sends all that is pending, and goes on until something breaks.
func (l *link) stream() {
	ctx, arena := l.network.Offer(l.ctx)
	defer l.unshare(arena)
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	stream, err := l.api.Data(ctx)
	if err != nil {
		return
	}
	sender.Go(func() {
		defer cancel()
		l.drain(ctx, stream)
	})
	if rpc.Accepted(stream) {
		l.share(arena)
	} else {
		arena.Close()
	}
	var raw rpc.Raw
	var reader mem.Reader
	defer reader.Close()
	for stream.RecvMsg(&raw) == nil {
		reader.Reset(raw.BufferSlice)
		raw.Free()
		for reader.Remaining() > 0 {
			if l.receive(&reader) != nil {
				return
			}
		}
	}
}

func (l *link) share(arena *shm.Arena) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arena.Store(arena)
}

// unshare gives up the arena of a stream that has ended. The server may yet wake and serve what it was sent, so the
// arena is closed first, and nothing is written to those regions again. Their requests are resent from the callers' memory.
func (l *link) unshare(arena *shm.Arena) {
	arena.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arena.Store(nil)
	for _, r := range l.pending {
		r.region.Free()
	}
}

func (l *link) drain(ctx context.Context, stream grpc.ClientStream) {
	for {
		l.mu.Lock()
		unsent := l.pending[l.sent:]
		unsent = unsent[:rpc.Batch(unsent, (*request).streamed)]
		message := make(mem.BufferSlice, 0, len(unsent))
		for _, r := range unsent {
			message = r.appendTo(message)
		}
		l.sent += len(unsent)
		l.mu.Unlock()
		if len(message) > 0 {
			if stream.SendMsg(&rpc.Raw{BufferSlice: message}) != nil {
				return
			}
			continue
		}
		select {
		case <-l.send:
		case <-ctx.Done():
			return
		}
	}
}

// receive reads one reply into the memory of the oldest request. After an error that request is still pending.
func (l *link) receive(from *mem.Reader) error {
	var reply frame.Reply
	if n, _ := from.Read(frame.Memory(&reply)); n < frame.ReplySize {
		return errStrayReply
	}
	if reply.Failed != 0 {
		return l.receiveRefusal(from, &reply)
	}
	follows := frame.Padded(int(reply.Bytes))
	r, err := l.take(func(r *request) bool {
		return int(reply.Bytes) == r.wanted && (r.isShared() || follows <= from.Remaining())
	})
	if err != nil {
		return err
	}
	if r.isShared() {
		follows = 0
	}
	end := from.Remaining() - follows
	if r.state == answered {
		r.fill(from)
	}
	_, _ = from.Discard(from.Remaining() - end)
	r.settle(nil)
	return nil
}

func (l *link) receiveRefusal(from *mem.Reader, reply *frame.Reply) error {
	follows := frame.Padded(int(reply.Bytes))
	if follows > from.Remaining() {
		return errStrayReply
	}
	encoded, failure := make([]byte, follows), &pb.Failure{}
	if _, err := io.ReadFull(from, encoded); err != nil || proto.Unmarshal(encoded[:reply.Bytes], failure) != nil {
		return errStrayReply
	}
	refusal := l.decode(failure)
	if fault.IsServerLost(refusal) {
		// The request stays pending. The coordinator will see the loss too, and announce it to every node.
		return refusal
	}
	r, err := l.take(func(*request) bool { return true })
	if err == nil {
		r.settle(refusal)
	}
	return err
}

// take removes the oldest request, if the reply fits it. The request is then answered or abandoned, and stays so.
func (l *link) take(fits func(*request) bool) (*request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sent == 0 || !fits(l.pending[0]) {
		return nil, errStrayReply
	}
	r := l.pending[0]
	l.pending[0] = nil
	l.pending = l.pending[1:]
	l.sent--
	l.health.replied = true
	if r.state == awaited {
		r.state = answered
	}
	return r, nil
}
