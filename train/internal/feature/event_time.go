package feature

import (
	"math"
	"slices"
	"time"

	"github.com/muster/muster/train/internal/source"
)

// NoTime stands in Rows.Times for a row whose time is missing, cannot be read, or lies before 1970 or after 2105.
const NoTime = 0

// WithTime returns a copy whose labelled rows have Rows.Times, from a column of the files. With "" they have none.
func (e *Encoding) WithTime(column string) *Encoding {
	timed := *e
	timed.Time = column
	return &timed
}

// epochSeconds reads a number as a time. Its size tells seconds since 1970 from milliseconds, microseconds and nanoseconds.
func epochSeconds(x float64) float64 {
	for range 3 {
		if x >= 1e11 {
			x /= 1000
		}
	}
	return x
}

func isRecent(seconds float64) bool { return seconds >= year1990 && seconds <= year2040 }

// timeReader reads the cells of the column that dates the events.
type timeReader struct {
	// cell is -1 in a file that lacks the column.
	cell   int
	orders source.Orders
}

func (e *Encoder) bindTime() {
	e.time = &timeReader{cell: -1, orders: e.layout.Orders().Or(e.enc.DateOrders(e.enc.Time))}
	if column := slices.Index(e.enc.names(), e.enc.Time); column >= 0 {
		e.time.cell = e.cells[column]
	} else if cell, err := e.FindCell(e.enc.Time); err == nil {
		e.time.cell = cell
	}
}

// timeOf returns a record's seconds since 1970, or NoTime.
func (e *Encoder) timeOf(r *source.Record) uint32 {
	if e.time.cell < 0 {
		return NoTime
	}
	cell := r.Cell(e.time.cell)
	seconds, verdict := source.ParseNumber(cell, e.layout.Decimal)
	if verdict == source.Invalid {
		seconds, verdict = source.ParseDate(cell, e.time.orders)
	} else {
		seconds = numberedTime(seconds, cell)
	}
	if verdict != source.Valid || !(seconds >= 1 && seconds <= math.MaxUint32) {
		return NoTime
	}
	return uint32(seconds)
}

// numberedTime also reads a day such as 20240131, which as seconds would lie in 1970.
func numberedTime(x float64, cell []byte) float64 {
	if x >= 1990_01_01 && x <= 2105_12_31 {
		if day, err := time.Parse("20060102", string(cell)); err == nil {
			return float64(day.Unix())
		}
	}
	return epochSeconds(x)
}
