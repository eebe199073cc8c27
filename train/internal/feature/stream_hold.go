package feature

import (
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// noteHeld marks a column that [Encoding.ForStream] has held.
const noteHeld = "held at its last value, as it rises with the stream"

// ForStream returns an earlier model's encoding for a stream, given a survey of its first rows and data.time.
// It also returns the survey's refusal of the columns that are still read.
//
// The network has inputs for the buckets and the slope of a column that only rises, and later rows would run off them.
// So such a column is held at the last number that the model has seen, and the model goes on from the scores that it had then.
func (e *Encoding) ForStream(survey *Survey, time string) (enc *Encoding, refusal error) {
	enc = new(*e)
	enc.Columns, enc.Fields = slices.Clone(e.Columns), slices.Clone(e.Fields)
	named, err := findColumn(e.names(), time)
	rest := *survey
	for column, use := range e.columnUses() {
		if isTime := time != "" && err == nil && column == named; !isTime && !e.rises(column, use, survey) {
			continue
		}
		if enc.hold(column, use) {
			name := e.Columns[column].Name
			rest.Mismatches = slices.DeleteFunc(slices.Clone(rest.Mismatches), func(m mismatch) bool { return m.Column == name })
		}
	}
	if slices.ContainsFunc(enc.Fields, func(f Field) bool { return f.Held != nil }) {
		enc.leaveVersion1(e)
		enc.Version = heldVersion
	}
	enc.leaveRoom()
	return enc, rest.Refusal()
}

// rises reports whether a column is a clock or a counter, by what the earlier data and the stream's first rows show of it.
func (e *Encoding) rises(column int, use columnUse, survey *Survey) bool {
	c, f := e.Columns[column], use.number
	name := source.FoldName(c.Name)
	if f == nil {
		// Times that many rows share were taken for ids.
		return use.category != nil && use.category.Numbers && c.Note == "ids" && clockName.MatchString(name)
	}
	times := f.Kind == Time || f.holdsTimes()
	if c.Baseline == nil || c.Baseline.Quantiles == nil {
		return times
	}
	q := c.Baseline.Quantiles
	times = times || !namesID(name) && isRecent(epochSeconds(q[q1])) && isRecent(epochSeconds(q[q99]))
	outrun := column < len(survey.Columns) && 2*survey.Columns[column].OutOfRange > survey.Columns[column].Numbers
	return times && (outrun || c.Ascending || clockName.MatchString(name)) || outrun && c.Ascending
}

// hold holds the fields of a column that would run off, and reports whether that leaves none that is checked.
// Ids that rise keep their keys, and dates their weekday and hour.
func (e *Encoding) hold(column int, use columnUse) (unchecked bool) {
	c := &e.Columns[column]
	keepsKeys := use.category != nil && (use.category.Kind != Categorical || use.number != nil && !use.number.holdsTimes())
	if use.number == nil && use.category == nil {
		return false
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
	return !keepsKeys
}
