package dataset

import (
	"context"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/train/internal/source"
)

// StoredColumn is a column of a batch with its values as Parquet stores them.
type StoredColumn struct {
	// Stored has no type, and the column no values, unless every file is Parquet and stores the column in the same way.
	source.Stored
	// known says that some file has shown how it stores the column. One that has only nulls may not.
	known  bool
	values []parquet.Value
	// ends has the end of each row in values.
	ends []int
}

// Row returns a row's one value, or the items of its list.
func (c *StoredColumn) Row(i int) []parquet.Value {
	if i == 0 {
		return c.values[:c.ends[0]]
	}
	return c.values[c.ends[i-1]:c.ends[i]]
}

// agreeOnStored compares how a file, which has just been bound, stores the wanted columns with how the files before it do.
func (s *Stream) agreeOnStored(ctx context.Context, file source.File) error {
	if s.want.Stored == nil {
		return nil
	}
	all, err := source.StoredAs(ctx, file, s.textCells)
	for i, stored := range all {
		c := &s.want.Stored[i]
		switch {
		case file.Layout.Format == source.Parquet && file.Layout.Type(s.textCells[i]).Kind == source.Null:
		case !c.known:
			c.Stored, c.known = stored, true
		case !c.Same(stored):
			c.Stored = source.Stored{}
		}
	}
	return err
}

// keepStored adds the current record to the batch's stored columns.
func (s *Stream) keepStored() {
	for i := range s.want.Stored {
		c := &s.want.Stored[i]
		if c.Type == nil {
			continue
		}
		if s.batch.Rows.Len() == 1 {
			c.values, c.ends = c.values[:0], c.ends[:0]
		}
		c.values = s.record.AppendStored(c.values, s.textCells[i], c.Stored)
		c.ends = append(c.ends, len(c.values))
	}
}
