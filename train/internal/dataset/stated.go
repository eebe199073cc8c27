package dataset

import (
	"context"
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Agree refuses the options that a saved model's encoding disagrees with, for scoring the given files.
func (s *Scanner) Agree(ctx context.Context, paths []string, opts Options, enc *feature.Encoding) error {
	files, err := s.filesForColumns(ctx, paths, opts, enc.WithMissing(opts.Missing))
	if err != nil {
		return err
	}
	return opts.agree(enc, files)
}

func (o Options) agree(enc *feature.Encoding, files []source.File) error {
	if err := enc.CheckRoles(o.roles(), files); err != nil {
		return err
	}
	return enc.CheckBuckets(o.Buckets)
}

// filesForColumns finds the files only if an option names a column, as that opens each of them.
func (s *Scanner) filesForColumns(ctx context.Context, paths []string, o Options, enc *feature.Encoding) ([]source.File, error) {
	if o.Label+o.Weight == "" && len(slices.Concat(o.Labels, o.Ignore, o.Categorical, o.Numeric, o.Lists, o.roles().IDColumns())) == 0 {
		return nil, nil
	}
	files, err := s.findFiles(ctx, paths, o, enc)
	return files, orCancelled(ctx, err)
}

// CheckUsed refuses an option about a kind of file that none of the data has. A description may be nil.
func (o Options) CheckUsed(data ...*Description) error {
	var layouts []*source.Layout
	for _, d := range data {
		if d != nil {
			layouts = append(layouts, d.Layouts...)
		}
	}
	delimited := func(l *source.Layout) bool { return l.Format == source.Delimited }
	// A header with those very names agrees with the option.
	named := func(l *source.Layout) bool {
		sameName := func(a, b string) bool { return source.FoldName(a) == source.FoldName(b) }
		return slices.EqualFunc(l.OwnColumns(), o.Columns, sameName)
	}
	for _, c := range []struct {
		option  string
		stated  bool
		applies func(*source.Layout) bool
		kind    string
	}{
		{"delimiter", o.Delimiter != "", delimited, "delimited text"},
		{"header", o.Header != nil, delimited, "delimited text"},
		{"columns", len(o.Columns) > 0, named, "delimited text without a header"},
		{"encoding", o.Encoding != "", func(l *source.Layout) bool { return delimited(l) || l.LineIsRow() }, "text"},
		{"idx_labels", len(o.IDXLabels) > 0, func(l *source.Layout) bool { return l.Format == source.IDX }, "IDX"},
	} {
		if c.stated && !slices.ContainsFunc(layouts, c.applies) {
			return source.BadOption(c.option, "no file is "+c.kind+", so it would have no effect")
		}
	}
	return nil
}

// ReadsLike reports whether two scans of the same files give their cells the same meaning. Either may be nil.
func (d *Description) ReadsLike(other *Description) bool {
	if d == nil || other == nil {
		return d == other
	}
	return slices.EqualFunc(d.Files, other.Files, func(f, g File) bool {
		a, b := d.Layouts[f.Layout], other.Layouts[g.Layout]
		// Where a file shows no mark or order, the cells that would need one are refused, so stating one changes no good row.
		sameMark := a.Decimal == b.Decimal || a.Decimal == source.UnknownMark || b.Decimal == source.UnknownMark
		sameOrder := a.Dates == b.Dates || a.Dates == source.UnknownOrder || b.Dates == source.UnknownOrder
		sameCharset := source.CharsetName(a.Charset) == source.CharsetName(b.Charset)
		return sameMark && sameOrder && sameCharset && a.Delimiter == b.Delimiter && slices.Equal(a.Columns, b.Columns)
	})
}
