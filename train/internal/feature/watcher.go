package feature

import (
	"bytes"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/source"
)

// Watcher makes the [Digest] of one unit of a scan. It samples the rows, counts labels and different values, and notes just enough of
// other cells to tell later that no row is bad. The watchers of a learner may work side by side.
type Watcher struct {
	findings
	sample        sample
	learner       *Learner
	label, weight int
	missing       []string
	counters      []valueCounter
	// firstRank sets the ranks of this unit's rows apart from those of other units.
	firstRank uint64

	// The rest belongs to the current file.
	file   int
	layout *source.Layout
	cells  []int
	typed  bool
	// watched lists the columns that are still sound, and counted those whose values are still counted.
	watched, counted []int
	// digitCells has the cell of each watched column of which a few digits say nothing new, and -1 for the others.
	digitCells []int
	// needs is how many of a record's first cells those columns and the label take.
	needs int
}

// NewWatcher returns a watcher for the unit with the given number, which holds about the given share of all the data.
func (l *Learner) NewWatcher(unit int, share float64) *Watcher {
	columns := len(l.enc.Columns)
	w := &Watcher{
		findings: newFindings(columns), sample: newUnitSample(share, columns), learner: l, label: l.label, weight: l.weight,
		missing: l.enc.Missing, counters: make([]valueCounter, columns), firstRank: uint64(unit) << 40,
	}
	w.heads = newHeadCounts(len(l.headColumns))
	for i, c := range l.enc.Columns {
		if c.Role == RoleFeature {
			w.counters[i] = newValueCounter(columns)
		}
	}
	return w
}

// Expect says that the unit has at least so many rows. It comes before the first.
func (w *Watcher) Expect(rows int64) { w.sample.expect(rows) }

// Begin says that the next rows come from the file with the given number, whose layout is one of the learner's.
func (w *Watcher) Begin(file int, layout *source.Layout) {
	w.file, w.layout, w.cells = file, layout, w.learner.bindings[layout]
	w.typed = layout.Types != nil
	w.watched, w.counted = w.watched[:0], w.counted[:0]
	clear(w.labels.bySpelling)
	for _, head := range w.heads {
		clear(head.bySpelling)
	}
	for column, cell := range w.cells {
		if typ := layout.Type(cell); typ.List || typ.Map {
			w.sound[column] = 0
		} else if cell >= 0 {
			w.watched = append(w.watched, column)
			w.counted = append(w.counted, column)
		}
	}
	w.dropSettled()
}

// dropSettled stops looking at the columns of which no more can be learned.
func (w *Watcher) dropSettled() {
	w.watched = slices.DeleteFunc(w.watched, w.settled)
	w.counted = slices.DeleteFunc(w.counted, func(column int) bool { return w.counters[column].sketch == nil })
	w.digitCells = w.digitCells[:0]
	for _, column := range w.watched {
		w.digitCells = append(w.digitCells, w.digitCell(column))
	}
	w.needs = w.cells[w.label] + 1
	for _, column := range slices.Concat(w.watched, w.counted, w.learner.headColumns) {
		w.needs = max(w.needs, w.cells[column]+1)
	}
}

func (w *Watcher) digitCell(column int) int {
	if w.sound[column] != allNumbers || column == w.label || column == w.weight {
		return -1
	}
	return w.cells[column]
}

// settled reports whether no cell of the current file can change what is known of a column.
func (w *Watcher) settled(column int) bool {
	integers := w.layout.Type(w.cells[column]).Kind == source.Integer && column != w.label && column != w.weight
	return w.sound[column] == 0 || w.sound[column] == allNumbers && integers
}

// Wanted says which cells of the current file's records the watcher may ever look at.
func (w *Watcher) Wanted() []bool {
	wanted := make([]bool, len(w.layout.Columns))
	for _, cell := range w.cells {
		if cell >= 0 {
			wanted[cell] = true
		}
	}
	return wanted
}

// LabelCell returns the label's place in the current file's records.
func (w *Watcher) LabelCell() int { return w.cells[w.label] }

// Needs returns how many of the next record's first cells the watcher will look at, or 0 for all of them.
func (w *Watcher) Needs() int {
	if w.nextRank() <= w.sample.bar {
		return 0
	}
	return w.needs
}

func (w *Watcher) nextRank() uint64 {
	return compute.HashKey((w.firstRank + uint64(w.sample.seen) + 1) * compute.HashStep)
}

// Watch takes the next usable record.
func (w *Watcher) Watch(r *source.Record) {
	if rank := w.nextRank(); rank <= w.sample.bar {
		row := newSampledRow(r, w.cells)
		row.number, row.rank, row.file = w.sample.seen, rank, w.file
		w.sample.add(row)
	}
	w.sample.seen++
	if _, number := r.Number(w.cells[w.label]); !number || !w.labels.overflow {
		w.labels.add(r.Cell(w.cells[w.label]), w.layout.Decimal, w.missing)
	}
	w.watchHeads(r)
	settled := w.checkCells(r)
	stopped := w.countValues(r)
	if settled || stopped {
		w.dropSettled()
	}
	w.indexes.add(r)
	for _, e := range r.Entries {
		w.noteEntry(e.Field, e.Value)
	}
}

// checkCells reports whether some column has just been settled.
func (w *Watcher) checkCells(r *source.Record) (settled bool) {
	for i := 0; i < len(w.watched); i++ {
		if !w.typed {
			i += r.LeadingFewDigits(w.digitCells[i:])
		}
		if i == len(w.watched) {
			break
		}
		column := w.watched[i]
		if w.typed && w.staysSound(r, column) {
			continue
		}
		cell := r.Cell(w.cells[column])
		if w.digitCells[i] >= 0 && source.FewDigits(cell) {
			continue
		}
		w.sound[column] &= w.judge(column, cell)
		w.digitCells[i] = w.digitCell(column)
		settled = settled || w.settled(column)
	}
	return settled
}

// staysSound reports whether a typed cell is what all the column's others were, without printing it.
func (w *Watcher) staysSound(r *source.Record, column int) bool {
	if w.sound[column] == allDates {
		_, ok := r.Seconds(w.cells[column])
		return ok
	}
	x, ok := r.Number(w.cells[column])
	return ok && w.sound[column] == allNumbers && fitsFloat32(x) && (column != w.weight || x >= 0)
}

// countValues reports whether the counting of some column has just stopped.
func (w *Watcher) countValues(r *source.Record) (stopped bool) {
	for _, column := range w.counted {
		cell, counter := r.Cell(w.cells[column]), &w.counters[column]
		if source.IsMissing(cell, w.missing) || !counter.add(cell) {
			continue
		}
		fractions := w.sound[column] == allNumbers && bytes.ContainsAny(cell, ".,")
		lists := bytes.IndexByte(cell, source.ItemSeparator) >= 0
		counter.look(w.sample.seen, fractions || lists || w.sound[column] == allDates)
		stopped = stopped || counter.sketch == nil
	}
	return stopped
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

// Digest returns what the watcher has seen.
func (w *Watcher) Digest() *Digest {
	for column := range w.counters {
		w.distinct[column] = w.counters[column].result(w.sample.seen)
	}
	return w.digest(&w.sample)
}

// LabelCell returns the label's place in a record.
func (e *Encoder) LabelCell() int { return e.cells[e.label] }

// LabelNumber returns a number that stands for a label, whatever the task turns out to be: the label itself if it is a number of
// ordinary size, and for a word a hash from 0 up to 1.
func LabelNumber(r *source.Record, label int, mark source.Mark) float64 {
	const ordinary = 1e9
	if x, ok := r.Number(label); ok && math.Abs(x) <= ordinary {
		return x
	}
	cell := r.Cell(label)
	if len(cell) == 1 && source.AllDigits(cell) {
		return float64(cell[0] - '0')
	}
	x, v := source.ParseNumber(cell, mark)
	switch {
	case v != source.Valid || !fitsFloat32(x):
		return float64(hash(0, cell)>>11) / (1 << 53)
	case math.Abs(x) > ordinary:
		return math.Copysign(ordinary*(1+math.Log(math.Abs(x)/ordinary)), x)
	}
	return x
}
