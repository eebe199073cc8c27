package feature

import (
	"fmt"
	"math"

	"github.com/muster/muster/train/internal/source"
)

// labelReader reads the labels of the records of one layout.
type labelReader struct {
	// labellers, cells and labels each have an entry for each head.
	labellers []*labeller
	cells     []int
	labels    []float32
}

// newLabelReader takes the cell of each of the encoding's columns.
func newLabelReader(enc *Encoding, cells []int, mark source.Mark) *labelReader {
	r := &labelReader{}
	for _, head := range enc.Heads() {
		own := enc
		if enc.Task == MultiLabel {
			own = enc.only(head)
		}
		r.labellers = append(r.labellers, newLabeller(own, mark))
		r.cells = append(r.cells, cells[head.Column])
	}
	r.labels = make([]float32, len(r.cells))
	return r
}

// read sets r.labels, or returns why the record is a bad row. Only one of several labels may be missing.
func (r *labelReader) read(record *source.Record) (cause string) {
	several := len(r.labellers) > 1
	for h, l := range r.labellers {
		cell := record.Cell(r.cells[h])
		if several && l.isMissing(cell) {
			r.labels[h] = float32(math.NaN())
			continue
		}
		r.labels[h], cause = l.read(cell)
		if cause != "" && several && l.enc.Task != Regression {
			return fmt.Sprintf("in column %s, %s", source.Show(l.enc.Label()), cause)
		}
		if cause != "" {
			return cause
		}
	}
	return ""
}

// isMissing reports whether a cell holds no label. None is a label only if a class has that name.
func (l *labeller) isMissing(cell []byte) bool {
	if !source.IsMissing(cell, l.enc.Missing) {
		return false
	}
	_, isClass := l.classes["none"]
	return !isClass || labelMissing(cell, l.enc.Missing)
}
