package tensors

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const maxHeader = 16 << 20

// Header says where in a file each tensor lies.
type Header struct {
	// data is the part of the file after the header.
	data    Range
	entries map[string]entry
}

// Range is a stretch of a file, in bytes.
type Range struct{ Offset, Size int64 }

// ReadHeader reads the header of a file of the given size.
func ReadHeader(file io.ReaderAt, size int64) (*Header, error) {
	const lengthBytes = 8
	if size < lengthBytes {
		return nil, errors.New("it is cut short")
	}
	in := io.NewSectionReader(file, 0, size)
	var length uint64
	if err := binary.Read(in, binary.LittleEndian, &length); err != nil {
		return nil, err
	}
	if length > uint64(min(size-lengthBytes, maxHeader)) || length%8 != 0 {
		return nil, errors.New("it is cut short, or is not an aligned safetensors file")
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(in, text); err != nil {
		return nil, err
	}
	start := lengthBytes + int64(length)
	h := &Header{data: Range{start, size - start}}
	if err := json.Unmarshal(text, &h.entries); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	return h, nil
}

// Keys locates a vector of type U64.
func (h *Header) Keys(name string) (Range, error) {
	at, _, err := h.Vector(name, U64)
	return at, err
}

// Has reports whether the file has a tensor of this name.
func (h *Header) Has(name string) bool {
	_, has := h.entries[name]
	return has
}

// Vector locates a tensor with one dimension, and gives its length.
func (h *Header) Vector(name string, kind Type) (at Range, length int, err error) {
	shape := h.entries[name].Shape
	if len(shape) != 1 {
		shape = []int{0}
	}
	at, err = h.tensor(name, kind, shape)
	return at, shape[0], err
}

// Floats locates a tensor of type F32, which must have the given shape.
func (h *Header) Floats(name string, shape ...int) (Range, error) {
	return h.tensor(name, F32, shape)
}

func (h *Header) tensor(name string, kind Type, shape []int) (Range, error) {
	e, ok := h.entries[name]
	if !ok {
		return Range{}, fmt.Errorf("it has no tensor %s", name)
	}
	if e.Type != kind || !slices.Equal(e.Shape, shape) {
		return Range{}, fmt.Errorf("tensor %s is %.8s %v, not %s %v", name, e.Type, e.Shape, kind, shape)
	}
	// A float cannot overflow, and is exact for any size that a file has.
	size := float64(kind.size())
	for _, n := range shape {
		size *= float64(n)
	}
	lo, hi := e.Offsets[0], e.Offsets[1]
	if lo < 0 || hi < lo || hi > h.data.Size || float64(hi-lo) != size || lo%kind.size() != 0 {
		return Range{}, fmt.Errorf("tensor %s is cut short or misplaced", name)
	}
	return Range{h.data.Offset + lo, hi - lo}, nil
}

// In returns the range's bytes, given those of the whole file.
func (r Range) In(file []byte) []byte { return file[r.Offset:][:r.Size:r.Size] }
