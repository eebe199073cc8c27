package feature

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// SparseColumn is the column of a request that has the entries of libsvm or libffm data, such as "3:1 12:0.5".
const SparseColumn = "features"

var errTooManyEntries = fmt.Errorf("the rows have over %d bytes of entries, counting a single cell once for each row", mostEntries)

// encodeSparse makes a line of each row. A column other than [SparseColumn] is called by an index, such as 12, and has its values.
func (c *ColumnEncoder) encodeSparse(columns []source.Column) error {
	e, p := c.encoder, &c.fields[0]
	if len(columns) == 0 {
		return errors.New("the request has no column called " + SparseColumn)
	}
	for i := range columns {
		name := columns[i].Name
		if name != SparseColumn && (name == "" || !source.AllDigits([]byte(strings.Replace(name, ":", "", 1)))) {
			return fmt.Errorf("the model has no column called %s; it reads entries such as 12:0.5 in %s, or columns called by an index",
				source.Show(name), SparseColumn)
		}
	}
	p.Reset()
	format, _ := e.enc.Shape()
	size := 0
	for row := range c.rows {
		// The line starts with a label, so that a first cell which is no entry is not taken for one.
		c.text = append(c.text[:0], '0')
		for i := range columns {
			cell := min(row, columns[i].Len()-1)
			// A missing value adds no text, and still takes time.
			first, end := columns[i].Bounds(cell)
			size += max(end-first, 1)
			// Each value repeats its column's index, so that is counted before it is written.
			if columns[i].Name != SparseColumn {
				size += (end - first) * len(columns[i].Name)
			}
			if size > mostEntries {
				return errTooManyEntries
			}
			if err := c.appendEntries(&columns[i], cell); err != nil {
				return err
			}
		}
		size += len(c.text)
		if size > mostEntries {
			return errTooManyEntries
		}
		if cause := c.record.SetSparse(string(c.text), format, c.textMark); cause != "" {
			return badCell(row, "column "+SparseColumn+": "+cause)
		}
		e.appendSparse(&p.Rows, &c.record)
		p.Offsets = append(p.Offsets, uint32(len(p.Keys)))
	}
	return nil
}

func (c *ColumnEncoder) appendEntries(column *source.Column, row int) error {
	first, end := column.Bounds(row)
	for i := first; i < end; i++ {
		c.text = append(c.text, ' ')
		entry := len(c.text)
		if column.Name != SparseColumn {
			c.text = append(append(c.text, column.Name...), ':')
		}
		start, valid := len(c.text), false
		c.text, valid = column.AppendValue(c.text, i, c.textMark)
		value := c.text[start:]
		switch {
		case !valid:
			return notUTF8(column, row, value)
		case source.IsMissing(value, nil):
			c.text = c.text[:entry]
		case start > entry:
			if _, v := source.ParseNumber(value, c.textMark); v != source.Valid {
				return badCell(row, notNumber(column.Name, value, v, ""))
			}
		}
	}
	return nil
}
