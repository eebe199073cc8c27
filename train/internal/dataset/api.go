package dataset

import (
	"context"
	"errors"

	"github.com/muster/muster/train/internal/feature"
)

// Description is what a scan found: enough to read any piece, and to tell when the data has changed.
type Description struct {
	Version int `json:"version"`
	// Rows counts the usable rows.
	Rows int64 `json:"rows"`
	// BadRows counts the skipped rows, and FirstBadRows names the first few.
	BadRows      int64      `json:"bad_rows,omitempty"`
	FirstBadRows []RowError `json:"first_bad_rows,omitempty"`
}

// Paths returns the fixed list of files, as absolute paths.
func (d *Description) Paths() []string { return nil }

// Summary says how the files were read, in a few lines for a person.
func (d *Description) Summary() []string { return nil }

// Fingerprint identifies the content of the data, wherever its files lie.
func (d *Description) Fingerprint() string { return "" }

// Diff names how other differs from d in content. It is empty when they are the same.
func (d *Description) Diff(other *Description) string { return "" }

// Verify checks that the files still hold what was scanned. It reads only those whose time has changed.
func (d *Description) Verify(ctx context.Context) error { return errors.ErrUnsupported }

// Scan reads training data, given as files, globs or folders, and learns its encoding.
func Scan(ctx context.Context, paths []string, opts Options) (*Description, *feature.Encoding, error) {
	return nil, nil, errors.ErrUnsupported
}

// ScanWith reads labelled data for an encoding that exists. The options about columns' roles are not used.
func ScanWith(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) (*Description, error) {
	return nil, errors.ErrUnsupported
}

// Validate checks what can be checked without the data.
func (o Options) Validate() error { return nil }

// Reader reads pieces. It is safe for concurrent use.
type Reader struct{}

// Open returns a reader of scanned data.
func Open(d *Description, enc *feature.Encoding) (*Reader, error) { return nil, errors.ErrUnsupported }

// Piece returns piece i of a part in new Rows, whose Bytes method gives their size.
func (r *Reader) Piece(ctx context.Context, plan Plan, part Part, i int) (*feature.Rows, error) {
	return nil, errors.ErrUnsupported
}

// Close frees the reader's temporary file.
func (r *Reader) Close() error { return nil }

// StreamOptions say what a [Stream] yields.
type StreamOptions struct {
	// Labels requires the label column and fills Rows.Labels. Without it no bad row is ever skipped.
	Labels bool
	// Text lists columns whose text is wanted.
	Text []string
}

// Batch is consecutive rows of a [Stream].
type Batch struct {
	Rows *feature.Rows
	// Text has, for each of StreamOptions.Text, the cell of each row.
	Text [][]string
}

// Stream reads rows in input order, with no scan.
type Stream struct{}

// OpenStream returns a stream over files, globs or folders.
func OpenStream(ctx context.Context, paths []string, opts Options, enc *feature.Encoding, want StreamOptions) (*Stream, error) {
	return nil, errors.ErrUnsupported
}

// Next returns up to limit rows, valid until the next call, or io.EOF after the last.
func (s *Stream) Next(ctx context.Context, limit int) (*Batch, error) {
	return nil, errors.ErrUnsupported
}

// BadRows counts the rows skipped so far.
func (s *Stream) BadRows() int64 { return 0 }

// Close closes the open file.
func (s *Stream) Close() error { return nil }

// Encode encodes unlabelled rows given as text. With no column names, cells are matched by position.
func Encode(enc *feature.Encoding, columns []string, rows [][]string) (*feature.Rows, error) {
	return nil, errors.ErrUnsupported
}
