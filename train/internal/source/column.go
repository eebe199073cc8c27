package source

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// Column is some rows' cells of one column, in memory. Its values print as they do in a Parquet file.
type Column struct {
	Name string
	// At most one of these has values.
	Text   []string
	Ints   []int64
	Uints  []uint64
	Floats []float64
	Bools  []bool
	// Float32 says that Floats have only the digits of a float32.
	Float32 bool
	// Ends is nil unless each cell is a list. The values of row i then end at Ends[i].
	Ends []int
	// Type is nil unless Text has the cells of records that were read with that type. They are then taken as they are.
	Type *Type
}

// Values counts the values of all the cells.
func (c *Column) Values() int {
	return len(c.Text) + len(c.Ints) + len(c.Uints) + len(c.Floats) + len(c.Bools)
}

// Len counts the cells.
func (c *Column) Len() int {
	if c.Ends != nil {
		return len(c.Ends)
	}
	return c.Values()
}

// Bounds returns the range of values that make up a cell.
func (c *Column) Bounds(row int) (first, end int) {
	switch {
	case c.Ends == nil:
		return row, row + 1
	case row == 0:
		return 0, c.Ends[0]
	}
	return c.Ends[row-1], c.Ends[row]
}

// HasNumbers reports whether the values are typed numbers.
func (c *Column) HasNumbers() bool { return len(c.Ints)+len(c.Uints)+len(c.Floats) > 0 }

// Number returns what [ParseNumber] would make of value i, or NaN if that is missing. The column must have numbers.
func (c *Column) Number(i int) float64 {
	switch {
	case len(c.Ints) > 0:
		return float64(c.Ints[i])
	case len(c.Uints) > 0:
		return float64(c.Uints[i])
	case c.Float32 && !math.IsNaN(c.Floats[i]):
		return widen(float32(c.Floats[i]))
	}
	return c.Floats[i]
}

// AppendCell appends a cell as a [Record] would have it, with the given mark in typed numbers. It reports false if the text is not UTF-8.
func (c *Column) AppendCell(dst []byte, row int, mark Mark) (_ []byte, valid bool) {
	if c.Ends == nil {
		return c.AppendValue(dst, row, mark)
	}
	begin := len(dst)
	first, end := c.Bounds(row)
	for i := first; i < end; i++ {
		start := len(dst)
		dst, valid = c.AppendValue(dst, i, mark)
		if !valid {
			return dst, false
		}
		blankSeparators(dst[start:])
		if len(dst) == start && c.HasNumbers() {
			dst = append(dst, nullNumber...)
		}
		if len(dst) > start {
			dst = append(dst, ItemSeparator)
		}
	}
	// The last separator is dropped.
	return dst[:max(len(dst)-1, begin)], true
}

// AppendValue is [Column.AppendCell] for value i, which may be an item of a list.
func (c *Column) AppendValue(dst []byte, i int, mark Mark) (_ []byte, valid bool) {
	start := len(dst)
	switch {
	case len(c.Text) > 0:
		dst = append(dst, c.Text[i]...)
		if c.Type != nil || isVisibleASCII(c.Text[i]) {
			return dst, true
		}
		if !utf8.Valid(dst[start:]) {
			return dst, false
		}
		return cleanTail(dst, start), true
	case len(c.Ints) > 0:
		return strconv.AppendInt(dst, c.Ints[i], 10), true
	case len(c.Uints) > 0:
		return strconv.AppendUint(dst, c.Uints[i], 10), true
	case len(c.Bools) > 0:
		return strconv.AppendBool(dst, c.Bools[i]), true
	}
	if x := c.Number(i); !math.IsNaN(x) {
		dst = appendFloat(dst, x, 64)
	}
	if mark == Comma {
		pointsToCommas(dst[start:])
	}
	return dst, true
}

// isVisibleASCII reports whether a text needs no cleaning, as most ids and numbers do not.
func isVisibleASCII(text string) bool {
	for i := range len(text) {
		if text[i] <= ' ' || text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
