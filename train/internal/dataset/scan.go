package dataset

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Scan reads training data, given as files, globs or folders, and learns its encoding.
func Scan(ctx context.Context, paths []string, opts Options) (*Description, *feature.Encoding, error) {
	d, enc, err := learn(ctx, paths, opts)
	if err != nil {
		return nil, nil, orCancelled(ctx, err)
	}
	opts.recordNotation(enc, d)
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
	d, err := scan(ctx, files, opts, nil, learner)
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
	if d, err = scan(ctx, files, opts, enc, learner); err != nil {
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
	d, err := scan(ctx, files, opts, enc, nil)
	return d, orCancelled(ctx, err)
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
	b.count++
	if len(b.first) < named {
		b.first = append(b.first, *row)
	}
	return nil
}
