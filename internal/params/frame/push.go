package frame

import (
	"unsafe"

	"github.com/muster/muster/internal/compute"
)

// PushSize returns how many bytes AppendPush appends.
func PushSize(ops []Share) int {
	size := HeaderSize
	for i := range ops {
		size += OpSize + 8*len(ops[i].IDs) + Padded(len(ops[i].Values))
	}
	return size
}

// AppendPush appends a request that holds the ops, as float32.
func AppendPush(out []byte, h *Header, ops []Share) []byte {
	header := *h
	header.Bytes = uint32(PushSize(ops) - HeaderSize)
	out = append(out, Memory(&header)...)
	for i := range ops {
		op := ops[i].Op
		op.Narrow = 0
		out = append(append(append(out, Memory(&op)...), compute.Bytes(ops[i].IDs)...), ops[i].Values...)
		out = append(out, make([]byte, Padded(len(out))-len(out))...)
	}
	return out
}

// Aligned returns a message that Parse can take, which is a copy only if it must be.
func Aligned(message []byte) []byte {
	if uintptr(unsafe.Pointer(unsafe.SliceData(message)))%8 == 0 {
		return message
	}
	return append(compute.Bytes(make([]uint64, Padded(len(message))/8))[:0], message...)
}
