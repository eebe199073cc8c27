package rpc

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Raw is a message that the codec passes through untouched. Sending hands
// its buffers to gRPC, which reads them after SendMsg has returned. The
// receiver must Free them.
type Raw struct {
	mem.BufferSlice
}

var protobuf = encoding.GetCodecV2(proto.Name)

// Codec is the codec of protobuf, but for a [Raw].
type Codec struct{}

// Name implements encoding.CodecV2.
func (Codec) Name() string { return proto.Name }

// Marshal implements encoding.CodecV2.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	if raw, ok := v.(*Raw); ok {
		return raw.BufferSlice, nil
	}
	return protobuf.Marshal(v)
}

// Unmarshal implements encoding.CodecV2.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	if raw, ok := v.(*Raw); ok {
		data.Ref()
		raw.BufferSlice = data
		return nil
	}
	return protobuf.Unmarshal(data, v)
}
