package serve

import (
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
	// gRPC's own pool would clear a whole MiB for any message of over 32 KiB.
	buffer := takeBuffer()
	defer returnBuffer(buffer)
	buffer.Grow(raw.Len())
	encoded := buffer.AvailableBuffer()[:raw.Len()]
	raw.CopyTo(encoded)
	// An empty input takes two bytes on the wire, and over a hundred once it is decoded.
	if countFields(encoded) > maxFields {
		return errTooManyTensors
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, message.(proto.Message)); err != nil {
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
