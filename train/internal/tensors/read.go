package tensors

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/words"
)

const maxHeader = 16 << 20

// File is an open file. The slices that it returns are read-only, and end with it.
type File struct {
	mapped, data []byte
	entries      map[string]entry
}

// Map maps a file, which may then be closed.
func Map(file *os.File) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < 8 {
		return nil, errors.New("it is cut short")
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	f := &File{mapped: mapped}
	if err := f.parse(mapped); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *File) parse(content []byte) error {
	length, rest := binary.LittleEndian.Uint64(content), content[8:]
	if length > uint64(min(len(rest), maxHeader)) || length%8 != 0 {
		return errors.New("it is cut short, or is not an aligned safetensors file")
	}
	f.data = rest[length:]
	if err := json.Unmarshal(rest[:length], &f.entries); err != nil {
		return fmt.Errorf("its header is damaged: %w", err)
	}
	return nil
}

// Close unmaps the file.
func (f *File) Close() error { return unix.Munmap(f.mapped) }

// Keys returns a vector of type U64.
func (f *File) Keys(name string) ([]uint64, error) {
	shape := f.entries[name].Shape
	if len(shape) != 1 {
		shape = []int{0}
	}
	data, err := f.tensor(name, U64, shape)
	return words.Of[uint64](data), err
}

// Floats returns a tensor of type F32, which must have the given shape.
func (f *File) Floats(name string, shape ...int) ([]float32, error) {
	data, err := f.tensor(name, F32, shape)
	return words.Of[float32](data), err
}

func (f *File) tensor(name string, kind Type, shape []int) ([]byte, error) {
	e, ok := f.entries[name]
	if !ok {
		return nil, fmt.Errorf("it has no tensor %s", name)
	}
	if e.Type != kind || !slices.Equal(e.Shape, shape) {
		return nil, fmt.Errorf("tensor %s is %.8s %v, not %s %v", name, e.Type, e.Shape, kind, shape)
	}
	// A float cannot overflow, and is exact for any size that a file has.
	size := float64(kind.size())
	for _, n := range shape {
		size *= float64(n)
	}
	lo, hi := e.Offsets[0], e.Offsets[1]
	if lo < 0 || hi < lo || hi > int64(len(f.data)) || float64(hi-lo) != size || lo%kind.size() != 0 {
		return nil, fmt.Errorf("tensor %s is cut short or misplaced", name)
	}
	return f.data[lo:hi:hi], nil
}
