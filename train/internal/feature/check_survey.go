package feature

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Survey is what checkers found in some data. It is plain data. A nil survey has found nothing.
type Survey struct {
	Rows int64 `json:"rows,omitempty"`
	// ByModel says that unseen values were looked up in the model's tables, and not in the baselines.
	ByModel bool `json:"by_model,omitempty"`
	// Columns follows Encoding.Columns, and Entries counts the features of libsvm and libffm rows.
	Columns    []columnCounts `json:"columns,omitempty"`
	Entries    columnCounts   `json:"entries,omitzero"`
	Mismatches []mismatch     `json:"mismatches,omitempty"`
	// Unread lists the columns of [Survey.MarkUnread].
	Unread []int `json:"unread,omitempty"`
}

// columnCounts are estimates for all rows, made from those that were sampled.
type columnCounts struct {
	Missing float64 `json:"missing,omitempty"`
	// Values counts categories or items, of which some are Unseen.
	Values float64 `json:"values,omitempty"`
	Unseen float64 `json:"unseen,omitempty"`
	// Numbers counts numbers or times, of which some are OutOfRange.
	Numbers    float64 `json:"numbers,omitempty"`
	OutOfRange float64 `json:"out_of_range,omitempty"`
}

func (c columnCounts) times(weight float64) columnCounts {
	return columnCounts{c.Missing * weight, c.Values * weight, c.Unseen * weight, c.Numbers * weight, c.OutOfRange * weight}
}

func (c *columnCounts) add(other columnCounts) {
	c.Missing += other.Missing
	c.Values += other.Values
	c.Unseen += other.Unseen
	c.Numbers += other.Numbers
	c.OutOfRange += other.OutOfRange
}

// mismatch says that a column is written in another way than in training.
type mismatch struct {
	// Path is the first file that shows it, and Rows counts the rows of all that do.
	Path   string `json:"path"`
	Rows   int64  `json:"rows"`
	Column string `json:"column,omitempty"`
	Cause  string `json:"cause"`
	// Scale says that the evidence is the size of numbers.
	Scale bool `json:"scale,omitempty"`
}

// Merge adds another survey, which may be nil.
func (s *Survey) Merge(other *Survey) {
	if other == nil {
		return
	}
	s.Rows += other.Rows
	s.ByModel = s.ByModel || other.ByModel
	s.Entries.add(other.Entries)
	for i, counts := range other.Columns {
		if i == len(s.Columns) {
			s.Columns = append(s.Columns, columnCounts{})
		}
		s.Columns[i].add(counts)
	}
	for _, m := range other.Mismatches {
		i := slices.IndexFunc(s.Mismatches, func(mine mismatch) bool { return mine.Column == m.Column && mine.Scale == m.Scale })
		if i >= 0 {
			s.Mismatches[i].Rows += m.Rows
		} else {
			s.Mismatches = append(s.Mismatches, m)
		}
	}
}

// MarkUnread says which of the encoding's fields a module never looks up. Their values do not count as unseen.
func (s *Survey) MarkUnread(enc *Encoding, fields []bool) {
	for i, unread := range fields {
		if unread && s != nil {
			s.Unread = append(s.Unread, enc.Fields[i].Column)
		}
	}
}

// refused returns the mismatches that are certain. A small part of the data may really have far larger numbers, such as one market's.
func (s *Survey) refused() []mismatch {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Mismatches), func(m mismatch) bool { return m.Scale && 5*m.Rows < s.Rows })
}

// Refusal returns an error if the data writes a column in another way than the training data did.
func (s *Survey) Refusal() error {
	refused := s.refused()
	if len(refused) == 0 {
		return nil
	}
	message := refused[0].Cause + ", or set data.check=false to use the data as it is"
	var others []string
	for _, m := range refused[1:] {
		others = append(others, m.Column)
	}
	if len(others) > 0 {
		message += ". Other columns that differ from training: " + listNames(others)
	}
	return &source.DataError{Path: refused[0].Path, Err: errors.New(message)}
}

// NeedsAllRows reports whether the refusal rests only on the size of numbers, which the first rows of a sorted file misrepresent.
func (s *Survey) NeedsAllRows() bool {
	refused := s.refused()
	return len(refused) > 0 && !slices.ContainsFunc(refused, func(m mismatch) bool { return !m.Scale })
}

// ColumnReport compares a column of scored data with the training data. A figure that does not apply is nil.
type ColumnReport struct {
	Name string `json:"name"`
	// Missing is a share of the rows.
	Missing         float64 `json:"missing"`
	TrainingMissing float64 `json:"training_missing"`
	// Unseen is a share of the categories or items. TrainingUnseen is that of training's which came once, and so is what to expect
	// of more rows like them. It is nil where the sample of the training data cannot tell.
	Unseen         *float64 `json:"unseen,omitempty"`
	TrainingUnseen *float64 `json:"training_unseen,omitempty"`
	// OutOfRange is the share of numbers or dates beyond all those in the sample of the training data.
	OutOfRange *float64 `json:"out_of_range,omitempty"`
}

// indexesName stands for the features of libsvm and libffm rows, which are in no column.
const indexesName = "indexes"

// Report has an entry for each column that has a baseline.
func (s *Survey) Report(enc *Encoding) (reports []ColumnReport) {
	if s == nil {
		return nil
	}
	for i := range s.Columns {
		if r, ok := s.report(enc, i); ok {
			reports = append(reports, r)
		}
	}
	if s.Entries.Values > 0 {
		reports = append(reports, ColumnReport{Name: indexesName, Unseen: new(shareOf(s.Entries.Unseen, s.Entries.Values))})
	}
	return reports
}

func (s *Survey) report(enc *Encoding, column int) (r ColumnReport, ok bool) {
	b, counts := enc.Columns[column].Baseline, s.Columns[column]
	if b == nil || enc.Columns[column].Role != RoleFeature {
		return r, false
	}
	r = ColumnReport{Name: enc.Columns[column].Name, Missing: shareOf(counts.Missing, float64(s.Rows)), TrainingMissing: b.Missing}
	if b.Categories != nil && !slices.Contains(s.Unread, column) {
		r.Unseen = new(shareOf(counts.Unseen, counts.Values))
		if !s.ByModel || b.nearlyComplete() {
			r.TrainingUnseen = new(b.Categories.Once)
		}
	}
	if b.Quantiles != nil {
		r.OutOfRange = new(shareOf(counts.OutOfRange, counts.Numbers))
	}
	return r, true
}

// Notes describes the mismatches that were let pass, and the columns that stand out most.
func (s *Survey) Notes(enc *Encoding) (notes []string) {
	const mostNotes = 10
	if s == nil {
		return nil
	}
	for _, m := range s.Mismatches {
		notes = append(notes, "warning: "+m.Path+": "+m.Cause)
	}
	// The numbers of a column reach a module without a lookup.
	dense := enc.DenseColumns()
	var unread []string
	for _, column := range s.Unread {
		if !slices.Contains(dense, column) {
			unread = append(unread, enc.Columns[column].Name)
		}
	}
	if unread != nil {
		notes = append(notes, "the model never reads column "+listNames(unread)+": its module looks up no key from there")
	}
	type finding struct {
		text string
		size float64
	}
	var findings []finding
	for i := range s.Columns {
		if r, ok := s.report(enc, i); ok {
			if text, size := s.describe(r, enc.Columns[i].Baseline, s.Columns[i]); text != "" {
				findings = append(findings, finding{"column " + source.Show(r.Name) + ": " + text, size})
			}
		}
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(b.size, a.size) })
	for _, f := range findings {
		notes = append(notes, f.text)
	}
	if share := shareOf(s.Entries.Unseen, s.Entries.Values); standsOut(share, 0, s.Entries.Values) {
		notes = append(notes, percent(share)+" of the features have indexes that are unseen")
	}
	if more := len(notes) - mostNotes; more > 1 {
		notes = append(notes[:mostNotes], fmt.Sprintf("%d more columns differ from training; muster eval --json lists all", more))
	}
	return notes
}

// describe says how a column stands out, and by how much.
func (s *Survey) describe(r ColumnReport, b *Baseline, counts columnCounts) (text string, size float64) {
	const fewestLost = 3
	if r.Missing == 1 && (1-r.TrainingMissing)*float64(s.Rows) >= fewestLost {
		return fmt.Sprintf("now always empty, but filled in %s of the training rows", percent(1-r.TrainingMissing)), math.Inf(1)
	}
	var parts []string
	if standsOut(r.Missing, r.TrainingMissing, float64(s.Rows)) || standsOut(1-r.Missing, 1-r.TrainingMissing, float64(s.Rows)) {
		parts = append(parts, fmt.Sprintf("%s missing (%s in training)", percent(r.Missing), percent(r.TrainingMissing)))
		size = math.Abs(r.Missing - r.TrainingMissing)
	}
	if usual := *cmp.Or(r.TrainingUnseen, new(0.0)); r.Unseen != nil && standsOut(*r.Unseen, usual, counts.Values) {
		part := percent(*r.Unseen) + " unseen"
		if !s.ByModel && !b.nearlyComplete() {
			part += fmt.Sprintf(" in a sample of %d training rows", b.Rows)
		}
		if r.TrainingUnseen != nil {
			part += fmt.Sprintf(" (%s in training)", percent(usual))
		}
		parts = append(parts, part)
		size = max(size, *r.Unseen-usual)
	}
	if r.OutOfRange != nil && standsOut(*r.OutOfRange, 2/float64(b.Rows+2), counts.Numbers) {
		parts = append(parts, percent(*r.OutOfRange)+" out of the training range")
		size = max(size, *r.OutOfRange)
	}
	return strings.Join(parts, ", "), size
}

// standsOut reports whether a share of some values is above the usual one by a tenth of them, and by more than chance explains.
func standsOut(share, usual, values float64) bool {
	return share-usual >= max(0.1, 3*math.Sqrt(usual*(1-usual)/min(values, checkedRows)))
}

func percent(share float64) string {
	if share > 0 && share < 0.01 || share > 0.99 && share < 1 {
		return fmt.Sprintf("%.2f%%", 100*share)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
