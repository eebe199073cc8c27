package feature

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/muster/muster/train/internal/source"
)

const (
	secondsPerDay = 24 * 60 * 60
	// longestSpecial is the length of the longest built-in word that a category may be rewritten from.
	longestSpecial = len("false")
)

// boundField is a field with its cell and the keys that can be worked out ahead.
type boundField struct {
	*Field
	number uint16
	// plain says that a cell which is empty or longer than longestSpecial is hashed as it stands.
	plain bool
	// plainDigits says so of a few digits that do not begin with 0.
	plainDigits bool
	// list says that a cell has any number of keys.
	list bool
	// folded has the bits of [capitals] that keep a plain cell from being hashed as it stands.
	folded uint64
	// width is the number of dense features, 0 or 1.
	cell, width           int
	seed, missing, common uint64
	// missingDense is the dense feature of a missing cell.
	missingDense float32
	// orders are used for a file that does not show how it writes dates.
	orders source.Orders
	// numbered has the key of each bucket, weekday or hour.
	numbered []uint64
}

func bindField(enc *Encoding, number int) boundField {
	field := &enc.Fields[number]
	f := boundField{Field: field, number: uint16(number), seed: field.seed(), list: field.Kind == List || field.Kind == Map}
	f.missing, f.common = f.missingKey(), hash(f.seed, []byte("common"))
	f.orders = source.Orders{Plain: enc.Dates, Dotted: enc.Dates}.Or(source.Orders{Plain: f.Dates, Dotted: f.DottedDates})
	f.plain, f.folded = f.hashesAsWritten(enc), f.foldedBits()
	f.plainDigits = f.Kind == Categorical && !f.Booleans && len(enc.Missing) == 0
	switch f.Kind {
	case Numeric, Time:
		f.numbered, f.width = make([]uint64, len(f.Edges)+1), 1
	case Weekday, Hour:
		f.numbered = make([]uint64, 24)
	}
	for i := range f.numbered {
		f.numbered[i] = hash(f.seed, []byte(strconv.Itoa(i)))
	}
	if f.Held != nil && f.Kind != Categorical {
		// Its encoder finds no cell for it, and so takes each row for one whose cell is missing.
		f.missing, f.missingDense = f.encodeDate(*f.Held)
	}
	return f
}

func (e *Encoder) appendFields(rows *Rows, r *source.Record) (cause string) {
	e.rows++
	if e.rows == memoAfter && !r.Typed() {
		e.addMemos()
	}
	rows.Dense = slices.Grow(rows.Dense, e.denseFields+1) // a field with no dense feature writes one past the end
	for from := 0; from < len(e.fields); {
		count := 0
		switch f := &e.fields[from]; {
		case f.Kind == Map:
			cause = e.appendMap(rows, f, r)
		case f.list:
			cause = e.appendList(rows, f, f.cellOf(r))
		case r.Typed():
			count, cause = e.appendTypedSingles(rows, r, from)
		default:
			count, cause = e.appendSingles(rows, r, from)
		}
		if cause != "" {
			return cause
		}
		rows.Values = append(rows.Values, e.ones[:count]...)
		rows.Fields = append(rows.Fields, e.numbers[from:from+count]...)
		from += max(count, 1)
	}
	return ""
}

func (f *boundField) cellOf(r *source.Record) []byte {
	if f.cell < 0 {
		return nil
	}
	return r.Cell(f.cell)
}

// encodeCell holds the rules for every field with one key.
func (e *Encoder) encodeCell(f *boundField, cell []byte) (key uint64, dense float32, v source.Verdict) {
	if e.isMissing(f, cell) {
		return f.missing, f.missingDense, source.Valid
	}
	var x float64
	switch v = source.Valid; f.Kind {
	case Categorical:
		key, v = e.categoryKey(f, cell)
	case Numeric:
		if slices.Contains(f.Missing, string(cell)) {
			return f.missing, 0, v
		}
		if f.Unit != "" {
			e.scratch = appendWithoutUnit(e.scratch[:0], cell, f.Unit)
			cell = e.scratch
		}
		x, v = f.parseNumber(cell, e.layout.Decimal)
		key, dense = f.encodeNumber(x)
	default:
		x, v = source.ParseDate(cell, e.layout.Orders().Or(f.orders))
		key, dense = f.encodeDate(x)
	}
	return key, dense, v
}

func (e *Encoder) explain(f *boundField, cell []byte, v source.Verdict) string {
	const advice = " (see data.missing and data.categorical)"
	column := e.enc.Columns[f.Column].Name
	if cause := f.otherUnit(column, cell); cause != "" {
		return cause
	}
	if f.Kind == Numeric || f.Kind == Categorical {
		return notNumber(column, cell, v, advice)
	}
	holds := fmt.Sprintf("column %s holds %s", source.Show(column), source.Quote(cell))
	if v == source.Ambiguous {
		return holds + ", where either the day or the month may come first; set data.dates to day_first or month_first"
	}
	if new(source.OrderVotes).Add(cell) {
		return holds + ", whose day and month are in another order than expected (see data.dates)"
	}
	if len(cell) >= len("631152000") && source.AllDigits(cell) {
		return holds + ", which is not a date like the others, but may count the time since 1970; write it as in 2024-01-31T12:00:00"
	}
	return holds + ", which is not a date like the others" + advice
}

func (f *boundField) encodeNumber(x float64) (key uint64, dense float32) {
	if f.Common != nil && math.Abs(x-*f.Common) <= f.CommonMargin {
		return f.common, f.apply(x)
	}
	return f.numbered[bucket(f.Edges, x)], f.apply(x)
}

func (f *boundField) encodeDate(seconds float64) (key uint64, dense float32) {
	const thursday = 3 // 1 January 1970, counting from Monday
	days := math.Floor(seconds / secondsPerDay)
	switch f.Kind {
	case Weekday:
		return f.numbered[(int(days)%7+7+thursday)%7], 0
	case Hour:
		return f.numbered[int(seconds-days*secondsPerDay)/3600], 0
	}
	return f.encodeNumber(seconds)
}
