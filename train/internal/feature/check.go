package feature

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/source"
)

const (
	// A checker keeps up to checkedRows rows of a file, and fewer if they would take more than checkedBytes.
	checkedRows, checkedBytes = 2048, 16 << 20
	// cellBytes is what a kept cell takes beside its text.
	cellBytes = 24
	// fewestJudged is how many rows are judged on their own. A smaller file is judged together with the next.
	fewestJudged = 30
)

// Checker compares data with the baselines of an encoding, file by file. It is not safe for concurrent use.
//
// It judges a uniform sample of each file, so nearly all rows of a large one cost only a hash.
type Checker struct {
	enc   *Encoding
	known func(key uint64) bool
	uses  []columnUse
	// columns lists those that have a baseline.
	columns []int
	encoder *Encoder
	pending
	survey Survey
}

// pending holds the rows that have not been judged yet.
type pending struct {
	// path is the file of the first of them.
	path string
	seen int64
	// rows are those whose numbers hash to at most bar.
	rows  []checkedRow
	bar   uint64
	bytes int
	// positional says that the columns of some file were matched by position.
	positional bool
	indexes    IndexCounts
}

type checkedRow struct {
	hash   uint64
	layout *source.Layout
	// cells has each column's place in the records of the row's file, and texts has a cell for each of Checker.columns.
	cells []int
	texts [][]byte
	bytes int
	// entries counts a libsvm or libffm row's features, and unseen those that the model does not know.
	entries, unseen int
}

// NewChecker returns a checker. If known is not nil, it says whether the model has a row for a key.
func NewChecker(enc *Encoding, known func(key uint64) bool) *Checker {
	c := &Checker{enc: enc, known: known, uses: enc.columnUses(), pending: pending{bar: math.MaxUint64}}
	for i, column := range enc.Columns {
		if column.Baseline != nil && c.uses[i] != (columnUse{}) {
			c.columns = append(c.columns, i)
		}
	}
	c.survey.ByModel = known != nil
	return c
}

// Begin says which file the next records come from, and how they are encoded.
func (c *Checker) Begin(path string, e *Encoder) {
	if c.seen >= fewestJudged {
		c.judge()
	}
	if c.seen == 0 {
		c.path = path
	}
	c.encoder = e
	c.positional = c.positional || c.enc.Unnamed || e.layout.Unnamed
}

// Add takes a record that the encoder has accepted.
func (c *Checker) Add(r *source.Record) {
	if c.Count() {
		c.Keep(r)
	}
}

// Count is [Checker.Add] for a row whose record is not at hand. If it reports true, the row is sampled, and [Checker.Keep] must follow.
func (c *Checker) Count() bool {
	if len(c.columns) == 0 && c.enc.Indexes == nil {
		return false
	}
	c.seen++
	return c.latestHash() <= c.bar
}

func (c *Checker) latestHash() uint64 { return compute.HashKey(uint64(c.seen) * compute.HashStep) }

// Keep takes the record of the row that has just been sampled.
func (c *Checker) Keep(r *source.Record) {
	row := checkedRow{hash: c.latestHash()}
	row.layout, row.cells, row.texts = c.encoder.layout, c.encoder.cells, make([][]byte, len(c.columns))
	for i, column := range c.columns {
		if cell := row.cells[column]; cell >= 0 {
			row.texts[i] = slices.Clone(r.Cell(cell))
		}
		row.bytes += len(row.texts[i]) + cellBytes
	}
	if c.enc.Indexes != nil {
		c.indexes.add(r)
		row.entries, row.unseen = len(r.Entries), c.unseenEntries(r)
	}
	c.rows = append(c.rows, row)
	c.bytes += row.bytes
	for len(c.rows) > checkedRows || c.bytes > checkedBytes && len(c.rows) > topValues {
		c.thin()
	}
}

// thin drops about a quarter of the kept rows.
func (c *Checker) thin() {
	c.bar -= c.bar / 4
	c.rows = slices.DeleteFunc(c.rows, func(row checkedRow) bool { return row.hash > c.bar })
	c.bytes = 0
	for _, row := range c.rows {
		c.bytes += row.bytes
	}
}

// Survey returns what the records so far have shown.
func (c *Checker) Survey() *Survey {
	c.judge()
	s := &Survey{}
	s.Merge(&c.survey)
	return s
}

// judge adds the pending rows to the survey.
func (c *Checker) judge() {
	if len(c.rows) == 0 {
		return
	}
	s := Survey{Rows: c.seen, Columns: make([]columnCounts, len(c.enc.Columns))}
	weight := float64(c.seen) / float64(len(c.rows))
	var misfits []misfit
	for i, column := range c.columns {
		b, use := c.enc.Columns[column].Baseline, c.uses[column]
		seen := use.observe(c.enc, c.cellsOf(i))
		s.Columns[column] = c.count(use, b, seen).times(weight)
		if cause := c.otherSpelling(use, b.Categories, seen); cause != "" {
			s.Mismatches = append(s.Mismatches, c.mismatch(column, cause, false))
		} else if cause := otherScale(use, b.Sizes, seen); cause != "" {
			s.Mismatches = append(s.Mismatches, c.mismatch(column, cause, true))
		}
		if c.positional {
			misfits = append(misfits, misfit{i, b.fit(seen)})
		}
	}
	// Columns in another order also look like other units and spellings, so that cause is the only one given.
	if column, cause := c.otherOrder(misfits); cause != "" {
		s.Mismatches = []mismatch{c.mismatch(column, cause, false)}
	}
	if c.enc.Indexes != nil {
		for _, row := range c.rows {
			s.Entries.add(columnCounts{Values: float64(row.entries), Unseen: float64(row.unseen)}.times(weight))
		}
		if cause := c.enc.Indexes.otherBase(&c.indexes); cause != "" {
			s.Mismatches = append(s.Mismatches, mismatch{Path: c.path, Cause: cause, Rows: c.seen})
		}
	}
	c.survey.Merge(&s)
	c.pending = pending{bar: math.MaxUint64, path: c.path}
}

func (c *Checker) mismatch(column int, cause string, scale bool) mismatch {
	name := c.enc.Columns[column].Name
	return mismatch{Path: c.path, Column: name, Cause: "column " + source.Show(name) + " " + cause, Rows: c.seen, Scale: scale}
}

// cellsOf returns the kept cells of the column at a place in c.columns.
func (c *Checker) cellsOf(place int) []sampledCell {
	cells := make([]sampledCell, len(c.rows))
	for i, row := range c.rows {
		cells[i] = sampledCell{text: row.texts[place], layout: row.layout, typ: row.layout.Type(row.cells[c.columns[place]])}
	}
	return cells
}

func (c *Checker) count(use columnUse, b *Baseline, seen *observed) columnCounts {
	counts := columnCounts{Missing: float64(seen.missing), Values: float64(seen.total), Numbers: float64(len(seen.numbers))}
	if b.Quantiles != nil {
		counts.OutOfRange = float64(b.Quantiles.outside(seen.numbers))
	}
	if c.known == nil {
		counts.Unseen = cmp.Or(b.Categories, &categories{}).unseen(seen)
		return counts
	}
	for _, v := range seen.values {
		if !c.knows(use.category, v.text) {
			counts.Unseen += float64(v.count)
		}
	}
	return counts
}

// knows reports whether the model is at hand and has a row for a category.
func (c *Checker) knows(f *Field, text string) bool {
	return c.known != nil && c.known(hash(f.seed(), []byte(text)))
}

// outside counts the numbers beyond the lowest and the highest quantile.
func (q *quantiles) outside(numbers []float64) (count int) {
	for _, x := range numbers {
		if x < q[q0] || x > q[q100] {
			count++
		}
	}
	return count
}

// unseen counts the values that the training sample did not have. Where the summary holds only the smallest hashes of the rarer
// values, those with such hashes stand for all that are not common.
func (c *categories) unseen(seen *observed) float64 {
	common, others := c.Common.places(), c.Others.places()
	limit := uint32(math.MaxUint32)
	if n := c.Others.count(); n > 0 && c.Common.count()+n < c.Distinct {
		limit = c.Others.at(n - 1)
	}
	rare, told, unseen := 0, 0, 0
	for _, v := range seen.values {
		h := shortHash(v.text)
		if _, found := common[h]; found {
			continue
		}
		rare += v.count
		if h > limit {
			continue
		}
		told += v.count
		if _, found := others[h]; !found {
			unseen += v.count
		}
	}
	if told == 0 {
		// Nothing tells, so the rare values are taken to be new as often as those of the training data were.
		return float64(rare) * min(c.Once/max(1-c.Repeated, 1e-5), 1)
	}
	return float64(rare) * float64(unseen) / float64(told)
}
