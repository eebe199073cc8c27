package dataset

import (
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Inherit is [Scanner.Adapt] for data that has not come yet, so it adds no column. A column's number is its place in the earlier data.
func (o Options) Inherit(enc *feature.Encoding) (*feature.Encoding, error) {
	earlier := source.File{Layout: &source.Layout{Unnamed: enc.Unnamed}}
	for _, column := range enc.Columns {
		earlier.Layout.Columns = append(earlier.Layout.Columns, column.Name)
	}
	files := []source.File{earlier}
	enc, err := enc.WithMissing(o.Missing).Retire(o.Ignore, files)
	if err != nil {
		return nil, err
	}
	return enc, o.agree(enc, files)
}
