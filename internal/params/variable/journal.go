package variable

import (
	"slices"

	"github.com/muster/muster/internal/params/slab"
)

const (
	// A journal may hold this many keys more than twice its table's rows. Beyond that a full copy is cheaper.
	spareKeys = 4096
	// publishedWords is about how much is copied for a version under one hold of the partition's lock.
	publishedWords = 1 << 15
)

// journal records which of a table's keys have been written or evicted, for the versions that a job publishes. Only such a job's tables
// have one. Unlike the mark of checkpoints it lists the keys, so a version costs nothing for the rows that have not changed.
type journal struct {
	// touched is a set of keys. It is nil once there have been too many.
	touched *slab.Table
	walks   []*Walk
}

// noteWritten enters those keys of a push that have rows. The others have not been admitted.
func (t *Table) noteWritten(keys []uint64) {
	touched := t.rows.journal.touched
	if touched == nil {
		return
	}
	touched.Visit(keys, 0, func(i int, entry []float32) {
		if entry == nil && (!t.counted() || t.rows.Find(keys[i]) != slab.Absent) {
			touched.Insert(keys[i])
		}
	})
}

// watch wraps the test of a sweep, which meets each row in turn, so that the journal hears of the rows that go.
func (j *journal) watch(keep func(*slab.Head) bool) func(*slab.Head) bool {
	kept := 0
	return func(h *slab.Head) bool {
		if keep(h) {
			kept++
			return true
		}
		if j.touched != nil && j.touched.Find(h.Key()) == slab.Absent {
			j.touched.Insert(h.Key())
		}
		for _, w := range j.walks {
			if kept < w.left {
				w.left--
			}
		}
		return false
	}
}

// bound gives up the journal of a table that has evicted far more rows than it has.
func (j *journal) bound(rows int) {
	if j.touched != nil && (Touched{j.touched}).Exceeds(rows) {
		j.touched = nil
	}
}

// StartJournal has the table record the keys that change from now on.
func (t *Table) StartJournal() {
	if t.rows.journal == nil {
		t.rows.journal = &journal{}
	}
	t.rows.journal.touched = slab.New(0)
}

// StopJournal undoes StartJournal. No walk may go on afterwards.
func (t *Table) StopJournal() { t.rows.journal = nil }

// Touched returns the keys that have changed since the journal was started, and reports false if they are not known.
// The set is the caller's own once it has started the journal again.
func (t *Table) Touched() (_ Touched, known bool) {
	if t.rows.journal == nil {
		return Touched{}, false
	}
	return Touched{t.rows.journal.touched}, t.rows.journal.touched != nil
}

// Touched is a set of keys that were written or evicted.
type Touched struct{ keys *slab.Table }

// Len returns the number of keys.
func (s Touched) Len() int { return s.keys.Len() }

// Exceeds reports whether the keys are too many to keep for a table of that many rows.
func (s Touched) Exceeds(rows int) bool { return s.Len() > 2*rows+spareKeys }

// Add enters the keys of another set.
func (s Touched) Add(other Touched) {
	for row := range uint32(other.Len()) {
		if key := keyOf(other.keys.Words(row)); s.keys.Find(key) == slab.Absent {
			s.keys.Insert(key)
		}
	}
}

// Page is some keys with their weights, and some that have no row. Its memory is reused from one page to the next.
type Page struct {
	Absent, Keys []uint64
	Weights      []float32

	wanted []uint64
}

func (p *Page) reset() {
	p.Absent, p.Keys, p.Weights, p.wanted = p.Absent[:0], p.Keys[:0], p.Weights[:0], p.wanted[:0]
}

func (p *Page) add(row []float32, c columns) {
	p.Keys = append(p.Keys, keyOf(row))
	p.Weights = append(p.Weights, row[slab.HeadWords+c.weights:][:c.width]...)
}

func (t *Table) pageRows() int { return max(publishedWords/(t.width+2), 1) }

// ReadTouched fills a page with the present state of the set's keys, from the one given on. It returns where the next page begins.
func (t *Table) ReadTouched(touched Touched, first int, page *Page) (next int) {
	page.reset()
	next = min(first+t.pageRows(), touched.Len())
	for row := first; row < next; row++ {
		page.wanted = append(page.wanted, keyOf(touched.keys.Words(uint32(row))))
	}
	t.rows.Visit(page.wanted, t.own.weights+t.width, func(i int, row []float32) {
		if row == nil {
			page.Absent = append(page.Absent, page.wanted[i])
		} else {
			page.add(row, t.own.columns)
		}
	})
	return next
}

// Walk goes through a table a page at a time, while the table changes. It meets each row that was there at its start once,
// unless that is evicted first, and meets no later row.
type Walk struct {
	table   *Table
	journal *journal
	// left counts the rows that are yet to come. They are the table's first, as rows are added at its end and keep their order.
	left int
}

// Walk starts a walk, which must be closed. It returns nil unless the table has a journal.
func (t *Table) Walk() *Walk {
	j := t.rows.journal
	if j == nil {
		return nil
	}
	w := &Walk{table: t, journal: j, left: t.rows.Len()}
	j.walks = append(j.walks, w)
	return w
}

// Next fills a page, and reports whether there are more.
func (w *Walk) Next(page *Page) (more bool) {
	page.reset()
	first := max(w.left-w.table.pageRows(), 0)
	for row := first; row < w.left; row++ {
		page.add(w.table.rows.Words(uint32(row)), w.table.own.columns)
	}
	w.left = first
	return first > 0
}

// Close ends the walk.
func (w *Walk) Close() {
	w.journal.walks = slices.DeleteFunc(w.journal.walks, func(other *Walk) bool { return other == w })
}

// Block is a partition's share of a dense variable, as versions need it.
type Block interface {
	// Weights returns the block's own memory.
	Weights() []float32
	// Writes counts those that it has had on this server.
	Writes() uint64
}

func (d *dense) Weights() []float32 { return d.record[:d.n] }

func (d *dense) Writes() uint64 { return d.writes }
