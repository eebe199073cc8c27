package feature

import (
	"math"
	"regexp"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// Amount is a cell read as a place on a scale.
type Amount struct {
	Kind AmountKind
	// X is a number, or a date's seconds since 1970.
	X float64
}

// AmountKind says what a cell held.
type AmountKind uint8

// The kinds of amount.
const (
	// AmountText is any text that is no amount, and any value of a column that the model reads as categories alone.
	AmountText AmountKind = iota
	AmountMissing
	// AmountID is a whole number in a column that seems to hold ids.
	AmountID
	AmountNumber
	AmountDate
)

// AmountReader reads one cell of a file's records as the model does, or by the usual rules if the model has no use for the cell.
type AmountReader struct {
	encoder *Encoder
	cell    int
	// amount and category are the cell's fields of those kinds. Either may be nil.
	amount, category *boundField
	// ids says that the cell's whole numbers seem to be ids.
	ids bool
}

// idName matches the usual names of columns of ids. It is used only to show results, and has no effect on a model.
var idName = regexp.MustCompile(
	`[a-z]I[dD]$|(?i:(^|[^a-z])[qu]?id$|(user|item|query|session|customer|product|movie|shop|store|zip|code|key)(id)?$)`)

// NewAmountReader returns the reader of a cell, whose column has the name.
func (e *Encoder) NewAmountReader(cell int, name string) AmountReader {
	a := AmountReader{encoder: e, cell: cell}
	for i := range e.fields {
		switch f := &e.fields[i]; {
		case f.cell != cell:
		case f.Kind.dense():
			a.amount = f
		case f.Kind == Categorical || f.list:
			a.category = f
		}
	}
	// Training may have found that the values say something about the label, and that their order does not.
	proven := a.amount != nil && a.amount.Damping != 0 && a.category != nil && !a.category.Tentative
	a.ids = proven || idName.MatchString(name)
	return a
}

// Read returns the amount in a record.
func (a AmountReader) Read(r *source.Record) Amount {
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
	} else if a.category != nil {
		return Amount{Kind: AmountText}
	} else if source.IsMissing(cell, e.enc.Missing) {
		return Amount{Kind: AmountMissing}
	}
	x, v := source.ParseNumber(cell, e.layout.Decimal)
	if v == source.Valid && !math.IsInf(x, 0) && (a.amount == nil || a.amount.Kind != Time) {
		if x == math.Trunc(x) && a.ids {
			return Amount{AmountID, x}
		}
		return Amount{AmountNumber, x}
	}
	if seconds, v := source.ParseDate(cell, orders); v == source.Valid {
		return Amount{AmountDate, seconds}
	}
	return Amount{Kind: AmountText}
}
