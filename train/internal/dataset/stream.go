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
	// Stored is nil, or has a place for each of Text. The stream then notes their types, as far as the files are Parquet.
	Stored []StoredColumn
	// Amounts asks for the columns of Text as amounts too.
	Amounts bool
	// GroupAnyTask says that the groups have a use even without a binary label.
	GroupAnyTask bool
	// Known says whether the model has a row for a key. It may be nil.
	Known func(key uint64) bool
	// ReadAhead has text decoded on all cores. Standard input cannot be read again once such a stream was closed before its end.
	ReadAhead bool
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

	path    string
	in      *source.Reader
	decoder *rowDecoder
	record  source.Record
	// ahead is nil unless the open file is being read ahead.
	ahead *readAhead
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
		checker: feature.NewChecker(enc, want.Known), unchecked: opts.Unchecked(),
	}
	for _, file := range files { // a file that does not fit is named before any row is read
		decoder, err := newRowDecoder(enc, file, want)
		if err != nil {
			return nil, err
		}
		if err := s.agreeOnStored(ctx, file, decoder.textCells); err != nil {
			return nil, err
		}
	}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

// Next returns up to limit rows, valid until the next call, or io.EOF after the last.
// If ctx ends during a call, the stream cannot be used again.
func (s *Stream) Next(ctx context.Context, limit int) (*Batch, error) {
	if err := s.Fill(ctx, &s.batch, limit); err != nil {
		return nil, err
	}
	return &s.batch, nil
}

// Fill is [Stream.Next] into the caller's batch, which is new or was filled by this stream.
func (s *Stream) Fill(ctx context.Context, batch *Batch, limit int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.end)()
	batch.reset(s.enc, s.want)
	limit = max(limit, 1)
	for batch.Rows.Len() < limit && (s.in != nil || len(s.files) > 0) {
		if err := s.skipBad(s.step(batch, limit)); err != nil {
			return orCancelled(ctx, err)
		}
	}
	if batch.Rows.Len() == 0 {
		return io.EOF
	}
	return nil
}

// skipBad returns nil if err is a bad row that may be skipped.
func (s *Stream) skipBad(err error) error {
	if err != nil && s.want.Labels {
		return s.bad.skip(err)
	}
	return err
}

// step opens a file, adds rows to a batch that has fewer than limit, or closes a file.
func (s *Stream) step(batch *Batch, limit int) error {
	if s.in == nil {
		return s.openNext()
	}
	defer s.numberRows(batch)
	if s.ahead != nil && s.ahead.hasRows() {
		return s.ahead.take(batch, limit-batch.Rows.Len(), s.checker)
	}
	if err := s.in.Next(&s.record); errors.Is(err, io.EOF) {
		return s.closeFile()
	} else if err != nil {
		return err
	}
	if cause := s.decoder.add(batch, &s.record); cause != "" {
		return &RowError{Path: s.path, Line: s.record.Line, Cause: cause}
	}
	s.checker.Add(&s.record)
	return nil
}

// numberRows gives a batch's newest rows their numbers.
func (s *Stream) numberRows(batch *Batch) {
	for len(batch.Numbers) < batch.Rows.Len() {
		batch.Numbers = append(batch.Numbers, s.rows+s.bad.count)
		s.rows++
	}
}

func (s *Stream) openNext() (err error) {
	file := s.files[0]
	if s.decoder, err = newRowDecoder(s.enc, file, s.want); err != nil {
		return err
	}
	if s.in, err = source.OpenReader(s.life, file, source.Split{}, s.decoder.wanted()); err != nil {
		return err
	}
	s.path, s.files = file.Path, s.files[1:]
	s.checker.Begin(file.Path, s.decoder.encoder)
	if !s.want.Labels {
		s.in.KeepBlankRows()
	}
	if s.want.ReadAhead && file.Layout.Textual() {
		s.ahead = startReadAhead(s.life, s.in, file, s.enc, s.want)
	}
	return nil
}

// closeFile is called at the end of the file or of the stream's life, so no worker still waits for bytes.
func (s *Stream) closeFile() error {
	in := s.in
	if in == nil {
		return nil
	}
	if s.ahead != nil {
		s.ahead.blocks.Close()
	}
	s.in, s.ahead = nil, nil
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
