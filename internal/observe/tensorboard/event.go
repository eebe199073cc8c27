package tensorboard

import (
	"encoding/binary"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/internal/compute"
)

// Field numbers of the messages Event, Summary, Summary.Value and SessionLog.
const (
	eventWallTime, eventStep, eventFileVersion, eventSummary, eventSessionLog = 1, 2, 3, 5, 7

	summaryValue          = 1
	valueTag, valueSimple = 1, 2
	sessionStatus         = 1

	statusStart = 1
	fileVersion = "brain.Event:2"
)

func appendVersion(file []byte, at time.Time) []byte {
	return appendEvent(file, at, 0, eventFileVersion, []byte(fileVersion))
}

func appendScalar(file []byte, s Scalar) []byte {
	value := appendField(nil, valueTag, []byte(s.Tag))
	value = protowire.AppendFixed32(protowire.AppendTag(value, valueSimple, protowire.Fixed32Type), math.Float32bits(float32(s.Value)))
	return appendEvent(file, s.Time, s.Step, eventSummary, appendField(nil, summaryValue, value))
}

// appendRollback tells readers to discard everything from a step on. It writes the event twice, because one of
// TensorBoard's readers ignores a run's first start event.
func appendRollback(file []byte, at time.Time, step int64) []byte {
	start := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
	return appendEvent(appendEvent(file, at, step, eventSessionLog, start), at, step, eventSessionLog, start)
}

func appendField(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}

// appendEvent frames an event as a TFRecord: its length and its bytes, each with a checksum.
func appendEvent(file []byte, at time.Time, step int64, field protowire.Number, content []byte) []byte {
	seconds := float64(at.UnixMicro()) / 1e6
	event := protowire.AppendFixed64(protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type), math.Float64bits(seconds))
	event = protowire.AppendVarint(protowire.AppendTag(event, eventStep, protowire.VarintType), uint64(step))
	event = appendField(event, field, content)
	for _, part := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(event))), event} {
		file = binary.LittleEndian.AppendUint32(append(file, part...), compute.TFRecordChecksum(part))
	}
	return file
}
