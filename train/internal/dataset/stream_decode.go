package dataset

import (
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Batch is consecutive rows of a [Stream]. The zero value is ready for [Stream.Fill].
type Batch struct {
	Rows *feature.Rows
	// Text has, for each of StreamOptions.Text, the cell of each row.
	Text [][]string
	// Amounts and Stored are to those of StreamOptions what Text is to StreamOptions.Text.
	Amounts [][]feature.Amount
	Stored  []StoredValues
	// Numbers has each row's place in the stream, from 0. The bad rows that were skipped count.
	Numbers []int64
}

// reset empties the batch, and keeps its memory.
func (b *Batch) reset(enc *feature.Encoding, want StreamOptions) {
	if b.Rows == nil {
		b.Rows, b.Text, b.Stored = enc.NewRows(0), make([][]string, len(want.Text)), make([]StoredValues, len(want.Stored))
		if want.Amounts {
			b.Amounts = make([][]feature.Amount, len(want.Text))
		}
	}
	b.Rows.Reset()
	b.Numbers = b.Numbers[:0]
	for i := range b.Text {
		b.Text[i] = b.Text[i][:0]
	}
	for i := range b.Amounts {
		b.Amounts[i] = b.Amounts[i][:0]
	}
	for i := range b.Stored {
		b.Stored[i].reset()
	}
}

// appendRange adds the rows from lo up to hi of a batch of text, without their numbers.
func (b *Batch) appendRange(from *Batch, lo, hi int) {
	b.Rows.AppendRange(from.Rows, lo, hi)
	for i := range b.Text {
		b.Text[i] = append(b.Text[i], from.Text[i][lo:hi]...)
	}
	for i := range b.Amounts {
		b.Amounts[i] = append(b.Amounts[i], from.Amounts[i][lo:hi]...)
	}
}

// rowDecoder adds the records of one file to batches. It is for one goroutine.
type rowDecoder struct {
	encoder   *feature.Encoder
	textCells []int
	amounts   []feature.AmountReader
	stored    []StoredColumn
}

func newRowDecoder(enc *feature.Encoding, file source.File, want StreamOptions) (*rowDecoder, error) {
	encoder, err := feature.NewEncoder(enc, file, want.Labels)
	if err != nil {
		return nil, err
	}
	d := &rowDecoder{encoder: encoder, stored: want.Stored}
	for _, name := range want.Text {
		cell, err := encoder.FindCell(name)
		if err != nil {
			return nil, source.InFile(file.Path, err)
		}
		d.textCells = append(d.textCells, cell)
		if want.Amounts {
			d.amounts = append(d.amounts, encoder.NewAmountReader(cell))
		}
	}
	return d, nil
}

// wanted says which cells of a record the decoder reads.
func (d *rowDecoder) wanted() []bool {
	wanted := d.encoder.Wanted()
	for _, cell := range d.textCells {
		wanted[cell] = true
	}
	return wanted
}

// add adds a record to a batch, without its number. For a bad row it adds nothing, and returns the cause.
func (d *rowDecoder) add(batch *Batch, record *source.Record) (cause string) {
	if cause := d.encoder.Append(batch.Rows, record); cause != "" {
		return cause
	}
	for i, cell := range d.textCells {
		batch.Text[i] = append(batch.Text[i], record.Display(cell))
	}
	for i, reader := range d.amounts {
		batch.Amounts[i] = append(batch.Amounts[i], reader.Read(record))
	}
	for i, column := range d.stored {
		if column.Type != nil {
			batch.Stored[i].add(record, d.textCells[i], column.Stored)
		}
	}
	return ""
}
