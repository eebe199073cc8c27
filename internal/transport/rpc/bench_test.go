package rpc

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

const shardBytes, shards = 4 << 20, 16

func sendShard(stream interface{ SendMsg(any) error }, shard []byte) error {
	for chunk := range slices.Chunk(shard, pb.ChunkBytes) {
		if err := stream.SendMsg(&Raw{mem.BufferSlice{mem.SliceBuffer(chunk)}}); err != nil {
			return err
		}
	}
	return nil
}

func receiveShard(stream interface{ RecvMsg(any) error }, shard []byte) error {
	for chunk := range slices.Chunk(shard, pb.ChunkBytes) {
		var raw Raw
		if err := stream.RecvMsg(&raw); err != nil {
			return err
		}
		raw.CopyTo(chunk)
		raw.Free()
	}
	return nil
}

// carrier sends each shard in turn, and takes one back.
type carrier struct {
	pb.UnimplementedParameterServerServer
	weights []byte
}

func (c carrier) Data(stream grpc.BidiStreamingServer[pb.RawFrame, pb.RawFrame]) (err error) {
	gradient := make([]byte, shardBytes)
	for i := 0; err == nil; i++ {
		if err = sendShard(stream, c.weights[i%shards*shardBytes:][:shardBytes]); err == nil {
			err = receiveShard(stream, gradient)
		}
	}
	return err
}

// BenchmarkBareStreams moves the bytes of the workload dense between two clients and a server, and does
// nothing else: no arithmetic, no ledger, no copy of the weights. No pull or push can be faster.
func BenchmarkBareStreams(b *testing.B) {
	const clients = 2
	network := plain()
	network.Sockets = b.TempDir()
	server := network.NewServer(time.Minute)
	pb.RegisterParameterServerServer(server, carrier{weights: bytes.Repeat([]byte{1}, shards*shardBytes)})
	listener := testkit.Must(net.Listen("unix", network.socket("server")))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	b.SetBytes(2 * clients * shardBytes)
	b.ResetTimer()
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			conn := testkit.Must(network.Dial("server"))
			defer conn.Close()
			stream, shard := testkit.Must(pb.NewParameterServerClient(conn).Data(b.Context())), make([]byte, shardBytes)
			for range b.N {
				if receiveShard(stream, shard) != nil || sendShard(stream, shard) != nil {
					b.Error("the stream broke")
					return
				}
			}
		})
	}
	running.Wait()
}
