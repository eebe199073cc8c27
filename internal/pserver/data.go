package pserver

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/transport/rpc"
)

// Data answers one worker's pulls and pushes in order. It holds one message at a time, so a slow server slows its
// workers through gRPC's flow control instead of using more memory.
func (s *server) Data(stream pb.ParameterServer_DataServer) error {
	var raw rpc.Raw
	out := replies{stream: stream}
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

func (s *server) answer(message []byte, out *replies) (err error) {
	request := &out.request
	for len(message) > 0 {
		if message, err = request.Parse(message); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		s.logIfMisaddressed(out.stream.Context(), request.Server)
		out.widened = request.Widen(out.widened[:0])
		payload := out.reserve(request.Wanted)
		if refusal := s.serve(request, payload, &out.pending); refusal == nil {
			out.keep(frame.Reply{Bytes: uint32(request.Narrow(payload))})
		} else {
			// Marshal cannot fail: it checks only for valid UTF-8, which Encode ensures.
			encoded, _ := proto.Marshal(fault.Encode(refusal))
			copy(out.reserve(len(encoded)), encoded)
			out.keep(frame.Reply{Failed: 1, Bytes: uint32(len(encoded))})
		}
		if out.size >= pb.ChunkBytes || len(message) == 0 {
			s.config.Network.Meter.Sent.Add(int64(out.size))
			if err := out.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// replies builds a message in pooled buffers, which gRPC frees once it has written them.
type replies struct {
	stream  grpc.ServerStream
	message mem.BufferSlice
	open    *[]byte
	size    int
	// request is the request being answered, and widened holds its bfloat16 values as float32.
	request frame.Request
	widened []float32
	pending shard.PendingAcks
}

// reserve returns room for the next reply's payload.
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

// keep adds the reply whose payload was reserved last.
func (r *replies) keep(reply frame.Reply) {
	size := frame.ReplySize + frame.Padded(int(reply.Bytes))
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
	r.message, r.size = nil, 0
	return r.stream.SendMsg(message)
}
