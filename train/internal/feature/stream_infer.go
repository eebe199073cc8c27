package feature

import (
	"math"
	"regexp"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// A stream's encoding is learned from its first rows, and must serve for all that follow. Those rows may be few, and span only a moment.

// noteRises marks a column whose later numbers would all lie beyond its buckets.
const noteRises = "rises with the stream"

// noteArrival marks a folder's name that dates its files. No caller has it when a row is scored.
const noteArrival = "a folder's name that says when the rows arrived"

// smallSample is the number of rows below which ids may well not have repeated yet.
const smallSample = 5000

// shortSpan is a time within which the dates of a column lie only if they move with the stream, whatever it is called.
const shortSpan = 31 * secondsPerDay

// These match folded names.
var (
	entityName = regexp.MustCompile(`^(u|i|(user|item|customer|product|movie|video|song|track|article|ad|campaign|author|seller|sku))id$|` +
		`^(user|item|customer|product|movie|sku)$`)
	eventName = regexp.MustCompile(`^((event|request|req|impression|imp|row|record|message|msg|trace|log|transaction|order)?` +
		`(id|uuid|guid|no|number)|seq|sequence|offset)$`)
	clockName = regexp.MustCompile(`^(event)?(time|timestamp|ts|date|datetime)$`)
	// periodName matches the keys of folders such as dt=20260131 or year=2026/month=1.
	periodName = regexp.MustCompile(`^(dt|ds|ts|ymd|yyyymmdd|year|month|week|day|hour|hr|minute|.*date|(date)?time(stamp)?)$`)
	// otherDate matches dates that describe a user or an item, and not the event.
	otherDate = regexp.MustCompile(`birth|born|dob|signup|regist|join|since|release|launch|publish|expir|due|first|last|prev|account`)
)

// ForStream has the learner take its rows for the first of a stream.
func (l *Learner) ForStream() { l.stream = true }

// withUnseenClass gives a stream that has had only a yes, or only a no, one row of the other.
func (l *Learner) withUnseenClass(labels []*tally) []*tally {
	if !l.stream || len(labels) != 1 || l.roles.Task != "" && Task(l.roles.Task) != Binary {
		return labels
	}
	for _, pair := range [][2]string{{"0", "1"}, {"-1", "1"}, {"false", "true"}, {"f", "t"}, {"no", "yes"}, {"n", "y"}} {
		if side := slices.Index(pair[:], labels[0].key); side >= 0 {
			other := newLabelCounts()
			other.add([]byte(pair[1-side]), source.Point, nil)
			return append(labels, other.commonest()...)
		}
	}
	return labels
}

// suitStream revises the verdict on a column whose kind is not stated. Ids get keys even if they have yet to repeat,
// and what only rises gets no buckets and no slope: the model follows the passing time by learning all along.
func (l *Learner) suitStream(column int, p *profile, v verdict) verdict {
	if v.empty || v.vector != nil || len(v.fields) > 0 && (v.fields[0].Kind == List || v.fields[0].Kind == Map) {
		return v
	}
	if l.enc.Columns[column].datesFiles(v.fields) {
		return verdict{note: noteArrival}
	}
	name := source.FoldName(l.enc.Columns[column].Name)
	if len(v.fields) > 0 && v.fields[0].Kind == Time {
		return l.suitDates(column, p, v)
	}
	small := len(l.sample.rows) < smallSample
	numeric := len(v.fields) > 0 && v.fields[0].Kind == Numeric && v.fields[0].Unit == ""
	whole := p.fractions == 0 && len(p.numbers) == len(p.cells)
	switch {
	case entityName.MatchString(name) && p.fractions == 0:
		return p.categorical("ids")
	case l.isTime(column) || !namesID(name) && len(p.numbers) == len(p.cells) && runsWithClock(name, p.numbers):
		return verdict{note: noteRises}
	case v.fields == nil && small && !eventName.MatchString(name) && !namesIndex(name) && !l.hasNoName(column) && !p.ascends():
		if len(p.numbers) == len(p.cells) && !p.onlyIDs() && !namesID(name) {
			return p.numeric(l.roles.Buckets)
		}
		return p.categorical("")
	case !numeric || !whole:
		return v
	case namesID(name) && !eventName.MatchString(name) && (small || p.distinct < len(p.numbers)):
		return p.categorical("ids")
	case p.ascends() && 2*p.distinct > len(p.numbers):
		return verdict{note: noteRises}
	case p.ascends():
		return p.categorical(noteRises)
	}
	return v
}

// datesFiles reports whether a column with these fields is the date of a folder, or a part of that date.
func (c Column) datesFiles(fields []Field) bool {
	isDate := func(f Field) bool { return f.Kind == Time || f.Kind == Weekday }
	return c.Folder && (periodName.MatchString(source.FoldName(c.Name)) || slices.ContainsFunc(fields, isDate))
}

// namesID reports whether a folded name ends as those of ids do, and is no plain word that ends so.
func namesID(name string) bool {
	return hasSuffix(name, "id") && !hasSuffix(name, "paid", "valid", "bid", "grid", "acid", "humid", "liquid", "solid")
}

// isTime reports whether data.time names a column.
func (l *Learner) isTime(column int) bool {
	found, err := findColumn(l.enc.names(), l.roles.Time)
	return l.roles.Time != "" && err == nil && found == column
}

// suitDates leaves a column that dates the events only its weekday and hour, which come round again.
func (l *Learner) suitDates(column int, p *profile, v verdict) verdict {
	var seconds []float64
	for _, c := range p.cells {
		if x, verdict := c.date(source.Orders{Plain: v.fields[0].Dates, Dotted: v.fields[0].DottedDates}); verdict == source.Valid {
			seconds = append(seconds, x)
		}
	}
	if l.isTime(column) || followsClock(source.FoldName(l.enc.Columns[column].Name), seconds) {
		v.fields, v.note = v.fields[1:], "without the date itself, which "+noteRises
	}
	return v
}

// runsWithClock is followsClock for numbers, which must be counts of the time since 1970.
func runsWithClock(name string, numbers []float64) bool {
	var seconds []float64
	for _, x := range numbers {
		if s := epochSeconds(x); isRecent(s) {
			seconds = append(seconds, s)
		}
	}
	return 20*len(seconds) >= 19*len(numbers) && followsClock(name, seconds)
}

// areRecent reports whether a range of seconds could be that of a log, and is not spread over a lifetime.
func areRecent(low, high float64) bool { return isRecent(low) && high-low < 10*365*secondsPerDay }

// followsClock tells the times of a stream's events, in its order, from others such as birthdays.
// They lie close together, are recent, or rise.
func followsClock(name string, seconds []float64) bool {
	const fewest = 8
	if len(seconds) == 0 || clockName.MatchString(name) {
		return len(seconds) > 0
	}
	// The ends are left out, as a few times may be wrong.
	bounds := func(some []float64) (low, high float64) {
		sorted := slices.Sorted(slices.Values(some))
		return sorted[len(sorted)/20], sorted[len(sorted)-1-len(sorted)/20]
	}
	if low, high := bounds(seconds); high-low <= shortSpan || !otherDate.MatchString(name) && areRecent(low, high) {
		return true
	}
	if len(seconds) < fewest {
		return false
	}
	_, early := bounds(seconds[:len(seconds)/3])
	late, _ := bounds(seconds[len(seconds)-len(seconds)/3:])
	return early < late
}

// leaveRoom adds buckets above each amount's largest number, each twice as wide as the last, so that a count which grows for a year is
// still told apart. For the same reason whole numbers of another size no longer count as being in another unit.
// The earlier buckets keep their keys.
func (e *Encoding) leaveRoom() {
	const doublings = 16
	for i := range e.Fields {
		f := &e.Fields[i]
		if f.Kind != Numeric || f.Held != nil || f.Booleans || f.holdsTimes() {
			continue
		}
		c := &e.Columns[f.Column]
		if c.Baseline == nil || c.Baseline.Quantiles == nil {
			continue
		}
		if !slices.ContainsFunc(c.Baseline.Quantiles[:], func(x float64) bool { return x != math.Trunc(x) }) {
			c.Baseline = new(*c.Baseline)
			c.Baseline.Sizes = nil
		}
		edge := 2 * c.Baseline.Quantiles[q100]
		if edge <= 0 {
			edge = 1
		}
		// The model of an earlier stream has these buckets already.
		if edge > largest || len(f.Edges) > 0 && f.Edges[len(f.Edges)-1] >= edge {
			continue
		}
		f.Edges = slices.Clip(f.Edges)
		for range doublings {
			f.Edges = append(f.Edges, edge)
			edge *= 2
		}
	}
}
