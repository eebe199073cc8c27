package variable

import (
	"encoding/binary"
	"errors"

	"github.com/muster/muster/internal/pb"
)

// Handle is what a client needs to know of a variable. The handles of package
// ps are this type under other names, which is why its fields are hidden.
type Handle struct {
	id      uint64
	size    uint64
	first   uint32
	kind    pb.Variable_Kind
	slots   uint8
	rowwise bool
	part    bool
	counted bool
	saved   bool
	name    string
}

// HandleOf returns a variable's handle.
func HandleOf(v *pb.Variable) Handle {
	h := Handle{id: v.Id, size: v.Size, first: v.First, kind: v.Kind, counted: v.MinCount > 1, name: v.Name}
	h.slots, h.rowwise = uint8(Slots(v.Optimizer)), isRowwise(v.Optimizer)
	if v.Kind == pb.Variable_COUNTER {
		h.size = 1
	}
	return h
}

// PartHandles returns the handles of a joint table's parts.
func PartHandles(v *pb.Variable) (handles []Handle) {
	for _, part := range Parts(v) {
		h := HandleOf(part)
		h.part = true
		handles = append(handles, h)
	}
	return handles
}

// ID returns the variable's id.
func (h Handle) ID() uint64 { return h.id }

// Name returns the variable's name.
func (h Handle) Name() string { return h.name }

// Kind returns the variable's kind, which is unspecified for the zero Handle.
func (h Handle) Kind() pb.Variable_Kind { return h.kind }

// Size returns a dense variable's length, or a table's width.
func (h Handle) Size() int { return int(h.size) }

// Slots returns how many kinds of state the optimizer keeps.
func (h Handle) Slots() int { return int(h.slots) }

// SlotWidth returns how many floats each slot has for a table's row, or for an element of a dense variable.
func (h Handle) SlotWidth() int {
	if h.rowwise || h.kind != pb.Variable_TABLE {
		return 1
	}
	return int(h.size)
}

// IsPart reports whether the variable is a part of a joint table.
func (h Handle) IsPart() bool { return h.part }

// Counted reports whether a pushed row ends with how often its key occurred.
func (h Handle) Counted() bool { return h.counted }

// IsSaved reports whether the handle reads the saved twin.
func (h Handle) IsSaved() bool { return h.saved }

// Saved returns a handle to the saved twin.
func (h Handle) Saved() Handle {
	h.saved = true
	return h
}

// A block is at least this many floats, or its overhead would outweigh it.
const minBlock = 4096

// Span returns the first partition that holds a block of a dense variable or counter, and how many do.
func (h Handle) Span(partitions int) (first, count int) {
	return int(h.first), min(max(int(h.size)/minBlock, 1), partitions)
}

// Block returns the elements of a dense variable or counter that a partition
// holds, which may be none. Blocks go to consecutive partitions, from the first.
func (h Handle) Block(partition, partitions int) (lo, hi int) {
	first, blocks := h.Span(partitions)
	i := partition - first
	if i < 0 {
		i += partitions
	}
	size := int(h.size)
	if i >= blocks {
		return 0, 0
	}
	return i * size / blocks, (i + 1) * size / blocks
}

const handleBytes = 8 + 8 + 4 + 1

// A marshalled handle has a byte with these flags. Its other bits hold the kind and the slots.
const (
	countedFlag = 1 << 0
	savedFlag   = 1 << 1
	rowwiseFlag = 1 << 6
	partFlag    = 1 << 7
)

// Marshal encodes the handle for a closure's arguments.
func (h Handle) Marshal() []byte {
	flags := h.slots<<4 | byte(h.kind)<<2
	if h.counted {
		flags |= countedFlag
	}
	if h.saved {
		flags |= savedFlag
	}
	if h.rowwise {
		flags |= rowwiseFlag
	}
	if h.part {
		flags |= partFlag
	}
	b := make([]byte, 0, handleBytes+len(h.name))
	b = binary.LittleEndian.AppendUint64(b, h.id)
	b = binary.LittleEndian.AppendUint64(b, h.size)
	b = binary.LittleEndian.AppendUint32(b, h.first)
	return append(append(b, flags), h.name...)
}

// Unmarshal undoes Marshal.
func (h *Handle) Unmarshal(b []byte) error {
	if len(b) < handleBytes {
		return errors.New("a variable's handle is cut short")
	}
	flags := b[handleBytes-1]
	*h = Handle{
		id: binary.LittleEndian.Uint64(b), size: binary.LittleEndian.Uint64(b[8:]), first: binary.LittleEndian.Uint32(b[16:]),
		kind: pb.Variable_Kind(flags >> 2 & 3), slots: flags >> 4 & 3, name: string(b[handleBytes:]),
		counted: flags&countedFlag != 0, saved: flags&savedFlag != 0, rowwise: flags&rowwiseFlag != 0, part: flags&partFlag != 0,
	}
	return nil
}
