package serve

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/transport/rpc"
)

// maxFields allows for inputs, their raw contents, outputs and parameters.
const maxFields = 4 * maxTensors

// receive decodes the call's message, once its size has been admitted.
func (c *call) receive(message any) error {
	var raw rpc.Raw
	if err := c.stream.RecvMsg(&raw); err != nil {
		return err
	}
	defer raw.Free()
	if raw.Len() > largeBody {
		if err := c.held.take(c.server.large); err != nil {
			return err
		}
	}
	buffer := raw.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	// An empty input takes two bytes on the wire, and over a hundred once it is decoded.
	if countFields(buffer.ReadOnlyData()) > maxFields {
		return errTooManyTensors
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(buffer.ReadOnlyData(), message.(proto.Message)); err != nil {
		return invalid("the message is not one of the Open Inference Protocol: %v", err)
	}
	return nil
}

// countFields counts the outer fields of a message, up to the first that is broken.
func countFields(message []byte) (fields int) {
	for len(message) > 0 {
		_, _, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		message = message[length:]
		fields++
	}
	return fields
}
