package dataset

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// StreamOptions say what a [Stream] yields.
type StreamOptions struct {
	// Labels requires the label column and fills Rows.Labels. Without it no row is skipped, not even a bad or an empty one.
	Labels bool
	// Text lists columns whose text is wanted.
	Text []string
	// Stored is nil, or has a place for each of Text. The stream then fills those for each batch, as far as the files are Parquet.
	Stored []StoredColumn
	// Amounts asks for the columns of Text as amounts too.
	Amounts bool
	// GroupAnyTask says that the groups have a use even without a binary label.
	GroupAnyTask bool
	// Known says whether the model has a row for a key. It may be nil.
	Known func(key uint64) bool
}

// Batch is consecutive rows of a [Stream].
type Batch struct {
	Rows *feature.Rows
	// Text has, for each of StreamOptions.Text, the cell of each row.
	Text [][]string
	// Amounts is to StreamOptions.Amounts what Text is to StreamOptions.Text.
	Amounts [][]feature.Amount
	// Numbers has each row's place in the stream, from 0. The bad rows that were skipped count.
	Numbers []int64
}

// Stream reads rows in input order, with no scan.
type Stream struct {
	enc  *feature.Encoding
	want StreamOptions
	// files are those that have not been opened yet.
	files []source.File
	bad   badRows
	// rows counts the good rows so far.
	rows  int64
	batch Batch
	// checker sees the rows that have been read. With unchecked, what it finds refuses nothing.
	checker   *feature.Checker
	unchecked bool

	// life ends with Close. A file stays open across calls of Next, so it cannot use their contexts.
	life context.Context
	end  context.CancelFunc

	path      string
	in        *source.Reader
	encoder   *feature.Encoder
	textCells []int
	amounts   []feature.AmountReader
	record    source.Record
}

// OpenStream returns a stream over files, globs or folders.
func OpenStream(ctx context.Context, paths []string, opts Options, enc *feature.Encoding, want StreamOptions) (*Stream, error) {
	enc = enc.WithMissing(opts.Missing).WithGroup(opts.Group)
	enc.GroupAnyTask = want.GroupAnyTask
	files, err := findFiles(ctx, paths, opts.keeping(want.Text).keepingGroup(), enc)
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	s := &Stream{
		enc: enc, want: want, files: files, bad: badRows{limit: opts.MaxBadRows},
		batch:   Batch{Rows: enc.NewRows(0), Text: make([][]string, len(want.Text))},
		checker: feature.NewChecker(enc, want.Known), unchecked: opts.Unchecked(),
	}
	for _, file := range files { // a file that does not fit is named before any row is read
		if err := s.bind(file); err != nil {
			return nil, err
		}
		if err := s.agreeOnStored(ctx, file); err != nil {
			return nil, err
		}
	}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

func (s *Stream) bind(file source.File) (err error) {
	if s.encoder, err = feature.NewEncoder(s.enc, file, s.want.Labels); err != nil {
		return err
	}
	s.path, s.textCells = file.Path, s.textCells[:0]
	for _, name := range s.want.Text {
		cell, err := s.encoder.FindCell(name)
		if err != nil {
			return source.InFile(file.Path, err)
		}
		s.textCells = append(s.textCells, cell)
	}
	s.bindAmounts()
	return nil
}

// Next returns up to limit rows, valid until the next call, or io.EOF after the last.
// If ctx ends during a call, the stream cannot be used again.
func (s *Stream) Next(ctx context.Context, limit int) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, s.end)()
	s.batch.Rows.Reset()
	for i := range s.batch.Text {
		s.batch.Text[i] = s.batch.Text[i][:0]
	}
	for s.batch.Rows.Len() < max(limit, 1) && (s.in != nil || len(s.files) > 0) {
		if err := s.skipBad(s.step()); err != nil {
			return nil, orCancelled(ctx, err)
		}
	}
	if s.batch.Rows.Len() == 0 {
		return nil, io.EOF
	}
	return &s.batch, nil
}

// skipBad returns nil if err is a bad row that may be skipped.
func (s *Stream) skipBad(err error) error {
	if err != nil && s.want.Labels {
		return s.bad.skip(err)
	}
	return err
}

// step opens a file, reads a row or closes a file.
func (s *Stream) step() error {
	if s.in == nil {
		return s.openNext()
	}
	if err := s.in.Next(&s.record); errors.Is(err, io.EOF) {
		return s.closeFile()
	} else if err != nil {
		return err
	}
	if cause := s.encoder.Append(s.batch.Rows, &s.record); cause != "" {
		return &RowError{Path: s.path, Line: s.record.Line, Cause: cause}
	}
	s.checker.Add(&s.record)
	s.placeRow()
	for i, cell := range s.textCells {
		s.batch.Text[i] = append(s.batch.Text[i], s.record.Display(cell))
	}
	s.keepStored()
	return nil
}

func (s *Stream) openNext() (err error) {
	file := s.files[0]
	if err := s.bind(file); err != nil {
		return err
	}
	wanted := s.encoder.Wanted()
	for _, cell := range s.textCells {
		wanted[cell] = true
	}
	if s.in, err = source.OpenReader(s.life, file, source.Split{}, wanted); err != nil {
		return err
	}
	s.files = s.files[1:]
	s.checker.Begin(file.Path, s.encoder)
	if !s.want.Labels {
		s.in.KeepBlankRows()
	}
	return nil
}

func (s *Stream) closeFile() error {
	in := s.in
	s.in = nil
	if in == nil {
		return nil
	}
	return source.InFile(s.path, in.Close())
}

// BadRows counts the rows skipped so far.
func (s *Stream) BadRows() int64 { return s.bad.count }

// Close closes the open file.
func (s *Stream) Close() error {
	s.end()
	s.files = nil
	return s.closeFile()
}
