package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Scan reads training data, given as files, globs or folders, and learns its encoding.
func Scan(ctx context.Context, paths []string, opts Options) (*Description, *feature.Encoding, error) {
	d, enc, err := learn(ctx, paths, opts)
	if err != nil {
		return nil, nil, orCancelled(ctx, err)
	}
	return d, enc, nil
}

// learn reads the data once, and again only if some row may not suit the encoding.
func learn(ctx context.Context, paths []string, opts Options) (*Description, *feature.Encoding, error) {
	files, err := findFiles(ctx, paths, opts, nil)
	if err != nil {
		return nil, nil, err
	}
	learner, err := feature.NewLearner(files, opts.roles())
	if err != nil {
		return nil, nil, err
	}
	d, err := scan(ctx, files, opts, learning{learner})
	if err != nil {
		return nil, nil, err
	}
	enc, clean, err := learner.Finish()
	if err != nil {
		return nil, nil, source.InFile(paths[0], err)
	}
	if clean {
		return d, enc, nil
	}
	// The second reading finds the bad rows, and learns again so that they leave no trace.
	if learner, err = feature.NewLearner(files, opts.roles()); err != nil {
		return nil, nil, err
	}
	if d, err = scan(ctx, files, opts, &checking{enc: enc, learner: learner}); err != nil {
		return nil, nil, err
	}
	if again, _, err := learner.Finish(); err == nil && again.SameRules(enc) {
		enc = again
	}
	return d, enc, nil
}

// ScanWith reads labelled data for an encoding that exists. The options about columns' roles are not used.
func ScanWith(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) (*Description, error) {
	files, err := findFiles(ctx, paths, opts, enc)
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	d, err := scan(ctx, files, opts, &checking{enc: enc})
	return d, orCancelled(ctx, err)
}

// inspector sees every record of a scan, and says why one is a bad row.
type inspector interface {
	Begin(source.File) error
	inspect(*source.Record) (cause string)
}

type learning struct{ *feature.Learner }

func (l learning) inspect(r *source.Record) string {
	l.Observe(r)
	return ""
}

type checking struct {
	enc *feature.Encoding
	// learner, if there is one, sees the good rows.
	learner *feature.Learner
	encoder *feature.Encoder
	rows    feature.Rows
}

func (c *checking) Begin(file source.File) (err error) {
	if c.encoder, err = feature.NewEncoder(c.enc, file, true); err == nil && c.learner != nil {
		return c.learner.Begin(file)
	}
	return err
}

func (c *checking) inspect(r *source.Record) string {
	c.rows.Reset()
	cause := c.encoder.Append(&c.rows, r)
	if cause == "" && c.learner != nil {
		c.learner.Observe(r)
	}
	return cause
}

// badRows counts the rows that are skipped, up to a limit.
type badRows struct {
	limit, count int64
	first        []RowError
}

// skip returns nil if err is a bad row that may be skipped.
func (b *badRows) skip(err error) error {
	const named = 5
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
	if b.count++; len(b.first) < named {
		b.first = append(b.first, *row)
	}
	return nil
}

type scanner struct {
	inspector inspector
	parser    source.Parser
	record    source.Record
	index     index
	bad       badRows
	// base is the decoded size of the files so far.
	base int64
}

func scan(ctx context.Context, files []source.File, opts Options, inspector inspector) (*Description, error) {
	s := scanner{inspector: inspector, bad: badRows{limit: opts.MaxBadRows}}
	d := &Description{Version: version}
	for i, file := range files {
		if i == 0 || file.Layout != files[i-1].Layout {
			d.Layouts = append(d.Layouts, file.Layout)
		}
		scanned, err := s.scanFile(ctx, file)
		if err != nil {
			return nil, err
		}
		scanned.Layout = len(d.Layouts) - 1
		d.Files = append(d.Files, scanned)
	}
	if s.index.rows == 0 && s.bad.count > 0 {
		return nil, &DataError{Path: files[0].Path, Err: errors.New("every row is bad; the first is " + s.bad.first[0].Error())}
	} else if s.index.rows == 0 {
		return nil, &DataError{Path: files[0].Path, Err: errors.New("the data has no rows")}
	}
	d.Rows, d.Index, d.BadRows, d.FirstBadRows = s.index.rows, s.index.pack(), s.bad.count, s.bad.first
	return d, nil
}

func (s *scanner) scanFile(ctx context.Context, file source.File) (f File, err error) {
	f = File{Path: file.Path, Labels: file.Labels}
	if err := s.inspector.Begin(file); err != nil {
		return f, err
	}
	if f.Stamp, err = stampOf(file); err != nil {
		return f, err
	}
	in, err := source.Open(ctx, file)
	if err != nil {
		return f, err
	}
	defer in.Close()
	if err := s.parser.ResetWhole(file, io.TeeReader(in, &f.Content)); err != nil {
		return f, err
	}
	for r := &s.record; ; {
		err := s.parser.Next(r)
		if err == nil {
			cause := s.inspector.inspect(r)
			if cause == "" {
				s.index.add(s.base + r.Offset)
				f.Rows++
				continue
			}
			err = &RowError{Path: file.Path, Line: r.Line, Cause: cause}
		}
		if errors.Is(err, io.EOF) {
			s.base += f.Content.Bytes
			return f, nil
		}
		if err := s.bad.skip(err); err != nil {
			return f, err
		}
	}
}
