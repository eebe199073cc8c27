package dataset

import (
	"context"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Inherit is [Scanner.Adapt] for a stream. Its first files may not have come yet, so it adds no column, and a column's number is its
// place in the earlier data. If there are first files, it compares them with that data.
func (s *Scanner) Inherit(ctx context.Context, first []Listed, opts Options, enc *feature.Encoding) (*feature.Encoding, error) {
	files := trainingFiles(enc)
	enc, err := enc.WithMissing(opts.Missing).Retire(opts.Ignore, files)
	if err != nil {
		return nil, err
	}
	if err := opts.agree(enc, files); err != nil {
		return nil, err
	}
	if len(first) == 0 {
		return enc.ForStream(new(feature.Survey), opts.Time)
	}
	enc, err = s.suitStream(ctx, first, opts, enc)
	return enc, orCancelled(ctx, err)
}

// AgreeWith refuses what the options state about columns, unless a model's encoding reads them that way. It opens no file.
func (o Options) AgreeWith(enc *feature.Encoding) error { return o.agree(enc, trainingFiles(enc)) }

// trainingFiles stands for the files that an encoding was learned from.
func trainingFiles(enc *feature.Encoding) []source.File {
	earlier := source.File{Layout: &source.Layout{Unnamed: enc.Unnamed}}
	for _, column := range enc.Columns {
		earlier.Layout.Columns = append(earlier.Layout.Columns, column.Name)
	}
	return []source.File{earlier}
}
