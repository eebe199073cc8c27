package feature

import (
	"math"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// soundness says whether all the values seen so far in a column were numbers, or were dates.
type soundness uint8

const (
	allNumbers soundness = 1 << iota
	allDates
)

// findings are facts about all the rows, which a sample cannot show. They do not depend on which watcher saw which row.
type findings struct {
	labels labelCounts
	sound  []soundness
	// largest has the largest magnitude in each sparse field.
	largest []float64
}

func newFindings(columns int) findings {
	return findings{labels: newLabelCounts(), sound: slices.Repeat([]soundness{allNumbers | allDates}, columns)}
}

func (f *findings) merge(other *findings) {
	f.labels.merge(&other.labels)
	for i, s := range other.sound {
		f.sound[i] &= s
	}
	for field, x := range other.largest {
		f.noteEntry(field, x)
	}
}

func (f *findings) noteEntry(field int, value float64) {
	for field >= len(f.largest) {
		f.largest = append(f.largest, 0)
	}
	f.largest[field] = max(f.largest[field], math.Abs(value))
}

// Watcher counts labels, and notes just enough of other cells to tell later that no row is bad.
// Watchers may work side by side, but not during [Learner.Begin] or [Learner.Finish].
type Watcher struct {
	findings
	binding
	learner       *Learner
	label, weight int
	missing       []string
	// watched lists the columns that are still sound.
	watched []int
}

// NewWatcher returns a watcher whose findings count in the encoding.
func (l *Learner) NewWatcher() *Watcher {
	w := &Watcher{findings: newFindings(len(l.sound)), learner: l, label: l.label, weight: l.weight, missing: l.enc.Missing}
	l.watchers = append(l.watchers, w)
	w.begin()
	return w
}

func (w *Watcher) begin() {
	w.binding, w.watched = w.learner.binding, w.watched[:0]
	clear(w.labels.bySpelling)
	for column, cell := range w.cells {
		if cell >= 0 && w.sound[column] != 0 {
			w.watched = append(w.watched, column)
		}
	}
}

// Needs returns how many of a record's first cells the watcher still looks at.
func (w *Watcher) Needs() int {
	last := w.cells[w.label]
	for _, column := range w.watched {
		last = max(last, w.cells[column])
	}
	return last + 1
}

// Watch takes a record of the learner's current file.
func (w *Watcher) Watch(r *source.Record) {
	w.labels.add(r.Cell(w.cells[w.label]), w.layout.Decimal, w.missing)
	for i := 0; i < len(w.watched); i++ {
		column := w.watched[i]
		cell := r.Cell(w.cells[column])
		if w.sound[column] == allNumbers && column != w.label && column != w.weight && source.FewDigits(cell) {
			continue
		}
		w.sound[column] &= w.judge(column, cell)
		if w.sound[column] == 0 {
			w.watched = slices.Delete(w.watched, i, i+1)
			i--
		}
	}
	for _, e := range r.Entries {
		w.noteEntry(e.Field, e.Value)
	}
}

func (w *Watcher) judge(column int, cell []byte) soundness {
	if source.IsMissing(cell, w.missing) {
		if column == w.weight || column == w.label {
			return 0
		}
		return allNumbers | allDates
	}
	if x, v := source.ParseNumber(cell, w.layout.Decimal); v == source.Valid && fitsFloat32(x) && (column != w.weight || x >= 0) {
		return allNumbers
	}
	if _, v := source.ParseDate(cell, w.layout.Orders()); v == source.Valid {
		return allDates
	}
	return 0
}
