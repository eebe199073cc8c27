package dataset

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Row is a usable row, both as it is written and as it is encoded. It is valid until the next one is read.
type Row struct {
	Encoder *feature.Encoder
	Record  *source.Record
	// Encoded has just this row.
	Encoded *feature.Rows
}

// EachRow visits the usable rows of a split in their order, until visit returns false. The data must be whole, and not a period.
func (r *Reader) EachRow(ctx context.Context, split int, visit func(Row) bool) error {
	if split < 0 || split >= len(r.d.Splits) || r.d.Period != nil {
		return errDescription
	}
	l, file := newLane(r), r.d.Splits[split].File
	path := r.d.Files[file].Path
	encoder, err := l.encoderOf(file)
	if err != nil {
		return err
	}
	in, err := r.d.openSplit(ctx, split, encoder.Wanted())
	if err != nil {
		return orCancelled(ctx, source.InFile(path, err))
	}
	defer in.Close()
	for row := range r.d.Splits[split].Rows {
		if row%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := l.next(in, encoder); errors.Is(err, io.EOF) {
			return changed(path, "rows are missing")
		} else if err != nil {
			return orCancelled(ctx, source.InFile(path, err))
		}
		if !visit(Row{encoder, &l.record, &l.row}) {
			break
		}
	}
	return nil
}
