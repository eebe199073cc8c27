package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/transport/rpc"
)

// servedName is the model's name on every server.
const servedName = "deepfm"

// protocol is one way to ask. Requests are encoded before the clock starts, and replies are decoded only to be checked,
// so that the clients take little of the cores that they share with the server.
type protocol struct {
	name   string
	encode func([]input) []byte
	dial   func(ctx context.Context, e endpoint) (client, error)
	decode func(reply []byte) ([]float64, error)
}

// client is one connection. A reply is valid until the next call.
type client interface {
	call(ctx context.Context, request []byte) (reply []byte, err error)
	Close() error
}

var (
	// restProtocol sends tensors as JSON, and grpcProtocol as raw contents.
	restProtocol = protocol{name: "rest", encode: encodeREST, dial: dialREST, decode: decodeREST}
	grpcProtocol = protocol{name: "grpc", encode: encodeGRPC, dial: dialGRPC, decode: decodeGRPC}
)

func (p protocol) encodeAll(samples []sample, inputs func(sample) []input) (requests [][]byte) {
	for _, s := range samples {
		requests = append(requests, p.encode(inputs(s)))
	}
	return requests
}

func (in input) typed() (datatype string, values any) {
	if in.ids != nil {
		return "INT64", in.ids
	}
	return "FP32", in.numbers
}

func encodeREST(inputs []input) []byte {
	var tensors []map[string]any
	for _, in := range inputs {
		datatype, values := in.typed()
		tensors = append(tensors, map[string]any{"name": in.name, "datatype": datatype, "shape": in.shape, "data": values})
	}
	// Finite numbers always have a JSON form.
	body, _ := json.Marshal(map[string]any{"inputs": tensors})
	const head = "POST /v2/models/" + servedName + "/infer HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
	return fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
}

func decodeREST(reply []byte) ([]float64, error) {
	var decoded struct{ Outputs [1]struct{ Data []float64 } }
	err := json.Unmarshal(reply, &decoded)
	return decoded.Outputs[0].Data, err
}

type restClient struct {
	net.Conn
	in    *bufio.Reader
	reply bytes.Buffer
}

func dialREST(ctx context.Context, e endpoint) (client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", e.rest)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	return &restClient{Conn: conn, in: bufio.NewReader(conn)}, conn.SetDeadline(deadline)
}

func (c *restClient) call(_ context.Context, request []byte) ([]byte, error) {
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	c.reply.Reset()
	_, err = c.reply.ReadFrom(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("a request got %s: %.200s", response.Status, c.reply.Bytes())
	}
	return c.reply.Bytes(), err
}

func encodeGRPC(inputs []input) []byte {
	request := &oip.InferRequest{ModelName: servedName}
	for _, in := range inputs {
		datatype, values := in.typed()
		// Slices of numbers always have a binary form.
		raw, _ := binary.Append(nil, binary.LittleEndian, values)
		request.Inputs = append(request.Inputs, &oip.Tensor{Name: in.name, Datatype: datatype, Shape: in.shape})
		request.RawInputContents = append(request.RawInputContents, raw)
	}
	// So has a message whose strings are ASCII.
	message, _ := proto.Marshal(request)
	return message
}

func decodeGRPC(message []byte) ([]float64, error) {
	var reply oip.InferReply
	if err := proto.Unmarshal(message, &reply); err != nil {
		return nil, err
	}
	if len(reply.GetOutputs()) != 1 || len(reply.GetRawOutputContents()) != 1 {
		return nil, fmt.Errorf("the reply is not one raw output: %.200v", &reply)
	}
	raw := reply.GetRawOutputContents()[0]
	if reply.GetOutputs()[0].GetDatatype() == "FP64" {
		return decodeFloats[float64](raw)
	}
	return decodeFloats[float32](raw)
}

func decodeFloats[T float32 | float64](raw []byte) (wide []float64, err error) {
	values := make([]T, len(raw)/binary.Size(T(0)))
	_, err = binary.Decode(raw, binary.LittleEndian, values)
	for _, x := range values {
		wide = append(wide, float64(x))
	}
	return wide, err
}

type grpcClient struct {
	*grpc.ClientConn
}

func dialGRPC(_ context.Context, e endpoint) (client, error) {
	const window = 1 << 20
	conn, err := grpc.NewClient("passthrough:///"+e.grpc,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rpc.Codec{})))
	return grpcClient{conn}, err
}

func (c grpcClient) call(ctx context.Context, request []byte) ([]byte, error) {
	var reply rpc.Raw
	message := &rpc.Raw{BufferSlice: mem.BufferSlice{mem.SliceBuffer(request)}}
	if err := c.Invoke(ctx, oip.GRPCInferenceService_ModelInfer_FullMethodName, message, &reply); err != nil {
		return nil, err
	}
	defer reply.Free()
	return reply.Materialize(), nil
}
