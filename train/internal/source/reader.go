package source

import (
	"context"
	"io"

	"github.com/muster/muster/internal/storage"
)

// pastEnd is how many bytes after a split are asked for with it. They hold the rest of a row, and show whether it is the file's last.
const pastEnd = 8 << 10

// Split is a part of a file that can be read without the rest: a range of decoded bytes, or of Parquet's row groups.
// A range of bytes starts at a row, and has the rows that start before its end. An End of 0 is the end of the file, so the zero value is
// the whole file.
type Split struct {
	Start int64 `json:"start,omitempty"`
	End   int64 `json:"end,omitempty"`
	// SawTotal says that an earlier row begins with "Total", so a last row that does so is an ordinary one.
	SawTotal bool `json:"saw_total,omitempty"`
}

// rows is what a Reader needs of a format.
type rows interface {
	Next(*Record) error
	io.Closer
}

// parsedRows is the rows of a format that is read as a stream of bytes.
type parsedRows struct {
	*Parser
	io.Closer
}

// Reader reads the rows of one split.
type Reader struct {
	rows rows
	// parser is unused if the format has a reader of its own.
	parser Parser
	// info is nil unless the file is read in place.
	info *storage.Info
	// folderCells follow the file's own cells, of which there are width.
	folderCells [][]byte
	width       int
	// buffer is nil if the parser's memory is its own.
	buffer *Buffer
}

// OpenReader opens a split of a file. Unless wanted is nil, it says which cells are needed, and the others may come empty.
func OpenReader(ctx context.Context, file File, split Split, wanted []bool) (*Reader, error) {
	return openReader(ctx, file, split, wanted, split.Start, nil)
}

func newReader(file File) *Reader {
	r := &Reader{width: len(file.Layout.Columns) - file.Layout.FolderColumns}
	for _, value := range file.FolderValues {
		r.folderCells = append(r.folderCells, []byte(value))
	}
	return r
}

// openReader reads the decoded bytes from offset from on, which is not past the split's start. It copies them to seen, unless that is nil.
func openReader(ctx context.Context, file File, split Split, wanted []bool, from int64, seen io.Writer) (*Reader, error) {
	r := newReader(file)
	file = file.withoutFolders()
	if file.Layout.Format == Parquet {
		table, err := openParquet(ctx, file, split, wanted)
		if err != nil {
			return nil, err
		}
		r.rows, r.info, table.seen = table, table.file.storedInfo(file), seen
		return r, nil
	}
	in, err := r.openBytes(ctx, file, from, split.End)
	if err != nil {
		return nil, InFile(file.Path, err)
	}
	r.rows = parsedRows{&r.parser, in}
	var text io.Reader = in
	if seen != nil {
		text = io.TeeReader(in, seen)
	}
	if err := r.parser.resetSplit(file, text, from, split); err != nil {
		_ = in.Close()
		return nil, err
	}
	return r, nil
}

// withoutFolders returns the file as its format's parser must see it.
func (f File) withoutFolders() File {
	if f.Layout.FolderColumns == 0 {
		return f
	}
	own := *f.Layout
	own.Columns, own.FolderColumns = own.Columns[:len(own.Columns)-own.FolderColumns], 0
	f.Layout, f.FolderValues = &own, nil
	return f
}

// openBytes returns a file's decoded bytes from an offset to the end of the file, of which those before end are sure to be read.
func (r *Reader) openBytes(ctx context.Context, file File, from, end int64) (io.ReadCloser, error) {
	if !file.Layout.Direct() {
		in, err := Open(ctx, file)
		if err != nil {
			return nil, err
		}
		// A split starts within such a file only if it was plain when it was scanned.
		if _, err := io.CopyN(io.Discard, in, from); err != nil {
			_ = in.Close()
			return nil, err
		}
		return in, nil
	}
	if end > 0 {
		end += pastEnd
	}
	f, err := openStored(ctx, file.Path, from, end)
	if err != nil {
		return nil, err
	}
	r.info = new(f.Info())
	return &stream{Reader: &guard{ctx: ctx, in: f, file: f}, closers: []io.Closer{f}}, nil
}

// Info returns the version of the file that r reads, if that is known without asking again.
func (r *Reader) Info() (storage.Info, bool) {
	if r.info == nil {
		return storage.Info{}, false
	}
	return *r.info, true
}

// Buffer is memory that readers use one after another. A short split costs less to read than fresh memory does to clear.
type Buffer struct{ bytes []byte }

// Use has r read into a buffer, until it is closed. It comes before the first row, and no record may be used after the closing.
func (r *Reader) Use(buffer *Buffer) { r.buffer, r.parser.buf = buffer, buffer.bytes[:0] }

// KeepBlankRows makes a line of only delimiters a row.
func (r *Reader) KeepBlankRows() { r.parser.KeepBlankRows() }

// Next reads a record, as [Parser.Next] does. In a split that starts within a file of text, lines count from the split's start.
func (r *Reader) Next(record *Record) error {
	err := r.rows.Next(record)
	record.setLastCells(r.width, r.folderCells)
	return err
}

// Close closes the file.
func (r *Reader) Close() error {
	// Memory that one long record has called for is not worth keeping.
	const mostKept = 256 << 10
	if r.buffer != nil && cap(r.parser.buf) <= mostKept {
		r.buffer.bytes = r.parser.buf
	}
	return r.rows.Close()
}
