package serve

import (
	"context"
	"net"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // Clients may compress their requests.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/transport/rpc"
)

const (
	maxProbes = 8
	// maxStreams bounds the calls on one connection, and window what each may send before it is read.
	maxStreams = 1024
	window     = 256 << 10
	// streamWorkers keep their grown stacks from one call to the next.
	streamWorkers = 64
)

func (s *Server) newGRPC() *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(certificates{insecure.NewCredentials()}),
		grpc.ForceServerCodecV2(rpc.Codec{}),
		grpc.InTapHandle(limitTime),
		grpc.ConnectionTimeout(headerTimeout),
		grpc.MaxRecvMsgSize(s.config.maxBody()),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(16*window),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: replyTimeout, Timeout: readTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	// gRPC reads a unary call's message before any of our code runs. On the wire a stream of one message is the same,
	// and that can be refused before it is read.
	description := oip.GRPCInferenceService_ServiceDesc
	for _, method := range description.Methods {
		description.Streams = append(description.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: s.asStream(method)})
	}
	description.Methods = nil
	server.RegisterService(&description, service{Server: s})
	return server
}

// limitTime ends a call whose client is too slow, whatever deadline that client chose.
func limitTime(stream context.Context, _ *tap.Info) (context.Context, error) {
	ctx, cancel := context.WithTimeout(stream, readTimeout)
	context.AfterFunc(ctx, cancel)
	return ctx, nil
}

func (s *Server) asStream(method grpc.MethodDesc) grpc.StreamHandler {
	isProbe := strings.HasSuffix(method.MethodName, "Live") || strings.HasSuffix(method.MethodName, "Ready")
	return func(_ any, stream grpc.ServerStream) error {
		began := time.Now()
		call := &call{server: s, stream: stream}
		defer call.held.release()
		err := call.admit(isProbe)
		if err == nil {
			err = call.answer(method)
		}
		code := codes.OK
		if err != nil {
			failure := s.failure(err)
			code = failure.Code
			err = status.Error(code, failure.Message)
		}
		if method.MethodName == "ModelInfer" {
			s.metrics.count(protocolGRPC, code.String(), began, err)
		}
		return err
	}
}

// call is one request over gRPC.
type call struct {
	server *Server
	stream grpc.ServerStream
	held   held
}

func (c *call) admit(isProbe bool) error {
	s, ctx := c.server, c.stream.Context()
	if isProbe {
		return c.held.take(s.probes)
	}
	var authorization string
	if given := metadata.ValueFromIncomingContext(ctx, "authorization"); len(given) > 0 {
		authorization = given[0]
	}
	caller, _ := peer.FromContext(ctx)
	if err := s.guard.admit(authorization, caller.AuthInfo.(clientInfo).certified); err != nil {
		return err
	}
	return c.held.take(s.requests)
}

func (c *call) answer(method grpc.MethodDesc) (err error) {
	// Unlike the HTTP server, gRPC would let one request's panic end all the others.
	defer func() {
		if value := recover(); value != nil {
			c.server.config.Log.Error("a request has panicked", zap.Any("panic", value), zap.StackSkip("stack", 1))
			err = fault.New(codes.Internal, "the request has met a fault of the server, which its log shows")
		}
	}()
	reply, err := method.Handler(service{Server: c.server, held: &c.held}, c.stream.Context(), c.receive, nil)
	if err != nil {
		return err
	}
	return c.stream.SendMsg(reply)
}

// certificates passes on what the listener has learned in its TLS handshake.
type certificates struct {
	credentials.TransportCredentials
}

type clientInfo struct {
	certified bool
}

func (clientInfo) AuthType() string { return "muster" }

func (certificates) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return c, clientInfo{certified: c.(*connection).certified}, nil
}

// service has the protocol's methods, for one call.
type service struct {
	oip.UnimplementedGRPCInferenceServiceServer
	*Server
	held *held
}

func (service) ServerLive(context.Context, *oip.Empty) (*oip.Answer, error) {
	return &oip.Answer{Yes: true}, nil
}

func (s service) ServerReady(context.Context, *oip.Empty) (*oip.Answer, error) {
	return &oip.Answer{Yes: s.ready()}, nil
}

func (s service) ModelReady(_ context.Context, model *oip.ModelName) (*oip.Answer, error) {
	// Clients expect no for a model that is not there, as Triton answers.
	ready, _ := s.modelReady(model.GetName(), model.GetVersion())
	return &oip.Answer{Yes: ready}, nil
}

func (s service) ServerMetadata(context.Context, *oip.Empty) (*oip.ServerDescription, error) {
	return s.describeServer(), nil
}

func (s service) ModelMetadata(_ context.Context, model *oip.ModelName) (*oip.ModelDescription, error) {
	return s.describeModel(model.GetName(), model.GetVersion())
}
