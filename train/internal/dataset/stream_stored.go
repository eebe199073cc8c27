package dataset

import (
	"context"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/train/internal/source"
)

// StoredColumn says how Parquet stores a column.
type StoredColumn struct {
	// Stored has no type, and a batch no values, unless every file is Parquet and stores the column in the same way.
	source.Stored
	// known says that some file has shown how it stores the column. One that has only nulls may not.
	known bool
}

// StoredValues is a column of a batch with its values as Parquet stores them.
type StoredValues struct {
	values []parquet.Value
	// ends has the end of each row in values.
	ends []int
}

// Row returns a row's one value, or the items of its list.
func (c *StoredValues) Row(i int) []parquet.Value {
	if i == 0 {
		return c.values[:c.ends[0]]
	}
	return c.values[c.ends[i-1]:c.ends[i]]
}

func (c *StoredValues) reset() { c.values, c.ends = c.values[:0], c.ends[:0] }

func (c *StoredValues) add(record *source.Record, cell int, as source.Stored) {
	c.values = record.AppendStored(c.values, cell, as)
	c.ends = append(c.ends, len(c.values))
}

// agreeOnStored compares how a file stores the wanted columns, which are in those cells, with how the files before it do.
func (s *Stream) agreeOnStored(ctx context.Context, file source.File, cells []int) error {
	if s.want.Stored == nil {
		return nil
	}
	all, err := source.StoredAs(ctx, file, cells)
	for i, stored := range all {
		c := &s.want.Stored[i]
		switch {
		case file.Layout.Format == source.Parquet && file.Layout.Type(cells[i]).Kind == source.Null:
		case !c.known:
			c.Stored, c.known = stored, true
		case !c.Same(stored):
			c.Stored = source.Stored{}
		}
	}
	return err
}
