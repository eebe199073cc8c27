package versions

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"
	"strconv"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/storage"
)

const (
	// A file of rows is this line, and then blocks up to its end.
	rowsHead = "muster rows 1\n"

	keyBytes, floatBytes = 8, 4
	// maxBlockBytes keeps a damaged length from deciding how much is allocated.
	maxBlockBytes = 1 << 30
	bufferBytes   = 64 << 10
)

var rowsName = regexp.MustCompile(`^` + Folder + `/rows-(\d{8})-(\d{10})-`)

// CutName names one of a generation's attempts at a version, or at a full copy.
func CutName(generation, serial uint64) string { return fmt.Sprintf("%08d-%010d", generation, serial) }

// CutOf returns the cut of a file of rows, or of its draft, given its name within the job's folder.
func CutOf(name string) (generation, serial uint64, isRows bool) {
	match := rowsName.FindStringSubmatch(name)
	if match == nil {
		return 0, 0, false
	}
	generation, _ = strconv.ParseUint(match[1], 10, 64)
	serial, _ = strconv.ParseUint(match[2], 10, 64)
	return generation, serial, true
}

// RowsName names the file that one server writes for a cut.
func RowsName(cut string, server int) string { return fmt.Sprintf("rows-%s-%d", cut, server) }

// Variable is the shape of one of the variables that are published.
type Variable struct {
	Table bool
	// Size is a table's width, or a dense variable's length.
	Size int
}

// Block is some rows of a table, or a stretch of a dense variable. Within a version's changes, or a full copy, no key occurs twice.
type Block struct {
	// Variable is an index into those that are published.
	Variable int
	// Evicted are keys that have no row now. Keys have their rows in Values.
	Evicted, Keys []uint64
	// First is where in a dense variable the Values belong.
	First  int
	Values []float32
}

// blockHead precedes a block's three arrays, and gives their lengths.
type blockHead struct {
	Variable, Evicted, Keys, Values uint32
	First                           uint64
}

// Writer writes a file of rows, and notes what a manifest says of it.
type Writer struct {
	to   *bufio.Writer
	file File
}

// NewWriter begins the file of that name.
func NewWriter(to io.Writer, name string) *Writer {
	w := &Writer{to: bufio.NewWriterSize(to, bufferBytes), file: File{Name: name}}
	// The buffer has room for this, and keeps any later error.
	_ = w.write([]byte(rowsHead))
	return w
}

func (w *Writer) write(parts ...[]byte) error {
	for _, part := range parts {
		w.file.Bytes += int64(len(part))
		w.file.CRC32C = crc32.Update(w.file.CRC32C, castagnoli, part)
		if _, err := w.to.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Add writes a block, unless it is empty.
func (w *Writer) Add(b Block) error {
	if len(b.Evicted) == 0 && len(b.Values) == 0 {
		return nil
	}
	lengths := blockHead{uint32(b.Variable), uint32(len(b.Evicted)), uint32(len(b.Keys)), uint32(len(b.Values)), uint64(b.First)}
	head, err := binary.Append(nil, binary.LittleEndian, lengths)
	if err != nil {
		return err
	}
	if len(b.Keys) > 0 {
		for len(w.file.Rows) <= b.Variable {
			w.file.Rows = append(w.file.Rows, 0)
		}
		w.file.Rows[b.Variable] += int64(len(b.Keys))
	}
	return w.write(head, compute.Bytes(b.Evicted), compute.Bytes(b.Keys), compute.Bytes(b.Values))
}

// Finish flushes the file and describes it.
func (w *Writer) Finish() (File, error) { return w.file, w.to.Flush() }

// checked passes on a file's bytes. At their end it returns an error in place of io.EOF, unless they were those that the manifest lists.
type checked struct {
	from  io.Reader
	want  File
	bytes int64
	sum   uint32
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.bytes += int64(n)
	c.sum = crc32.Update(c.sum, castagnoli, p[:n])
	switch ended := errors.Is(err, io.EOF); {
	case c.bytes > c.want.Bytes, ended && c.bytes < c.want.Bytes:
		return 0, damaged("it does not have the %d bytes that its manifest says", c.want.Bytes)
	case ended && c.sum != c.want.CRC32C:
		return 0, damaged("its checksum does not match")
	}
	return n, err
}

// read gives use the file's content, which use must read to its end.
func (f File) read(ctx context.Context, store storage.Store, use func(io.Reader) error) error {
	file, err := store.Open(ctx, f.Path(), 0)
	if err != nil {
		return &Error{f.Path(), err}
	}
	defer file.Close()
	if err := use(&checked{from: file, want: f}); err != nil {
		return &Error{f.Path(), err}
	}
	return nil
}

// CopyTo writes the file's content to w. It returns [ErrDamaged] if that was not what the manifest lists.
func (f File) CopyTo(ctx context.Context, store storage.Store, w io.Writer) error {
	return f.read(ctx, store, func(from io.Reader) error {
		_, err := io.Copy(w, from)
		return err
	})
}

// Blocks visits the blocks of a file of rows, and reuses their memory. They are sound only if it then returns nil.
func (f File) Blocks(ctx context.Context, store storage.Store, variables []Variable, visit func(Block) error) error {
	return f.read(ctx, store, func(from io.Reader) error {
		buffered := bufio.NewReaderSize(from, int(min(f.Bytes, bufferBytes)))
		r := blockReader{from: buffered, file: f, variables: variables, rows: make([]int64, len(variables))}
		err := r.each(ctx, visit)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return damaged("it is cut short")
		}
		return err
	})
}

type blockReader struct {
	from      *bufio.Reader
	file      File
	variables []Variable
	// rows counts those of each variable so far.
	rows  []int64
	block Block
}

func (r *blockReader) each(ctx context.Context, visit func(Block) error) error {
	head := make([]byte, len(rowsHead))
	if _, err := io.ReadFull(r.from, head); err != nil {
		return err
	}
	if string(head) != rowsHead {
		return damaged("it is not a file of rows")
	}
	for ctx.Err() == nil {
		if _, err := r.from.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := r.next(); err != nil {
			return err
		}
		if err := visit(r.block); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *blockReader) next() error {
	var h blockHead
	if err := binary.Read(r.from, binary.LittleEndian, &h); err != nil {
		return err
	}
	bytes := keyBytes*(int64(h.Evicted)+int64(h.Keys)) + floatBytes*int64(h.Values)
	if int(h.Variable) >= len(r.variables) || !h.fits(r.variables[h.Variable]) || bytes > min(r.file.Bytes, maxBlockBytes) {
		return damaged("it has a block that does not fit the model")
	}
	r.rows[h.Variable] += int64(h.Keys)
	if r.rows[h.Variable] > r.file.RowsOf(int(h.Variable)) {
		return damaged("it has more rows than its manifest says")
	}
	b := &r.block
	b.Variable, b.First = int(h.Variable), int(h.First)
	b.Evicted, b.Keys = compute.Resize(b.Evicted, int(h.Evicted)), compute.Resize(b.Keys, int(h.Keys))
	b.Values = compute.Resize(b.Values, int(h.Values))
	for _, into := range [][]byte{compute.Bytes(b.Evicted), compute.Bytes(b.Keys), compute.Bytes(b.Values)} {
		if _, err := io.ReadFull(r.from, into); err != nil {
			return err
		}
	}
	if !kernel.AllFinite(b.Values) {
		return damaged("it has a weight that is not finite")
	}
	return nil
}

func (h blockHead) fits(v Variable) bool {
	size := uint64(v.Size)
	if v.Table {
		return h.First == 0 && uint64(h.Values) == uint64(h.Keys)*size
	}
	return h.Evicted == 0 && h.Keys == 0 && h.First <= size && uint64(h.Values) <= size-h.First
}
