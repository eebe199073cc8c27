package saved

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/memory"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/tensors"
	"github.com/muster/muster/train/nn"
)

const keyBytes, floatBytes = 8, 4

// Weights larger than this are copied to a temporary file, so that they need not fit in memory. Only tests change it.
var inMemoryUpTo int64 = 256 << 20

// Weights are those of one parameter. Only a table has keys.
type Weights struct {
	Keys   []uint64
	Values []float32
}

// ranges says where in the file a parameter's weights lie.
type ranges struct {
	keys, values tensors.Range
	// width is the length of a table's row, and 0 for a dense variable.
	width int
}

func locate(file *checkedFile, parameters []*nn.Parameter) ([]ranges, error) {
	header, err := tensors.ReadHeader(file, file.size)
	if err != nil {
		return nil, err
	}
	all := make([]ranges, len(parameters))
	for i, p := range parameters {
		if all[i], err = rangesOf(header, p); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func rangesOf(header *tensors.Header, p *nn.Parameter) (r ranges, err error) {
	if !p.Table {
		r.values, err = header.Floats(p.Name, p.Shape...)
		return r, err
	}
	if r.keys, err = header.Keys(tensors.KeysName(p.Name)); err != nil {
		return r, err
	}
	r.width = p.Size()
	r.values, err = header.Floats(tensors.RowsName(p.Name), int(r.keys.Size/keyBytes), r.width)
	return r, err
}

// in returns the weights, given the bytes of the whole file.
func (r ranges) in(file []byte) Weights {
	return Weights{compute.Words[uint64](r.keys.In(file)), compute.Words[float32](r.values.In(file))}
}

// Rows counts the rows of each parameter. A dense variable has none.
func (m *Model) Rows() []int {
	rows := make([]int, len(m.ranges))
	for i, r := range m.ranges {
		rows[i] = int(r.keys.Size / keyBytes)
	}
	return rows
}

// Checksum returns the CRC-32C of each parameter's keys and values in turn, or of the shards' own checksums.
// Jobs store it, so it never changes.
func (m *Model) Checksum() (uint32, error) {
	sum := crc32.New(castagnoli)
	if m.Published != nil {
		for _, w := range m.Weights {
			sum.Write(compute.Bytes(w.Keys))
			sum.Write(compute.Bytes(w.Values))
		}
		return sum.Sum32(), nil
	}
	if m.Sharded() {
		for _, shard := range m.Shards {
			sum.Write([]byte(shard.SHA256))
		}
		return sum.Sum32(), nil
	}
	for _, r := range m.ranges {
		for _, part := range []tensors.Range{r.keys, r.values} {
			if err := m.file.copyTo(sum, part.Offset, part.Size); err != nil {
				return 0, m.inFile(err)
			}
		}
	}
	return sum.Sum32(), nil
}

// Read returns a dense variable whole, or a table's rows from first up to end. It fails if they have been overwritten.
// It is for a model that is not in shards.
func (m *Model) Read(parameter, first, end int) (Weights, error) {
	r := m.ranges[parameter]
	var from io.ReaderAt = m.file
	if m.Published != nil {
		from = bytes.NewReader(m.mapped)
	}
	floats := int(r.values.Size / floatBytes)
	if r.width > 0 {
		floats = (end - first) * r.width
	}
	w := Weights{Keys: make([]uint64, end-first), Values: make([]float32, floats)}
	if _, err := from.ReadAt(compute.Bytes(w.Keys), r.keys.Offset+int64(first)*keyBytes); err != nil {
		return Weights{}, m.inFile(err)
	}
	if _, err := from.ReadAt(compute.Bytes(w.Values), r.values.Offset+int64(first*r.width)*floatBytes); err != nil {
		return Weights{}, m.inFile(err)
	}
	return w, nil
}

func (m *Model) inFile(err error) error { return fmt.Errorf("%s: %w", m.path, err) }

// load fills in Weights from a copy that no one else can change. A map of the file itself
// would show whatever is written to it later, and would crash the process if it is truncated.
func (m *Model) load() (err error) {
	if m.private {
		m.mapped, err = mapFile(m.file.file, m.file.size)
	} else {
		m.mapped, err = privateCopy(m.file.size, func(to io.WriterAt) error {
			return m.file.copyTo(io.NewOffsetWriter(to, 0), 0, m.file.size)
		})
	}
	if err != nil {
		return m.inFile(err)
	}
	for _, r := range m.ranges {
		m.Weights = append(m.Weights, r.in(m.mapped))
	}
	return nil
}

// privateCopy returns a read-only map of what fill writes, which is that many bytes.
func privateCopy(size int64, fill func(io.WriterAt) error) ([]byte, error) {
	if size <= inMemoryUpTo {
		return copyToMemory(size, fill)
	}
	return copyToTemp(size, fill)
}

type memoryFile []byte

func (f memoryFile) WriteAt(p []byte, offset int64) (int, error) { return copy(f[offset:], p), nil }

// copyToMemory keeps the weights outside Go's heap, where they would let the garbage collector wait for as much garbage again.
func copyToMemory(size int64, fill func(io.WriterAt) error) ([]byte, error) {
	// A map cannot be empty.
	mapped, err := unix.Mmap(-1, 0, int(max(size, 1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	memory.PreferHugePagesIn(mapped)
	if err = fill(memoryFile(mapped)); err == nil {
		err = unix.Mprotect(mapped, unix.PROT_READ)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(mapped))
	}
	return mapped, nil
}

func copyToTemp(size int64, fill func(io.WriterAt) error) ([]byte, error) {
	temp, err := storage.TempFile()
	if err != nil {
		return nil, err
	}
	defer temp.Close()
	if err := fill(temp); err != nil {
		return nil, err
	}
	return mapFile(temp, size)
}

func mapFile(file *os.File, size int64) ([]byte, error) {
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: file.Name(), Err: err}
	}
	return mapped, nil
}
