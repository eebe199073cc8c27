package feature

import (
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// noteHeld marks a column that [Encoding.ForStream] has held.
const noteHeld = "held at its last value, as it rises with the stream"

// ForStream returns an earlier model's encoding for a stream, given a survey of its first rows, which may be empty, and data.time.
// It also returns the survey's refusal of the columns that are still read.
//
// The network has inputs for the buckets and the slope of a column that only rises, and later rows would run off them.
// So such a column is held at the last number that the model has seen, and the model goes on from the scores that it had then.
func (e *Encoding) ForStream(survey *Survey, time string) (_ *Encoding, refusal error) {
	enc, rest := *e, Survey{Rows: survey.Rows, Mismatches: slices.Clone(survey.Mismatches)}
	enc.Columns, enc.Fields = slices.Clone(e.Columns), slices.Clone(e.Fields)
	named, err := findColumn(e.names(), time)
	for column, use := range e.columnUses() {
		isTime := time != "" && err == nil && column == named
		var seen columnCounts
		if column < len(survey.Columns) {
			seen = survey.Columns[column]
		}
		switch {
		case e.Columns[column].Folder && e.Columns[column].datesFiles(e.fieldsOf(column)):
			enc.holdWhole(column, use)
		case isTime || e.rises(column, use, seen):
			enc.hold(column, use, isTime || e.holdsClock(column, use))
		default:
			continue
		}
		isMoot := func(m mismatch) bool {
			return m.Column == e.Columns[column].Name && (m.Scale || enc.Columns[column].Baseline == nil)
		}
		rest.Mismatches = slices.DeleteFunc(rest.Mismatches, isMoot)
	}
	if slices.ContainsFunc(enc.Fields, func(f Field) bool { return f.Held != nil }) {
		enc.leaveVersion1(e)
		enc.Version = heldVersion
	}
	enc.leaveRoom()
	return &enc, rest.Refusal()
}

// holdsClock reports whether a column has times that may be those of the events.
func (e *Encoding) holdsClock(column int, use columnUse) bool {
	c, f := e.Columns[column], use.number
	name := source.FoldName(c.Name)
	switch {
	case namesID(name) || c.Entity != "" || otherDate.MatchString(name) && !c.Ascending && !c.spansLittleTime():
		return false
	case f == nil:
		// Times that many rows share were taken for ids.
		return use.category != nil && use.category.Numbers && c.Note == "ids" && clockName.MatchString(name)
	case f.Kind == Time || f.holdsTimes():
		return true
	case c.Baseline == nil || c.Baseline.Quantiles == nil:
		return false
	}
	return isRecent(epochSeconds(c.Baseline.Quantiles[q1])) && isRecent(epochSeconds(c.Baseline.Quantiles[q99]))
}

// spansLittleTime reports whether nearly all of a column's times lie within [shortSpan].
func (c Column) spansLittleTime() bool {
	if c.Baseline == nil || c.Baseline.Quantiles == nil {
		return false
	}
	return epochSeconds(c.Baseline.Quantiles[q99])-epochSeconds(c.Baseline.Quantiles[q1]) <= shortSpan
}

// rises reports whether a column is a clock or a counter, by what the earlier data and the stream's first rows show of it.
// That data may have been shuffled, or sorted by an amount that is neither.
func (e *Encoding) rises(column int, use columnUse, seen columnCounts) bool {
	c := e.Columns[column]
	name := source.FoldName(c.Name)
	outrun := 2*seen.OutOfRange > seen.Numbers
	if !e.holdsClock(column, use) {
		counts := outrun || namesID(name) || eventName.MatchString(name) || clockName.MatchString(name)
		return use.number != nil && c.Ascending && counts
	}
	if c.Ascending || clockName.MatchString(name) || c.Baseline == nil || c.Baseline.Quantiles == nil {
		return true
	}
	// The stream's first rows may be of the earlier data's own days, so it says nothing that they are within its range.
	return outrun || areRecent(epochSeconds(c.Baseline.Quantiles[q1]), epochSeconds(c.Baseline.Quantiles[q99]))
}

// hold holds the fields of a column that would run off, and leaves those out of the checks on scored data.
// Ids that rise keep their keys, and dates their weekday and hour.
func (e *Encoding) hold(column int, use columnUse, isClock bool) {
	c := &e.Columns[column]
	keepsKeys := use.category != nil && (use.category.Kind != Categorical || !isClock)
	if use.number == nil && use.category == nil {
		return
	}
	for i := range e.Fields {
		f := &e.Fields[i]
		if f.Column != column || f.Held != nil || !f.Kind.dense() && (f.Kind != Categorical || keepsKeys) {
			continue
		}
		last := f.Mean
		if len(f.Edges) > 0 {
			last = f.Edges[len(f.Edges)-1]
		}
		if c.Baseline != nil && c.Baseline.Quantiles != nil {
			// The very last number may be a wrong one.
			last = max(c.Baseline.Quantiles[q99], last)
		}
		f.Held, c.Note = &last, noteHeld
	}
	if !keepsKeys {
		c.Baseline = nil
	} else if c.Baseline != nil {
		c.Baseline = new(*c.Baseline)
		c.Baseline.Quantiles, c.Baseline.Sizes = nil, nil
	}
}

// holdWhole is hold for a column of which nothing is read any more. Its weekday and hour stay those of its last date.
func (e *Encoding) holdWhole(column int, use columnUse) {
	e.hold(column, use, true)
	// The model of an earlier stream may have had no field for the date itself. Any date will then do.
	last := new(0.0)
	if i := slices.IndexFunc(e.Fields, func(f Field) bool { return f.Column == column && f.Held != nil }); i >= 0 {
		last = e.Fields[i].Held
	}
	for i := range e.Fields {
		if f := &e.Fields[i]; f.Column == column && (f.Kind == Weekday || f.Kind == Hour) && f.Held == nil {
			f.Held = last
		}
	}
	if c := &e.Columns[column]; c.Role == RoleFeature && e.HeldColumns()[column] {
		c.Note, c.Baseline = "held and no longer read, as it is "+noteArrival, nil
	}
}

// fieldsOf returns the fields of a table's column.
func (e *Encoding) fieldsOf(column int) []Field {
	return slices.DeleteFunc(slices.Clone(e.Fields), func(f Field) bool { return f.Kind == Sparse || f.Column != column })
}

// HeldColumns says which columns are features and yet are not read, as all their fields are held.
func (e *Encoding) HeldColumns() []bool {
	held := make([]bool, len(e.Columns))
	if !slices.ContainsFunc(e.Fields, func(f Field) bool { return f.Held != nil }) {
		return held
	}
	for i, read := range e.readColumns() {
		held[i] = e.Columns[i].Role == RoleFeature && !read
	}
	return held
}
