package shard

import (
	"bytes"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
)

// A batch has room for twice the request that opens it, within these bounds, and for any one partition's share.
const leastRoom, mostRoom = 8 << 10, 2 * pb.ChunkBytes

// Outbox queues the forwards for one other server, in the order in which they were applied here. To deliver it, send all
// that Next returns down one stream, and pass the peer's acknowledgements to Ack. When the stream ends, call Rewind.
//
// A push is copied once, into the memory from which it travels. That is the stream's shared memory, if it has any.
type Outbox struct {
	Peer *pb.Map_Server
	// Ready receives a value when Next has something new. It has room for one.
	Ready chan struct{}
	from  *pb.Map_Server

	mu sync.Mutex
	// batches holds those that are not acknowledged. They are numbered from 1, so the first here is acked+1.
	batches []*batch
	// open is the last batch, for as long as it takes more pushes.
	open *batch
	// A batch is due once it is full or a reply waits for it, so that a request's pushes travel together.
	// sent is the last that has gone down the current stream.
	last, due, sent, acked uint64
	arena                  *shm.Arena
	// failed makes every wait return an error. It is set when a restore has emptied the shard, or the peer may never answer.
	failed   bool
	progress chan struct{}
}

// batch is a part of a partition, or some pushes. The pushes lie in the region or the buffer, if either is set.
type batch struct {
	part   *pb.Forward_Part
	pushes []byte
	region shm.Region
	buffer *[]byte
}

// buffers recycles the memory of batches that do not lie in an arena.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// newBatch returns an empty batch with room for some bytes. The caller holds mu.
func (o *Outbox) newBatch(room int) *batch {
	if region, ok := o.arena.Alloc(room); ok {
		return &batch{region: region, pushes: region.Bytes[:0]}
	}
	buffer := buffers.Get().(*[]byte)
	if len(*buffer) < room {
		*buffer = compute.Bytes(make([]uint64, frame.Padded(room)/8))
	}
	return &batch{buffer: buffer, pushes: (*buffer)[:0:room]}
}

// queue adds a batch, which makes all earlier ones due. The caller holds mu.
func (o *Outbox) queue(b *batch) {
	o.makeDue(o.last)
	o.batches = append(o.batches, b)
	o.last++
}

// makeDue has the batches up to a number sent. The caller holds mu.
func (o *Outbox) makeDue(number uint64) {
	if number <= o.due {
		return
	}
	o.due = number
	select {
	case o.Ready <- struct{}{}:
	default:
	}
}

// addPush queues one partition's share of a push.
func (o *Outbox) addPush(h *frame.Header, ops []frame.Share) {
	size := frame.PushSize(ops)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open == nil || size > cap(o.open.pushes)-len(o.open.pushes) {
		o.open = o.newBatch(max(size, leastRoom, min(2*int(h.Bytes), mostRoom)))
		o.queue(o.open)
	}
	o.open.pushes = frame.AppendPush(o.open.pushes, h, ops)
}

func (o *Outbox) addPart(part *pb.Forward_Part) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open = nil
	o.queue(&batch{part: part})
}

// Share puts later pushes in an arena that the current stream's peer has mapped. The outbox closes it.
func (o *Outbox) Share(arena *shm.Arena) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arena = arena
}

// Next returns the next forward that is due, or nil. Unless its pushes lie in the arena it returns them too, and they
// stay as they are until the peer has acknowledged them.
func (o *Outbox) Next() (forward *pb.Forward, pushes []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sent >= o.due {
		return nil, nil
	}
	b := o.batches[o.sent-o.acked]
	o.sent++
	if b == o.open {
		o.open = nil
	}
	forward = &pb.Forward{
		From: o.from.Id, FromIncarnation: o.from.Incarnation, To: o.Peer.Id, ToIncarnation: o.Peer.Incarnation,
		Number: o.sent, Part: b.part, Bytes: uint32(len(b.pushes)), At: b.region.At,
	}
	if forward.At != 0 {
		return forward, nil
	}
	return forward, b.pushes
}

// Ack says that the current stream's peer has applied the forwards up to a number. Their memory is then used again.
func (o *Outbox) Ack(number uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; o.acked < min(number, o.sent); o.acked++ {
		b := o.batches[0]
		b.region.Free()
		if b.buffer != nil {
			buffers.Put(b.buffer)
		}
		o.batches[0] = nil
		o.batches = o.batches[1:]
	}
	o.wakeWaiters()
}

// Rewind says that the stream has ended, so Next starts again from the first forward that is not acknowledged. The pushes
// move to new memory. The old is never written again, as the old stream may still be reading it.
func (o *Outbox) Rewind() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arena.Close()
	for _, b := range o.batches {
		if b.region.At != 0 || b.buffer != nil {
			b.pushes, b.buffer = bytes.Clone(b.pushes), nil
			b.region.Free()
		}
	}
	o.arena, o.open, o.sent = nil, nil, o.acked
}

func (o *Outbox) wakeWaiters() {
	if o.progress != nil {
		close(o.progress)
		o.progress = nil
	}
}

func (o *Outbox) setFailed(failed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = failed
	o.wakeWaiters()
}

// close drops the batches and wakes all waiters. Their waits succeed unless failed is set, because a peer that has left
// the map needs no forwards.
func (o *Outbox) close(failed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arena.Close()
	for _, b := range o.batches {
		b.region.Free()
	}
	o.batches, o.open = nil, nil
	o.due, o.sent, o.acked = o.last, o.last, o.last
	o.failed = failed
	o.wakeWaiters()
}

func errMoved(format string, args ...any) *fault.Error {
	err := fault.New(codes.FailedPrecondition, format, args...)
	err.Reason = fault.Moved
	return err
}

// Outboxes returns the open outboxes. It takes no lock that a busy server holds.
func (s *Shard) Outboxes() []*Outbox {
	if open := s.outboxes.Load(); open != nil {
		return *open
	}
	return nil
}
