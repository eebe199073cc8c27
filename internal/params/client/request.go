package client

import (
	"encoding/binary"
	"math"
	"sync"
	"unsafe"

	"google.golang.org/grpc/mem"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
)

const (
	// A run of floats this long is sent from the caller's memory instead of being copied.
	spliceBytes = 4 << 10
	// A request that moves less than this stays on the stream, where it costs no more.
	sharedFrom = 2 << 10
)

// request is a call's ops for some of one server's partitions.
type request struct {
	call *call
	link *link
	// bytes is the frame, without the runs of floats that are spliced in from the caller's memory.
	bytes   []byte
	splices []splice
	size    int
	// into is where the reply's parts go.
	into   []target
	wanted int
	// room is wanted as float32, which is how a server reads before it narrows.
	room int
	// region, unless it is the zero value, holds a copy of the ops and then room for the reply. Once the request is
	// queued, it is guarded by the link's lock. sharedHeader is what is then sent in place of the frame.
	region       shm.Region
	sharedHeader frame.Header
	// state is guarded by the link's lock.
	state requestState
}

type requestState uint8

const (
	awaited requestState = iota
	answered
	abandoned
)

type target struct {
	memory []byte
	narrow bool
}

type splice struct {
	at     int
	op     *plan
	floats []float32
}

var (
	requests = sync.Pool{New: func() any { return new(request) }}
	padding  [8]byte
)

func newRequest(c *call, l *link, header *frame.Header) *request {
	r := requests.Get().(*request)
	r.call, r.link, r.size = c, l, frame.HeaderSize
	header.Server = l.id
	r.bytes = append(r.bytes, frame.Memory(header)...)
	return r
}

// recycle returns an answered request to the pool. gRPC may still be reading any other.
func (r *request) recycle() {
	clear(r.splices)
	clear(r.into)
	*r = request{bytes: r.bytes[:0], splices: r.splices[:0], into: r.into[:0]}
	requests.Put(r)
}

func (r *request) head(op *plan, partition int, ids []uint64, sent, wanted int) {
	head := frame.Op{
		Variable: op.Variable.ID(), Partition: uint16(partition), Kind: op.Kind,
		Keys: uint32(len(ids)), Sent: uint32(sent), Wanted: uint32(wanted), Events: op.Events, Time: op.Time,
	}
	if op.Variable.IsSaved() {
		head.Saved = 1
	}
	if op.narrow {
		head.Narrow = 1
	}
	r.bytes = append(append(r.bytes, frame.Memory(&head)...), compute.Bytes(ids)...)
	r.size += frame.OpSize + 8*len(ids) + frame.Padded(sent)
	r.wanted += wanted
}

func (r *request) pad(sent int) { r.bytes = append(r.bytes, padding[:frame.Padded(sent)-sent]...) }

func (r *request) addFloats(op *plan, partition int, ids []uint64, floats []float32) {
	data, size := compute.Bytes(floats), 4*len(floats)
	if op.narrow {
		size /= 2
	}
	if !op.Kind.Writes() {
		r.head(op, partition, ids, 0, size)
		r.readInto(data, op.narrow)
		return
	}
	r.head(op, partition, ids, size, 0)
	switch {
	case op.narrow:
		r.call.checkFinite(op, floats)
		r.bytes = frame.AppendNarrow(r.bytes, floats)
	case size >= spliceBytes:
		r.splices = append(r.splices, splice{len(r.bytes), op, floats})
	default:
		r.call.checkFinite(op, floats)
		r.bytes = append(r.bytes, data...)
	}
	r.pad(size)
}

// addCounted pushes rows that each end with how often their key occurred.
func (r *request) addCounted(op *plan, partition int, ids []uint64, rows, counts []float32) {
	width, sent := op.Variable.Size(), 4*(len(rows)+len(counts))
	r.head(op, partition, ids, sent, 0)
	r.call.checkFinite(op, rows)
	for i, count := range counts {
		r.bytes = append(r.bytes, compute.Bytes(rows[i*width:][:width])...)
		r.bytes = binary.LittleEndian.AppendUint32(r.bytes, math.Float32bits(count))
	}
	r.pad(sent)
}

func (r *request) addCounter(op *plan, partition int) {
	if op.Kind.Writes() {
		r.head(op, partition, nil, 8, 0)
		r.bytes = binary.LittleEndian.AppendUint64(r.bytes, uint64(op.Amount))
	} else {
		r.head(op, partition, nil, 0, 8)
		r.readInto(compute.Bytes(unsafe.Slice(op.Count, 1)), false)
	}
}

func (r *request) readInto(memory []byte, narrow bool) {
	r.into = append(r.into, target{memory, narrow})
	r.room += len(memory)
}

// fill reads a reply's payload, which is known to be all there.
func (r *request) fill(from *mem.Reader) {
	if r.isShared() {
		r.fillFromRegion()
		return
	}
	for _, t := range r.into {
		if !t.narrow {
			_, _ = from.Read(t.memory)
			continue
		}
		half := t.memory[len(t.memory)/2:]
		_, _ = from.Read(half)
		frame.Widen(compute.Words[float32](t.memory), half)
	}
}

func (r *request) fillFromRegion() {
	reply := r.region.Bytes[r.size-frame.HeaderSize:]
	for _, t := range r.into {
		if t.narrow {
			frame.Widen(compute.Words[float32](t.memory), reply)
			reply = reply[len(t.memory)/2:]
		} else {
			kernel.Copy(compute.Words[float32](t.memory), compute.Words[float32](reply))
			reply = reply[len(t.memory):]
		}
	}
}

// settle ends a request that the server has answered. Only then is its region free, even if its call was abandoned.
func (r *request) settle(refusal *fault.Error) {
	r.region.Free()
	if r.state == answered {
		r.call.finish(refusal)
	}
}

// seal completes the header and checks the spliced floats. If the link has shared memory to spare, it copies the ops there.
func (r *request) seal() {
	ops := r.size - frame.HeaderSize
	binary.LittleEndian.PutUint32(r.bytes[unsafe.Offsetof(frame.Header{}.Bytes):], uint32(ops))
	if ops+r.wanted >= sharedFrom {
		r.region, _ = r.link.arena.Load().Alloc(ops + r.room)
	}
	if !r.isShared() {
		for _, s := range r.splices {
			r.call.checkFinite(s.op, s.floats)
		}
		return
	}
	from := copy(frame.Memory(&r.sharedHeader), r.bytes)
	r.sharedHeader.OpsAt, r.sharedHeader.ReplyAt = r.region.At, r.region.At+uint32(ops)
	out := r.region.Bytes
	for _, s := range r.splices {
		out = out[copy(out, r.bytes[from:s.at]):]
		if !kernel.CopyFinite(compute.Words[float32](out)[:len(s.floats)], s.floats) {
			r.call.noteDiverged(s.op)
		}
		out, from = out[4*len(s.floats):], s.at
	}
	copy(out, r.bytes[from:])
}

func (r *request) isShared() bool { return r.region.At != 0 }

// streamed returns how many bytes appendTo adds.
func (r *request) streamed() int {
	if r.isShared() {
		return frame.HeaderSize
	}
	return r.size
}

func (r *request) appendTo(message mem.BufferSlice) mem.BufferSlice {
	if r.isShared() {
		return append(message, mem.SliceBuffer(frame.Memory(&r.sharedHeader)))
	}
	from := 0
	for _, s := range r.splices {
		message = append(message, mem.SliceBuffer(r.bytes[from:s.at]), mem.SliceBuffer(compute.Bytes(s.floats)))
		from = s.at
	}
	if from < len(r.bytes) {
		message = append(message, mem.SliceBuffer(r.bytes[from:]))
	}
	return message
}
