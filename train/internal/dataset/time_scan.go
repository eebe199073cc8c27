package dataset

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

const (
	// sampledLate is about how many of the latest rows are sampled to place the cut. That gives their number to within about 2%.
	sampledLate = 4096
	// A task reads whole splits, until it has timeTaskRows rows.
	timeTaskRows = 1 << 20
)

// timeTask reads the times of some splits.
type timeTask struct {
	// Data has just those splits and their files, and no layouts. Numbers has each split's index in all the data.
	Data    *Description
	Numbers []int
	Clock   clock
	// Rate is the share of the rows to sample, and Keep how many of the latest sampled rows to return.
	Rate float64
	Keep int64
	// From, if set, has the rows counted whose times are at least this.
	From *moment `json:",omitempty"`
}

// timeFindings is what the times of some splits have shown. Its size does not grow with their rows.
type timeFindings struct {
	Failure *failure `json:",omitempty"`
	Spans   []timeSpan
	// Latest has the latest times of the sampled rows, from the last.
	Latest []timeCount
	// Cells counts the cells of each kind, and Examples has the first of each.
	Cells    [timeMissing + 1]int64
	Examples [timeMissing + 1]timeExample
	// Shortest and Longest are the lengths of the cells that have a time.
	Shortest, Longest int
}

// timeSpan describes the rows of one split that have a time. Late counts those from the task's From on.
type timeSpan struct {
	_           struct{} `cbor:",toarray"`
	Rows, Late  int64
	First, Last moment
}

func (s *timeSpan) add(other timeSpan) {
	if other.Rows == 0 {
		return
	}
	if s.Rows == 0 || other.First.compare(s.First) < 0 {
		s.First = other.First
	}
	if s.Rows == 0 || other.Last.compare(s.Last) > 0 {
		s.Last = other.Last
	}
	s.Rows += other.Rows
	s.Late += other.Late
}

// timeCount counts the sampled rows of one time. Cell is how one of them writes it.
type timeCount struct {
	_    struct{} `cbor:",toarray"`
	Time moment
	Cell string
	Rows int64
}

// keepLatest merges equal times, and keeps just enough of the latest to have the given rows. The count of each one kept is whole.
func keepLatest(times []timeCount, rows int64) []timeCount {
	slices.SortStableFunc(times, func(a, b timeCount) int { return b.Time.compare(a.Time) })
	kept := times[:0]
	for _, t := range times {
		if last := len(kept) - 1; last >= 0 && kept[last].Time == t.Time {
			kept[last].Rows += t.Rows
		} else if rows > 0 {
			kept = append(kept, t)
		} else {
			break
		}
		rows -= t.Rows
	}
	return kept
}

func (f *timeFindings) merge(other *timeFindings, keep int64) {
	f.Spans = append(f.Spans, other.Spans...)
	f.Latest = keepLatest(append(f.Latest, other.Latest...), keep)
	for kind := range f.Cells {
		f.Cells[kind] += other.Cells[kind]
		f.Examples[kind] = cmp.Or(f.Examples[kind], other.Examples[kind])
	}
	f.noteLength(other.Shortest)
	f.noteLength(other.Longest)
}

func (f *timeFindings) noteLength(length int) {
	if length > 0 {
		f.Shortest, f.Longest = min(cmp.Or(f.Shortest, length), length), max(f.Longest, length)
	}
}

func (e *Executor) readTimes(ctx context.Context, task *timeTask) (*timeFindings, error) {
	d := *task.Data
	d.Layouts = e.Layouts
	found := &timeFindings{Spans: make([]timeSpan, len(d.Splits))}
	for i, split := range d.Splits {
		place := uint64(task.Numbers[i]) << 40
		err := d.eachTime(ctx, i, e.Encoding, task.Clock, func(c *fileClock, r *source.Record) {
			place++
			at, kind := c.read(r)
			if found.Cells[kind] == 0 {
				found.Examples[kind] = timeExample{d.Files[split.File].Path, source.Quote(r.Cell(c.cell))}
			}
			found.Cells[kind]++
			if kind == timeMissing {
				return
			}
			found.noteLength(len(r.Cell(c.cell)))
			row := timeSpan{Rows: 1, First: at, Last: at}
			if task.From != nil && at.compare(*task.From) >= 0 {
				row.Late = 1
			}
			found.Spans[i].add(row)
			if float64(compute.HashKey(place*compute.HashStep)>>11) < task.Rate*(1<<53) {
				found.Latest = append(found.Latest, timeCount{Time: at, Cell: source.Show(string(r.Cell(c.cell))), Rows: 1})
			}
			if int64(len(found.Latest)) > 4*task.Keep {
				found.Latest = keepLatest(found.Latest, task.Keep)
			}
		})
		if err != nil {
			failure, err := asFailure(ctx, err)
			return &timeFindings{Failure: failure}, err
		}
	}
	found.Latest = keepLatest(found.Latest, task.Keep)
	return found, nil
}

// timeTasks divides the splits with the given numbers among copies of a task.
func (d *Description) timeTasks(numbers []int, like timeTask) (tasks []Task) {
	var task *timeTask
	lastFile := 0
	for _, number := range numbers {
		if task == nil || task.Data.Rows >= timeTaskRows || len(task.Numbers) == mostUnitFiles {
			task = new(like)
			task.Data = &Description{BadRows: d.BadRows, Checked: d.Checked}
			tasks = append(tasks, Task{Times: task})
		}
		part, split := task.Data, d.Splits[number]
		if len(part.Files) == 0 || split.File != lastFile {
			part.Files, lastFile = append(part.Files, d.Files[split.File]), split.File
		}
		split.File = len(part.Files) - 1
		part.Splits = append(part.Splits, split)
		part.Rows += split.Rows
		task.Numbers = append(task.Numbers, number)
	}
	return tasks
}

// scanTimes runs a task on the splits with the given numbers.
func (s *Scanner) scanTimes(
	ctx context.Context, d *Description, enc *feature.Encoding, numbers []int, like timeTask,
) (*timeFindings, error) {
	found := &timeFindings{}
	if len(numbers) == 0 {
		return found, nil
	}
	err := stage[*timeFindings]{
		what:  "finding the latest rows by " + source.Show(like.Clock.Column),
		setup: &Setup{Encoding: enc, Layouts: d.Layouts},
		tasks: d.timeTasks(numbers, like),
		state: func() *timeFindings { return found },
		restore: func(earlier *timeFindings) error {
			*found = *earlier
			return nil
		},
		merge: func(_ int, r Result) error {
			if r.Times.Failure == nil {
				found.merge(r.Times, like.Keep)
			}
			return r.Times.Failure.err()
		},
	}.run(ctx, s)
	return found, orCancelled(ctx, err)
}

// CutByTime returns a copy of d with a [Cut], which sets about the given share of the rows apart: the latest by the options' Time.
//
// One reading of the time column places the cut. A second counts the rows after it, in just the splits that have rows on both sides.
func (s *Scanner) CutByTime(ctx context.Context, d *Description, enc *feature.Encoding, opts Options, share float64) (*Description, error) {
	column, err := d.timeColumn(enc, opts.Time)
	if err != nil {
		return nil, err
	}
	all := make([]int, len(d.Splits))
	for i := range all {
		all[i] = i
	}
	wanted := max(math.Round(share*float64(d.Rows)), 1)
	task := timeTask{Clock: clock{column, byValue}, Rate: min(sampledLate/wanted, 1), Keep: int64(min(wanted, sampledLate))}
	found, err := s.scanTimes(ctx, d, enc, all, task)
	if err != nil {
		return nil, err
	}
	if task.Clock.Order, err = found.order(column); err != nil {
		return nil, source.BadOption("time", err.Error())
	}
	if task.Clock.Order != byValue {
		if found, err = s.scanTimes(ctx, d, enc, all, task); err != nil {
			return nil, err
		}
	}
	first, err := found.firstLate(column, task.Keep)
	if err != nil {
		return nil, source.BadOption("time", err.Error())
	}
	cut := &Cut{Clock: task.Clock, Share: share, From: first.Time, FromCell: first.Cell, Untimed: found.Cells[timeMissing]}
	if err := s.countLate(ctx, d, enc, found.Spans, cut); err != nil {
		return nil, err
	}
	return d.withCut(cut, enc, opts), nil
}

// timeColumn returns the name of the stated column, since a number may mean another column in each file.
func (d *Description) timeColumn(enc *feature.Encoding, stated string) (string, error) {
	file := d.source(d.Splits[0].File)
	encoder, err := feature.NewEncoder(enc, file, true)
	if err != nil {
		return "", err
	}
	c, err := clock{Column: stated}.bind(enc, file, encoder)
	if err != nil {
		return "", err
	}
	name := file.Layout.Columns[c.cell]
	if c.cell == encoder.LabelCell() {
		return "", source.BadOption("time", fmt.Sprintf("column %s is the label", source.Show(name)))
	}
	if cell, err := encoder.FindCell(name); err == nil && cell == c.cell && !file.Layout.Unnamed {
		return name, nil
	}
	return stated, nil
}

// order judges how times that were read by value should be compared. It refuses those that cannot be.
func (f *timeFindings) order(column string) (timeOrder, error) {
	holds := "column " + source.Show(column) + " holds"
	numbers, dates, texts := f.Cells[timeNumber], f.Cells[timeDate], f.Cells[timeText]
	// Text of one length may be all digits by chance, but words among numbers of any length are mistakes.
	isText := texts > numbers+dates && (dates+numbers == 0 || f.Shortest == f.Longest)
	switch {
	case f.Cells[timeAmbiguous] > 0:
		return "", fmt.Errorf("%s %s, which can be read in two ways; set data.dates or data.decimal", holds, f.Examples[timeAmbiguous])
	case isText && f.Shortest == f.Longest:
		return byBytes, nil
	case isText:
		return byDigits, nil
	case texts > 0:
		other := cmp.Or(f.Examples[timeDate], f.Examples[timeNumber])
		return "", fmt.Errorf("%s %s, which cannot be put in order with %s (see data.missing)", holds, f.Examples[timeText], other)
	case numbers > 0 && dates > 0:
		return "", fmt.Errorf("%s both dates and numbers: %s and %s", holds, f.Examples[timeDate], f.Examples[timeNumber])
	}
	return byValue, nil
}

// firstLate returns the first time to hold out. Rows of one time stay together, so it takes the count that is nearer to the wanted one.
func (f *timeFindings) firstLate(column string, wanted int64) (timeCount, error) {
	var all timeSpan
	for _, span := range f.Spans {
		all.add(span)
	}
	switch {
	case all.Rows == 0:
		return timeCount{}, fmt.Errorf("column %s has no values", source.Show(column))
	case all.First == all.Last:
		return timeCount{}, fmt.Errorf("column %s has one value in all rows, so none is later than another", source.Show(column))
	}
	// The earliest time is always trained on.
	latest := slices.DeleteFunc(f.Latest, func(t timeCount) bool { return t.Time == all.First })
	if len(latest) == 0 {
		// Hardly any row is later than the earliest.
		return timeCount{Time: all.Last}, nil
	}
	var with int64
	for _, t := range latest {
		with += t.Rows
	}
	last := len(latest) - 1
	without := with - latest[last].Rows
	if with*without > wanted*wanted {
		return latest[last-1], nil
	}
	return latest[last], nil
}

// countLate fills in how many rows of each split are after a cut.
func (s *Scanner) countLate(ctx context.Context, d *Description, enc *feature.Encoding, spans []timeSpan, cut *Cut) error {
	cut.Late = make([]int64, len(spans))
	var divided []int
	for i, span := range spans {
		switch {
		case span.Rows == 0 || span.Last.compare(cut.From) < 0:
		case span.First.compare(cut.From) >= 0:
			cut.Late[i] = span.Rows
		default:
			divided = append(divided, i)
		}
	}
	counted, err := s.scanTimes(ctx, d, enc, divided, timeTask{Clock: cut.Clock, From: &cut.From})
	if err != nil {
		return err
	}
	for i, span := range counted.Spans {
		cut.Late[divided[i]] = span.Late
	}
	return nil
}
