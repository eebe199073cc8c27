// Package frame is the wire format of pulls and pushes, between package client and the parameter servers.
//
// A message is a run of requests, or of replies. A request is a Header and
// then its ops, ordered by partition, each an Op followed by its keys and its
// values. A reply is a Reply followed by what the ops read, or by a Failure.
// Everything starts on an 8-byte boundary, so a receiver works on the bytes
// where they lie.
//
// Between two nodes of one host, a Header may say that its ops lie in shared
// memory, and where there to put what they read. The message then holds only
// the Header, and the answer only the Reply and any Failure.
package frame

import (
	"errors"
	"unsafe"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/params/ledger"
)

// Kind says what an op does.
type Kind uint8

// The kinds of op. Those from Push on change parameters.
const (
	Pull        Kind = iota + 1 // An absent row is read as it would start.
	Lookup                      // An absent row is read as zeros.
	LookupState                 // The optimizer's state, laid out as for SetState. An absent row has that of a new one.
	Push                        // A gradient, or an amount to add to a counter.
	Set                         // New weights.
	// SetState gives weights that exist a new state of their optimizer. A row, or an element of a dense variable, is sent as its part
	// of each slot in turn, and then its count of steps as a float.
	SetState
)

// Writes reports whether the op changes parameters.
func (k Kind) Writes() bool { return k >= Push }

// MovesState reports whether the op's values are an optimizer's state.
func (k Kind) MovesState() bool { return k == LookupState || k == SetState }

// Header opens a request. All its writing ops together are one push.
type Header struct {
	Map        uint64 // The version of the map by which the request was routed.
	Server     uint64
	Generation uint64
	Session    uint64
	Ticket     uint64
	Stream     ledger.Stream
	Seq        uint64
	Era        uint64
	Push       uint32
	Round      uint32
	Rate       float32
	Bytes      uint32 // The length of the ops.
	// OpsAt and ReplyAt are offsets in the stream's shared memory, or both 0. Parsing takes them out of the Header.
	OpsAt, ReplyAt uint32
}

// Name returns the push's name.
func (h *Header) Name() ledger.Name { return ledger.Name{Stream: h.Stream, Seq: h.Seq, Push: h.Push} }

// Op is one partition's share of a read or write of one variable.
type Op struct {
	Variable  uint64
	Partition uint16
	Kind      Kind
	Saved     uint8 // 1 to read the saved twin.
	Keys      uint32
	Sent      uint32 // Bytes of values that follow the keys, before padding.
	Wanted    uint32 // Bytes that the op adds to the reply.
	Narrow    uint16 // 1 if its floats travel as bfloat16.
	Events    uint16 // How many events of a push to a table happened at Time or later, or 0 if the push has no time.
	Time      uint32 // Seconds since 1970.
}

// Reply opens the answer to a request.
type Reply struct {
	Failed uint32
	Bytes  uint32 // The length of what the ops read, or of the Failure, before padding.
}

// The sizes of the fixed parts.
const (
	HeaderSize = int(unsafe.Sizeof(Header{}))
	OpSize     = int(unsafe.Sizeof(Op{}))
	ReplySize  = int(unsafe.Sizeof(Reply{}))
)

// Padded rounds n up to the next boundary.
func Padded(n int) int { return (n + 7) &^ 7 }

// Memory returns the bytes of a fixed part.
func Memory[T Header | Op | Reply](part *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(part)), unsafe.Sizeof(*part))
}

// Share is an op with its payload.
type Share struct {
	Op
	IDs    []uint64
	Values []byte
}

// Request is a parsed request. Its keys and values point into the message or the shared memory, and the rest is a copy.
type Request struct {
	Header
	Shares []Share
	Wanted int // Bytes of the reply's payload.
	// replyAt is 0 unless the request is shared.
	replyAt uint32
}

// IsShared reports whether the request's ops, and the payload of its reply, lie in shared memory.
func (r *Request) IsShared() bool { return r.replyAt != 0 }

// Room returns the place of a shared request's reply, which has Wanted bytes. Call it after Widen.
func (r *Request) Room(shared shm.Mapping) ([]byte, error) {
	room, fits := shared.Slice(r.replyAt, r.Wanted)
	if !fits {
		return nil, errMalformed
	}
	return room, nil
}

// MaxWanted bounds a reply, for which the server must find room before it checks the ops.
const MaxWanted = 255 << 20

var errMalformed = errors.New("malformed request")

// Parse reads the first request of an aligned message, and returns the rest.
func (r *Request) Parse(message []byte) ([]byte, error) { return r.ParseShared(message, nil) }

// ParseShared is Parse for a stream that may have shared memory.
func (r *Request) ParseShared(message []byte, shared shm.Mapping) ([]byte, error) {
	if copy(Memory(&r.Header), message) < HeaderSize {
		return nil, errMalformed
	}
	rest, opsAt := message[HeaderSize:], r.OpsAt
	r.replyAt, r.OpsAt, r.ReplyAt = r.ReplyAt, 0, 0
	if r.IsShared() {
		body, fits := shared.Slice(opsAt, int(r.Bytes))
		if !fits {
			return nil, errMalformed
		}
		return rest, r.parseOps(body)
	}
	if opsAt != 0 || int(r.Bytes) > len(rest) {
		return nil, errMalformed
	}
	return rest[r.Bytes:], r.parseOps(rest[:r.Bytes])
}

// parseOps copies each Op before it checks it, so a peer that writes to shared memory cannot change what was checked.
func (r *Request) parseOps(body []byte) error {
	r.Shares, r.Wanted = r.Shares[:0], 0
	for len(body) > 0 {
		var op Op
		if copy(Memory(&op), body) < OpSize {
			return errMalformed
		}
		values := OpSize + 8*int(op.Keys)
		end := values + Padded(int(op.Sent))
		if end > len(body) || op.Kind < Pull || op.Kind > SetState || r.Wanted+int(op.Wanted) > MaxWanted {
			return errMalformed
		}
		r.Shares = append(r.Shares, Share{op, compute.Words[uint64](body[OpSize:values]), body[values:][:op.Sent]})
		r.Wanted += int(op.Wanted)
		body = body[end:]
	}
	return nil
}
