package rpc

import (
	"context"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/muster/muster/internal/compute/shm"
)

// arenaKey is the metadata that holds a stream's offer of shared memory. The answer's header repeats it to accept.
const arenaKey = "muster-arena"

// Offer returns the context with which to open a stream that offers an arena. The arena is nil if there can be none.
// The caller uses it only if the stream is [Accepted], and closes it when the stream ends.
func (n *Network) Offer(ctx context.Context) (context.Context, *shm.Arena) {
	if !n.SharedMemory {
		return ctx, nil
	}
	arena, err := shm.Create()
	if err != nil {
		n.Log.Debug("payloads travel on the stream, as there is no shared memory", zap.Error(err))
		return ctx, nil
	}
	return metadata.AppendToOutgoingContext(ctx, arenaKey, arena.Offer()), arena
}

// Accepted waits for the peer's answer to an offer, and reports whether the peer has mapped the arena.
func Accepted(stream grpc.ClientStream) bool {
	// A stream that has failed has no header.
	header, _ := stream.Header()
	return len(header[arenaKey]) > 0
}

// Accept answers a stream's offer, and returns the mapping, or nil. A handler calls it first, and closes the mapping last.
func (n *Network) Accept(stream grpc.ServerStream) shm.Mapping {
	var mapping shm.Mapping
	answer := metadata.MD{}
	if offers := metadata.ValueFromIncomingContext(stream.Context(), arenaKey); n.SharedMemory && len(offers) == 1 {
		var err error
		mapping, err = shm.Open(offers[0])
		if err == nil {
			answer[arenaKey] = offers
		} else {
			n.Log.Debug("a peer's payloads travel on the stream, as its memory cannot be mapped", zap.Error(err))
		}
	}
	// If the stream is broken, the handler's next read says so.
	_ = stream.SendHeader(answer)
	return mapping
}
