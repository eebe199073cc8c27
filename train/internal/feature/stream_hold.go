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
		if !isTime && !e.rises(column, use, seen) {
			continue
		}
		enc.hold(column, use, isTime || e.holdsClock(column, use))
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
	case namesID(name) || c.Entity != "" || otherDate.MatchString(name) && !c.Ascending:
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
	if seen.Numbers > 0 {
		return outrun
	}
	return areRecent(epochSeconds(c.Baseline.Quantiles[q1]), epochSeconds(c.Baseline.Quantiles[q99]))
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
