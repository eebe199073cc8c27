package shard_test

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage/storagetest"
)

// Small numbers are the ones that name real things, and so get past the first checks.
var nearlyRight = rapid.SampledFrom([]uint64{0, 1, 1, 2, 3, 3, 4, 5, 1<<32 - 1, 1<<64 - 1})

func scramble(t *rapid.T, m protoreflect.Message) {
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if field.IsMap() || rapid.IntRange(0, 3).Draw(t, "unset") == 0 {
			continue
		}
		if !field.IsList() {
			m.Set(field, scrambled(t, field, m.NewField(field)))
			continue
		}
		list := m.Mutable(field).List()
		for range rapid.IntRange(0, partitions).Draw(t, "items") {
			list.Append(scrambled(t, field, list.NewElement()))
		}
	}
}

func scrambled(t *rapid.T, field protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	n := nearlyRight.Draw(t, string(field.Name()))
	switch value := zero.Interface().(type) {
	case protoreflect.Message:
		// A section may name the one that it builds on, and so on without end.
		if field.Message() != field.ContainingMessage() {
			scramble(t, value)
		}
	case bool:
		return protoreflect.ValueOfBool(n%2 == 1)
	case uint32:
		return protoreflect.ValueOfUint32(uint32(n))
	case uint64:
		return protoreflect.ValueOfUint64(n)
	case float32:
		return protoreflect.ValueOfFloat32(float32(n) / 4)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(n))
	case string:
		return protoreflect.ValueOfString([]string{"", "a", "../b"}[n%3])
	case []byte:
		return protoreflect.ValueOfBytes(rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "bytes"))
	}
	return zero
}

func sendScrambledControl(t *rapid.T, s *server) {
	request := &pb.ControlRequest{}
	m := request.ProtoReflect()
	ops := m.Descriptor().Oneofs().ByName("op").Fields()
	op := ops.Get(rapid.IntRange(0, ops.Len()-1).Draw(t, "op"))
	m.Set(op, scrambled(t, op, m.NewField(op)))
	if placed := request.GetPlace(); placed != nil && len(placed.Servers) > 0 {
		placed.Servers[0].Id = s.IDs[0]
	}
	_, _ = s.control(request)
}

// sendDamagedPush reports whether the server could make sense of it.
func sendDamagedPush(t *rapid.T, s *server) (served bool) {
	header := frame.Header{Server: s.IDs[0], Generation: s.Generation, Seq: rapid.Uint64Range(0, 9).Draw(t, "seq"), Rate: 1}
	rows := shardtest.Floats(frame.Push, table, keys, make([]float32, len(keys)))
	push := shardtest.Split(header, make([]uint32, partitions), s.IDs, shardtest.Add(counter, 1), rows)[0]
	message := frame.Aligned(push.Message)
	for range rapid.IntRange(0, 3).Draw(t, "damage") {
		fields := compute.Words[uint32](message)
		at := rapid.IntRange(0, len(fields)-1).Draw(t, "at")
		fields[at] = uint32(nearlyRight.Draw(t, "value")) << rapid.SampledFrom([]int{0, 16, 24}).Draw(t, "shift")
	}
	var request frame.Request
	if _, err := request.Parse(message); err != nil {
		return false
	}
	request.Widen(nil)
	reply := compute.Bytes(make([]uint64, frame.Padded(request.Wanted)/8))[:request.Wanted]
	if s.Shards[0].Serve(&request, reply, new(shard.PendingAcks)) != nil {
		return false
	}
	request.Narrow(reply)
	return true
}

func TestMalformedRequestsCrashNothing(t *testing.T) {
	outcomes := map[bool]int{}
	rapid.Check(t, func(r *rapid.T) {
		s := newServer(t, &storagetest.Memory{})
		for range 10 {
			outcomes[sendDamagedPush(r, s)]++
			sendScrambledControl(r, s)
		}
		// Whatever state that has left, the next coordinator can use the server.
		s.install(s.Generation + 1)
		s.must(restore([]*pb.Section{{Partition: 0}, {Partition: 1}, {Partition: 2}, {Partition: 3}}))
		s.wantSteps(0)
	})
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Fatalf("%d damaged pushes were served and %d refused: the damage must reach both", outcomes[true], outcomes[false])
	}
}
