package client

import (
	"encoding/binary"
	"math"
	"sync"
	"unsafe"

	"google.golang.org/grpc/mem"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
)

// A run of floats this long is sent from the caller's memory instead of being copied.
const spliceBytes = 4 << 10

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
	at   int
	data []byte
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
		r.into = append(r.into, target{data, op.narrow})
		return
	}
	r.head(op, partition, ids, size, 0)
	switch {
	case op.narrow:
		r.bytes = frame.AppendNarrow(r.bytes, floats)
	case size >= spliceBytes:
		r.splices = append(r.splices, splice{len(r.bytes), data})
	default:
		r.bytes = append(r.bytes, data...)
	}
	r.pad(size)
}

// addCounted pushes rows that each end with how often their key occurred.
func (r *request) addCounted(op *plan, partition int, ids []uint64, rows, counts []float32) {
	width, sent := op.Variable.Size(), 4*(len(rows)+len(counts))
	r.head(op, partition, ids, sent, 0)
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
		r.into = append(r.into, target{memory: compute.Bytes(unsafe.Slice(op.Count, 1))})
	}
}

// fill reads a reply's payload, which is known to be all there.
func (r *request) fill(from *mem.Reader) {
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

// seal completes the header.
func (r *request) seal() {
	binary.LittleEndian.PutUint32(r.bytes[unsafe.Offsetof(frame.Header{}.Bytes):], uint32(r.size-frame.HeaderSize))
}

func (r *request) appendTo(message mem.BufferSlice) mem.BufferSlice {
	from := 0
	for _, s := range r.splices {
		message = append(message, mem.SliceBuffer(r.bytes[from:s.at]), mem.SliceBuffer(s.data))
		from = s.at
	}
	if from < len(r.bytes) {
		message = append(message, mem.SliceBuffer(r.bytes[from:]))
	}
	return message
}
