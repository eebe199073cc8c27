package dataset

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Scan reads training data, given as files, globs or folders, on this machine, and learns its encoding.
func Scan(ctx context.Context, paths []string, opts Options) (*Description, *feature.Encoding, error) {
	listed, err := listChecked(ctx, paths, opts)
	if err != nil {
		return nil, nil, err
	}
	return new(Scanner).Learn(ctx, listed, opts)
}

// ScanWith is [Scanner.Describe] on this machine, for files, globs or folders.
func ScanWith(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) (*Description, error) {
	listed, err := listChecked(ctx, paths, opts)
	if err != nil {
		return nil, err
	}
	return new(Scanner).Describe(ctx, listed, opts, enc)
}

// listChecked is [List] after a check of the options.
func listChecked(ctx context.Context, paths []string, opts Options) ([]Listed, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	listed, err := List(ctx, paths)
	return listed, orCancelled(ctx, err)
}

// Learn scans training data, and learns its encoding.
func (s *Scanner) Learn(ctx context.Context, listed []Listed, opts Options) (*Description, *feature.Encoding, error) {
	d, enc, err := s.learn(ctx, listed, opts)
	if err != nil {
		return nil, nil, orCancelled(ctx, err)
	}
	opts.recordNotation(enc, d)
	d.bundle(enc, opts)
	return d, enc, nil
}

// learn reads the data once, and again only if some row may not suit the encoding.
func (s *Scanner) learn(ctx context.Context, listed []Listed, opts Options) (*Description, *feature.Encoding, error) {
	files, err := s.detect(ctx, listed, opts, nil)
	if err != nil {
		return nil, nil, err
	}
	first, err := s.read(ctx, files, Setup{Options: opts, Learn: true})
	if err != nil {
		return nil, nil, err
	}
	enc, clean, err := s.judging(first).Finish()
	if err != nil {
		return nil, nil, source.InFile(files[0].Path, err)
	}
	s.learner = first.learner
	if clean {
		return first.Found, enc, nil
	}
	// The second reading finds the bad rows, and learns again so that they leave no trace.
	second, err := s.read(ctx, files, Setup{Options: opts, Learn: true, Encoding: enc})
	if err != nil {
		return nil, nil, err
	}
	if second.Found.BadRows == first.Found.BadRows {
		return second.Found, enc, nil
	}
	if again, _, err := s.judging(second).Finish(); err == nil && again.SameRules(enc) {
		enc, s.learner = again, second.learner
	}
	return second.Found, enc, nil
}

// judging returns the learner of a reading, ready to judge its columns.
func (s *Scanner) judging(r *reading) *feature.Learner {
	if s.Stream {
		r.learner.ForStream()
	}
	return r.learner
}

// Describe scans labelled data for an encoding that exists, and checks it against the data that the encoding was learned from.
// The options about columns' roles are not used.
func (s *Scanner) Describe(ctx context.Context, listed []Listed, opts Options, enc *feature.Encoding) (*Description, error) {
	files, err := s.detect(ctx, listed, opts, enc)
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	r, err := s.read(ctx, files, Setup{Options: opts, Encoding: enc})
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	if err := r.Survey.Refusal(); err != nil && !opts.Unchecked() {
		return nil, err
	}
	r.Found.Notes = r.Survey.Notes(enc)
	r.Found.bundle(enc, opts)
	return r.Found, nil
}

// namedBadRows is how many of the skipped rows are named.
const namedBadRows = 5

// badRows counts the rows that are skipped, up to a limit.
type badRows struct {
	limit, count int64
	first        []RowError
}

// skip returns nil if err is a bad row that may be skipped.
func (b *badRows) skip(err error) error {
	row, ok := errors.AsType[*RowError](err)
	if !ok {
		return err
	}
	if b.count >= b.limit {
		advice := "data.max_bad_rows lets bad rows be skipped"
		if b.limit > 0 {
			advice = fmt.Sprintf("data.max_bad_rows allows only %d, and the first was %v", b.limit, &b.first[0])
		}
		return &RowError{Path: row.Path, Line: row.Line, Cause: row.Cause + "; " + advice}
	}
	b.count++
	if len(b.first) < namedBadRows {
		b.first = append(b.first, *row)
	}
	return nil
}
