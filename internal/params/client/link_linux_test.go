package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/mem"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/shm"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/internal/transport/rpc"
)

const floats = 10_000

// puppet is a server with one partition, whose every answer the test gives.
type puppet struct {
	pb.UnimplementedParameterServerServer
	t        *testing.T
	network  *rpc.Network
	cluster  *Cluster
	ctx      context.Context
	streams  chan *puppetStream
	mappings []shm.Mapping
	*puppetStream
}

type puppetStream struct {
	stream pb.ParameterServer_DataServer
	// mapping stays open until the test ends, like that of a server that is frozen.
	mapping shm.Mapping
	broken  chan struct{}
}

func (*puppet) Control(context.Context, *pb.ControlRequest) (*pb.ControlReply, error) {
	return &pb.ControlReply{}, nil
}

func (p *puppet) Data(stream pb.ParameterServer_DataServer) error {
	s := &puppetStream{stream, p.network.Accept(stream), make(chan struct{})}
	p.streams <- s
	select {
	case <-s.broken:
	case <-stream.Context().Done():
	}
	return nil
}

// newPuppet returns a puppet whose client has a stream, and knows whether it shares memory.
func newPuppet(t *testing.T, clientShares, serverShares bool) *puppet {
	network := func(shares bool) *rpc.Network {
		return &rpc.Network{Log: zap.NewNop(), Meter: new(meter.Meter), SharedMemory: shares}
	}
	p := &puppet{t: t, network: network(serverShares), streams: make(chan *puppetStream, 1)}
	server, listener := p.network.NewServer(time.Minute), testkit.Must(p.network.Listen("127.0.0.1:0"))
	pb.RegisterParameterServerServer(server, p)
	go func() { _ = server.Serve(listener) }()
	p.cluster = New(network(clientShares), 1, 1, func() {})
	p.cluster.Route(&pb.Layout{Map: placement.Initial([]placement.Server{{ID: 1, Addr: listener.Addr().String()}}, 1, 1, 1)})
	p.ctx = context.WithValue(t.Context(), ScopeKey{}, &Scope{Cluster: p.cluster, Header: frame.Header{Ticket: 1}})
	t.Cleanup(func() {
		p.cluster.Close()
		server.Stop()
		for _, mapping := range p.mappings {
			mapping.Close()
		}
		if left := shm.Mapped(os.Getpid()); left != 0 {
			t.Errorf("the client has left %d arenas mapped", left)
		}
	})
	done := start(p.ctx, frame.Pull, make([]float32, 1))
	p.awaitStream()
	p.answer(p.next(), 0)
	testkit.NoError(t, <-done)
	return p
}

func (p *puppet) awaitStream() {
	p.puppetStream = <-p.streams
	p.mappings = append(p.mappings, p.mapping)
}

// next waits for a message of one request.
func (p *puppet) next() *frame.Request {
	var raw rpc.Raw
	testkit.NoError(p.t, p.stream.RecvMsg(&raw))
	defer raw.Free()
	message := *rpc.Buffers.Get(raw.Len())
	raw.CopyTo(message)
	request := new(frame.Request)
	testkit.Must(request.ParseShared(message, p.mapping))
	return request
}

// answer replies that every float that the request reads has a value.
func (p *puppet) answer(request *frame.Request, value float32) {
	message := frame.Memory(&frame.Reply{Bytes: uint32(request.Wanted)})
	read := compute.Bytes(slices.Repeat([]float32{value}, frame.Padded(request.Wanted)/4))
	if request.IsShared() {
		copy(testkit.Must(request.Room(p.mapping)), read)
	} else {
		message = append(message, read...)
	}
	testkit.NoError(p.t, p.stream.SendMsg(&rpc.Raw{BufferSlice: mem.BufferSlice{mem.SliceBuffer(message)}}))
}

// start runs one op on a dense variable, and returns where its outcome will be.
func start(ctx context.Context, kind frame.Kind, values []float32) <-chan error {
	handle := variable.HandleOf(&pb.Variable{Name: "w", Kind: pb.Variable_DENSE, Size: uint64(len(values))})
	done := make(chan error, 1)
	go func() { done <- Do(ctx, []Op{{Variable: handle, Kind: kind, Floats: values}}) }()
	return done
}

func filled(value float32) []float32 { return slices.Repeat([]float32{value}, floats) }

func wantPush(t *testing.T, what string, request *frame.Request, number uint32, value float32) {
	t.Helper()
	got := compute.Words[float32](request.Shares[0].Values)
	if request.Push != number || !slices.Equal(got, filled(value)) {
		t.Fatalf("%s is push %d of %v to %v, want push %d of %v", what, request.Push, slices.Min(got), slices.Max(got), number, value)
	}
}

func TestOnlyPayloadsThatGainAndFitAreShared(t *testing.T) {
	for name, c := range map[string]struct {
		clientShares, serverShares bool
		floats                     int
		want                       bool
	}{
		"an ordinary one":     {true, true, floats, true},
		"a small one":         {true, true, 100, false},
		"a huge one":          {true, true, 9 << 20, false},
		"the client declines": {false, true, floats, false},
		"the server declines": {true, false, floats, false},
	} {
		t.Run(name, func(t *testing.T) {
			p, weights := newPuppet(t, c.clientShares, c.serverShares), make([]float32, c.floats)
			done := start(p.ctx, frame.Pull, weights)
			request := p.next()
			p.answer(request, 3)
			testkit.NoError(t, <-done)
			if request.IsShared() != c.want || slices.Min(weights) != 3 || slices.Max(weights) != 3 {
				t.Errorf("it was shared: %t, and read %v to %v", request.IsShared(), slices.Min(weights), slices.Max(weights))
			}
			if mapped := shm.Mapped(os.Getpid()); (mapped != 0) != (c.clientShares && c.serverShares) {
				t.Errorf("%d arenas are mapped", mapped)
			}
		})
	}
}

func TestAServerThatWakesLateFindsItsPushUnchanged(t *testing.T) {
	p, gradient := newPuppet(t, true, true), make([]float32, floats)
	var late []*frame.Request
	for number := range uint32(4) {
		copy(gradient, filled(float32(number)))
		done := start(p.ctx, frame.Push, gradient)
		late = append(late, p.next())
		close(p.broken)
		p.awaitStream()
		resent := p.next()
		wantPush(t, "the one that was resent", resent, number, float32(number))
		p.answer(resent, 0)
		testkit.NoError(t, <-done)
	}
	for number, request := range late {
		wantPush(t, "the one on the broken stream", request, uint32(number), float32(number))
		if !request.IsShared() {
			t.Errorf("push %d was not shared", number)
		}
	}
	if own := shm.Mapped(os.Getpid()) - len(p.mappings); own != 1 {
		t.Errorf("the client has %d arenas for one stream", own)
	}
}

func TestALateReplyToAnAbandonedReadHarmsNothing(t *testing.T) {
	p, weights := newPuppet(t, true, true), filled(1)
	ctx, cancel := context.WithCancel(p.ctx)
	abandoned := start(ctx, frame.Pull, weights)
	pull := p.next()
	cancel()
	if err := <-abandoned; err == nil {
		t.Fatal("the read was not abandoned")
	}
	done := start(p.ctx, frame.Push, filled(2))
	push := p.next()
	p.answer(pull, 3)
	wantPush(t, "the push after it", push, 0, 2)
	p.answer(push, 0)
	testkit.NoError(t, <-done)
	if !pull.IsShared() || !push.IsShared() || !slices.Equal(weights, filled(1)) {
		t.Errorf("shared: %t and %t; the reader's memory holds %v", pull.IsShared(), push.IsShared(), slices.Max(weights))
	}
}

func TestALinkThatEndsLeavesItsPushUnchanged(t *testing.T) {
	p, gradient := newPuppet(t, true, true), filled(1)
	done := start(p.ctx, frame.Push, gradient)
	push := p.next()
	p.cluster.Close()
	if err := <-done; !errors.Is(err, errClosed) {
		t.Fatalf("got %v", err)
	}
	clear(gradient)
	wantPush(t, "the push", push, 0, 1)
}

func TestADivergedPushIsNotSent(t *testing.T) {
	for _, shares := range []bool{true, false} {
		t.Run(fmt.Sprint("shared memory: ", shares), func(t *testing.T) {
			p, gradient := newPuppet(t, shares, shares), filled(1)
			gradient[floats-1] = float32(math.Inf(1))
			if err := <-start(p.ctx, frame.Push, gradient); !fault.HasReason(err, fault.Diverged) {
				t.Fatalf("got %v", err)
			}
			start(p.ctx, frame.Pull, gradient)
			if kind := p.next().Shares[0].Kind; kind != frame.Pull {
				t.Errorf("the server was sent an op of kind %d", kind)
			}
		})
	}
}
