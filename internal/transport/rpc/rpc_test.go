package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

type echo struct {
	pb.UnimplementedParameterServerServer
}

func (echo) Control(_ context.Context, r *pb.ControlRequest) (*pb.ControlReply, error) {
	return &pb.ControlReply{Era: r.Serial}, nil
}

func (echo) Data(stream grpc.BidiStreamingServer[pb.RawFrame, pb.RawFrame]) error {
	var raw Raw
	if err := stream.RecvMsg(&raw); err != nil {
		return err
	}
	return stream.SendMsg(&raw)
}

func plain() *Network { return &Network{Log: zap.NewNop(), Meter: new(meter.Meter)} }

func TestOneConnectionCarriesProtobufAndRawBytes(t *testing.T) {
	listener, server := testkit.Must(net.Listen("tcp", "127.0.0.1:0")), plain().NewServer(time.Minute)
	pb.RegisterParameterServerServer(server, echo{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn := testkit.Must(plain().Dial(listener.Addr().String()))
	defer conn.Close()
	client := pb.NewParameterServerClient(conn)
	if reply := testkit.Must(client.Control(t.Context(), &pb.ControlRequest{Serial: 9})); reply.Era != 9 {
		t.Errorf("got %v", reply)
	}
	// This is above gRPC's default limit, and is not valid protobuf.
	sent, stream := bytes.Repeat([]byte{0xff, 1, 2}, 2<<20), testkit.Must(client.Data(t.Context()))
	if err := stream.SendMsg(&Raw{mem.BufferSlice{mem.SliceBuffer(sent[:5]), mem.SliceBuffer(sent[5:])}}); err != nil {
		t.Fatal(err)
	}
	var got Raw
	if err := stream.RecvMsg(&got); err != nil || !bytes.Equal(got.Materialize(), sent) {
		t.Errorf("got %d of %d bytes, %v", got.Len(), len(sent), err)
	}
	got.Free()
}

func TestBuffersAreAlignedAndTight(t *testing.T) {
	foreign := make([]byte, 3000)
	Buffers.Put(&foreign)
	for _, size := range []int{0, 1, 1024 + headroom, 1025 + headroom, 4000, pb.ChunkBytes + 100, pb.ChunkBytes, 3} {
		b := Buffers.Get(size)
		aligned := uintptr(unsafe.Pointer(unsafe.SliceData(*b)))%8 == 0
		loose := cap(*b) > max(2*size, 2048) || size >= pb.ChunkBytes && cap(*b) > pb.ChunkBytes+headroom
		if len(*b) != size || loose || !aligned {
			t.Errorf("for %d bytes: length %d, capacity %d at %p", size, len(*b), cap(*b), *b)
		}
		Buffers.Put(b)
	}
}

func TestBatchFillsAChunkAndNeverStalls(t *testing.T) {
	for want, sizes := range [][]int{{}, {3 * pb.ChunkBytes, 1}, {pb.ChunkBytes - 1, 1, 1}, {1, 1, 1}} {
		if got := Batch(sizes, func(n int) int { return n }); got != want {
			t.Errorf("%v: %d items, want %d", sizes, got, want)
		}
	}
}

func TestRingsCollapse(t *testing.T) {
	bell := NewBell()
	bell.Ring()
	bell.Ring()
	if len(bell) != 1 {
		t.Errorf("%d rings wait", len(bell))
	}
}

func TestPauseEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	if !Pause(ctx, Pace(ctx, time.Microsecond, time.Microsecond)) {
		t.Error("gave up at once")
	}
	cancel()
	if Pause(ctx, Pace(ctx, time.Hour, time.Hour)) || Pause(ctx, Pace(t.Context(), time.Hour, time.Hour)) {
		t.Error("went on after the end")
	}
}

func TestStopDoesNotWaitForASilentConnection(t *testing.T) {
	listener, server := testkit.Must(net.Listen("tcp", "127.0.0.1:0")), plain().NewServer(time.Minute)
	go func() { _ = server.Serve(listener) }()
	silent := testkit.Must(net.Dial("tcp", listener.Addr().String()))
	defer silent.Close()
	// The server's settings show that it is in mid-handshake.
	testkit.Must(silent.Write([]byte("P")))
	testkit.Must(silent.Read(make([]byte, 1)))
	if err := silent.SetReadDeadline(time.Now().Add(handshakeTimeout * 3 / 4)); err != nil {
		t.Fatal(err)
	}
	go server.Stop()
	if _, err := io.Copy(io.Discard, silent); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was left to time out")
	}
}
