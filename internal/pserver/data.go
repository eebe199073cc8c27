package pserver

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/transport/rpc"
)

// sharedChunkBytes is how much is read into shared memory before the client is told, so that it copies one part while the
// next is read. Each message costs a wake-up, which a smaller part would not repay.
const sharedChunkBytes = 1 << 20

// Data answers one worker's pulls and pushes in order. It holds one message at a time, so a slow server slows its
// workers through gRPC's flow control instead of using more memory.
func (s *server) Data(stream pb.ParameterServer_DataServer) error {
	var raw rpc.Raw
	out := replies{stream: stream, shared: s.config.Network.Accept(stream)}
	defer out.shared.Close()
	for stream.RecvMsg(&raw) == nil {
		// The message is copied because gRPC's buffers are neither contiguous nor aligned.
		message := rpc.Buffers.Get(raw.Len())
		s.config.Network.Meter.Received.Add(int64(len(*message)))
		raw.CopyTo(*message)
		raw.Free()
		err := s.answer(*message, &out)
		rpc.Buffers.Put(message)
		if err != nil {
			return err
		}
	}
	return nil
}

// answer serves a message's requests in turn.
func (s *server) answer(message []byte, out *replies) (err error) {
	for len(message) > 0 {
		message, err = out.request.ParseShared(message, out.shared)
		if err == nil {
			err = s.answerRequest(out)
		}
		if err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		if out.size >= pb.ChunkBytes || out.sharedSize >= sharedChunkBytes || len(message) == 0 {
			s.config.Network.Meter.Sent.Add(int64(out.size))
			if err := out.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// answerRequest serves the request that was parsed last, and adds its reply. It fails only if the request is malformed.
func (s *server) answerRequest(out *replies) error {
	request := &out.request
	s.logIfMisaddressed(out.stream.Context(), request.Server)
	out.widened = request.Widen(out.widened[:0])
	payload, err := out.room()
	if err != nil {
		return err
	}
	read := 0
	if refusal := s.serve(request, payload, &out.pending); refusal != nil {
		// Marshal cannot fail: it checks only for valid UTF-8, which Encode ensures.
		encoded, _ := proto.Marshal(fault.Encode(refusal))
		copy(out.reserve(len(encoded)), encoded)
		out.keep(frame.Reply{Failed: 1, Bytes: uint32(len(encoded))}, len(encoded))
	} else {
		read = request.Narrow(payload)
		out.keepRead(read)
	}
	if request.IsShared() {
		meter := s.config.Network.Meter
		meter.Received.Add(int64(request.Bytes))
		meter.Sent.Add(int64(read))
		meter.Shared.Add(int64(request.Bytes) + int64(read))
	}
	return nil
}

// replies builds a message in pooled buffers, which gRPC frees once it has written them.
type replies struct {
	stream grpc.ServerStream
	// shared is nil unless the client is on this host.
	shared  shm.Mapping
	message mem.BufferSlice
	open    *[]byte
	// size is the bytes of the message, and sharedSize those of its payloads in shared memory.
	size, sharedSize int
	// request is the request being answered, and widened holds its bfloat16 values as float32.
	request frame.Request
	widened []float32
	pending shard.PendingAcks
}

// room returns the place for what the request reads.
func (r *replies) room() ([]byte, error) {
	if r.request.IsShared() {
		return r.request.Room(r.shared)
	}
	return r.reserve(r.request.Wanted), nil
}

// keepRead adds the reply to a request that has read that many bytes into its room.
func (r *replies) keepRead(bytes int) {
	reply := frame.Reply{Bytes: uint32(bytes)}
	if r.request.IsShared() {
		r.reserve(0)
		r.sharedSize += bytes
		bytes = 0
	}
	r.keep(reply, bytes)
}

// reserve returns room in the message for the next reply's payload.
func (r *replies) reserve(payload int) []byte {
	need := frame.ReplySize + frame.Padded(payload)
	if r.open == nil || cap(*r.open)-len(*r.open) < need {
		r.close()
		r.open = rpc.Buffers.Get(max(need, 4<<10))
		*r.open = (*r.open)[:0]
	}
	room := (*r.open)[len(*r.open)+frame.ReplySize : len(*r.open)+need]
	clear(room[payload:])
	return room[:payload]
}

// keep adds a reply, with that much of the payload that was reserved last.
func (r *replies) keep(reply frame.Reply, payload int) {
	size := frame.ReplySize + frame.Padded(payload)
	*r.open = append(*r.open, frame.Memory(&reply)...)[:len(*r.open)+size]
	r.size += size
}

func (r *replies) close() {
	if r.open != nil {
		r.message = append(r.message, mem.NewBuffer(r.open, rpc.Buffers))
		r.open = nil
	}
}

func (r *replies) flush() error {
	if err := awaitAcks(r.stream.Context(), &r.pending); err != nil {
		return err
	}
	r.close()
	message := &rpc.Raw{BufferSlice: r.message}
	r.message, r.size, r.sharedSize = nil, 0, 0
	return r.stream.SendMsg(message)
}
