package feature

import (
	"math"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// Amount is a cell read as a place on a scale.
type Amount struct {
	Kind AmountKind
	// X is a number, or a date's seconds since 1970.
	X float64
	// Category says that the model has a key for each of the column's values, whatever else it makes of them.
	Category bool
}

// AmountKind says what a cell held.
type AmountKind uint8

// The kinds of amount.
const (
	// AmountText is any text that is no amount.
	AmountText AmountKind = iota
	AmountMissing
	// AmountWhole is a whole number, which may be an id.
	AmountWhole
	AmountNumber
	AmountDate
)

// AmountReader reads one cell of a file's records as the model does, or by the usual rules if the model has no use for the cell.
type AmountReader struct {
	encoder *Encoder
	cell    int
	// amount is the cell's field of numbers or dates, or nil.
	amount   *boundField
	category bool
}

// NewAmountReader returns the reader of a cell.
func (e *Encoder) NewAmountReader(cell int) AmountReader {
	a := AmountReader{encoder: e, cell: cell}
	for i := range e.fields {
		switch f := &e.fields[i]; {
		case f.cell != cell:
		case f.Kind.dense():
			a.amount = f
		case f.Kind == Categorical || f.list:
			a.category = true
		}
	}
	return a
}

// Read returns the amount in a record.
func (a AmountReader) Read(r *source.Record) Amount {
	amount := a.parse(r)
	amount.Category = a.category
	return amount
}

func (a AmountReader) parse(r *source.Record) Amount {
	e, cell := a.encoder, r.Cell(a.cell)
	orders := e.layout.Orders()
	if f := a.amount; f != nil {
		if e.isMissing(f, cell) || slices.Contains(f.Missing, string(cell)) {
			return Amount{Kind: AmountMissing}
		}
		orders = orders.Or(f.orders)
		if f.Unit != "" {
			cell = appendWithoutUnit(nil, cell, f.Unit)
		}
	} else if source.IsMissing(cell, e.enc.Missing) {
		return Amount{Kind: AmountMissing}
	}
	x, v := source.ParseNumber(cell, e.layout.Decimal)
	if v == source.Valid && !math.IsInf(x, 0) && (a.amount == nil || a.amount.Kind != Time) {
		if x == math.Trunc(x) {
			return Amount{Kind: AmountWhole, X: x}
		}
		return Amount{Kind: AmountNumber, X: x}
	}
	if seconds, v := source.ParseDate(cell, orders); v == source.Valid {
		return Amount{Kind: AmountDate, X: seconds}
	}
	return Amount{Kind: AmountText}
}
