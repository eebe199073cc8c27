package dataset

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// unitResult is what a unit holds. If Failure is set, the rest is not.
type unitResult struct {
	Failure *failure `json:",omitempty"`
	// Start is the offset of the first row, if that was guessed. The first range's lines then count from there.
	Start        int64
	Ranges       []rangeResult
	BadRows      int64
	FirstBadRows []RowError
	Digest       *feature.Digest
	Survey       *feature.Survey
}

// rangeResult is what a range holds.
type rangeResult struct {
	Stamp   Stamp
	Content Content
	// Checked is as in [Description].
	Checked []bool `json:",omitempty"`
	Splits  []Split
	End     source.Position
}

// unitScanner reads the rows of one unit.
type unitScanner struct {
	*Executor
	bad badRows
	// Of watcher and checker, one is nil.
	watcher *feature.Watcher
	checker *feature.Checker
	// encoder is nil if the setup has no encoding.
	encoder *feature.Encoder
	encoded feature.Rows
	record  source.Record

	// The rest belongs to the current range.
	file   source.File
	in     *source.Reader
	wanted []bool
	label  int
	// start is where the rows began. While unsure is set, that is a guess which no row has borne out.
	start  source.Position
	unsure bool
}

// knownRows counts the unit's rows that are known without reading them, which are those of Parquet.
func (u *unit) knownRows() (rows int64) {
	for _, r := range u.Ranges {
		for _, group := range r.Groups {
			rows += group.Rows
		}
	}
	return rows
}

func (e *Executor) scanUnit(ctx context.Context, u *unit) (*unitResult, error) {
	after := cmp.Or(u.After, &preceding{})
	s := &unitScanner{Executor: e, bad: badRows{limit: e.Options.MaxBadRows, count: after.BadRows, first: slices.Clip(after.FirstBadRows)}}
	if e.Learn {
		s.watcher = e.learner.NewWatcher(u.Number, u.Share)
		s.watcher.Expect(u.knownRows())
	} else {
		s.checker = feature.NewChecker(e.Encoding, nil)
	}
	result := &unitResult{Ranges: make([]rangeResult, len(u.Ranges))}
	for i := range u.Ranges {
		r, found := &u.Ranges[i], &result.Ranges[i]
		var err error
		if found.Stamp, err = seeListed(ctx, r.File.source(e.Layouts), r.File.Stamp); err != nil {
			return nil, err
		}
		s.unsure = i == 0 && u.guessed()
		if err := s.scanRange(ctx, r, &after.Position, found); err != nil {
			failure, err := asFailure(ctx, err)
			return &unitResult{Failure: failure}, err
		}
		if i == 0 {
			result.Start = s.start.Offset
		}
	}
	result.BadRows, result.FirstBadRows = s.bad.count-after.BadRows, s.bad.first[len(after.FirstBadRows):]
	if e.Learn {
		result.Digest = s.watcher.Digest()
	} else {
		result.Survey = s.checker.Survey()
	}
	return result, nil
}

// begin makes a range's file the current one.
func (s *unitScanner) begin(r *fileRange) (err error) {
	file := r.File.source(s.Layouts)
	if s.Encoding != nil {
		if file.Layout != s.file.Layout {
			if s.encoder, err = feature.NewEncoder(s.Encoding, file, true); err != nil {
				return err
			}
		}
		s.wanted, s.label = s.encoder.Wanted(), s.encoder.LabelCell()
	}
	s.file = file
	if s.Learn {
		// The watcher wants every column that the encoder does.
		s.watcher.Begin(r.Number, file.Layout)
		s.wanted, s.label = s.watcher.Wanted(), s.watcher.LabelCell()
	} else {
		s.checker.Begin(file.Path, s.encoder)
	}
	// The checksum of a Parquet file must cover the times that divide its rows, even if they are no feature.
	if cell, err := feature.FindColumn(file.Layout.Columns, s.Options.Time); s.Options.Time != "" && err == nil {
		s.wanted[cell] = true
	}
	return nil
}

// scanRange reads a range, whose first row is at the given position unless s is unsure.
func (s *unitScanner) scanRange(ctx context.Context, r *fileRange, first *source.Position, found *rangeResult) (err error) {
	if err := s.begin(r); err != nil {
		return err
	}
	if s.unsure {
		first = nil
	}
	if s.in, err = source.OpenRange(ctx, s.file, r.From, r.To, first, s.wanted, &found.Content); err != nil {
		return err
	}
	defer s.in.Close()
	if s.file.Layout.Format == source.Parquet {
		found.Checked = s.wanted
	}
	s.start = s.in.Position()
	cutter := splitCutter{fileRange: r, start: s.start}
	skipped := int64(0)
	for {
		whole := cutter.wantsItems()
		err := s.next(whole)
		if errors.Is(err, io.EOF) {
			break
		}
		if row, bad := errors.AsType[*RowError](err); bad && s.unsure {
			// This is probably the rest of a row that began before the range. If it is not, the leader will see the gap.
			s.start = s.in.Position()
			cutter.start, skipped = s.start, s.start.Line
			continue
		} else if bad {
			row.Line -= skipped
		}
		if err != nil {
			if err := s.bad.skip(err); err != nil {
				return err
			}
			continue
		}
		cutter.add(&s.record, feature.LabelNumber(&s.record, s.label, s.file.Layout.Decimal))
		if whole {
			cutter.addItems(countItems(&s.record, s.wanted))
		}
		if r.SplitBytes > 0 {
			cutter.mayCut(s.in.Position())
		}
	}
	found.End = s.in.Position()
	found.Splits = cutter.finish(found.End)
	found.End.Line -= skipped
	return nil
}

// next reads a usable row, with all its cells if whole is set, or returns an error as [source.Reader.Next] does.
func (s *unitScanner) next(whole bool) error {
	if whole || s.encoder != nil {
		s.in.Skim(0)
	} else {
		s.in.Skim(s.watcher.Needs())
	}
	if err := s.in.Next(&s.record); err != nil {
		return err
	}
	s.unsure = false
	if s.encoder != nil {
		s.encoded.Reset()
		if cause := s.encoder.Append(&s.encoded, &s.record); cause != "" {
			return &RowError{Path: s.file.Path, Line: s.record.Line, Cause: cause}
		}
	}
	if s.Learn {
		s.watcher.Watch(&s.record)
	} else {
		s.checker.Add(&s.record)
	}
	return nil
}

// countItems estimates how many items a record's lists and entries have, beyond one for each cell.
func countItems(r *source.Record, wanted []bool) int {
	items := len(r.Entries)
	for cell := range wanted {
		if !wanted[cell] {
			continue
		}
		between := true
		for _, b := range r.Cell(cell) {
			separator := b == source.ItemSeparator || b == '|' || b == ',' || b == ';' || b == ' '
			if separator && !between {
				items++
			}
			between = separator
		}
	}
	return items
}
