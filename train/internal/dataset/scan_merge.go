package dataset

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// ErrNoRows is the cause of a [DataError] for files that hold at most their headers.
var ErrNoRows = errors.New("the data has no rows")

// merged is what the first units of a reading have found.
type merged struct {
	Found *Description
	// Position is where the last range ended.
	Position source.Position
	Survey   *feature.Survey
	// Digest is set only in a journal. Otherwise the learner holds it.
	Digest *feature.Digest
}

// reading is one pass over all the rows of some files.
type reading struct {
	merged
	setup *Setup
	// learner is nil unless the setup says to learn.
	learner *feature.Learner
}

// read scans all the rows of some files, as a setup says. It fills in the setup's layouts.
func (s *Scanner) read(ctx context.Context, files []foundFile, setup Setup) (r *reading, err error) {
	r = &reading{merged: merged{Found: describeFiles(files), Survey: &feature.Survey{}}, setup: &setup}
	if err := r.prepare(files); err != nil {
		return nil, err
	}
	tasks := planUnits(r.Found, files, s.sizes)
	err = stage[merged]{
		what: r.name(), setup: r.setup, tasks: tasks, state: r.state, restore: r.restore,
		merge: func(task int, result Result) error { return r.merge(ctx, s, tasks[task].Unit, result.Unit) },
	}.run(ctx, s)
	switch d := r.Found; {
	case err != nil:
		return nil, err
	case d.Rows == 0 && d.BadRows > 0:
		return nil, &DataError{Path: files[0].Path, Err: errors.New("every row is bad; the first is " + d.FirstBadRows[0].Error())}
	case d.Rows == 0:
		return nil, &DataError{Path: files[0].Path, Err: ErrNoRows}
	}
	return r, nil
}

// describeFiles returns the description of some files that have not been read yet.
func describeFiles(files []foundFile) *Description {
	d := &Description{Version: version}
	layouts := map[*source.Layout]int{}
	for _, f := range files {
		if _, known := layouts[f.Layout]; !known {
			layouts[f.Layout] = len(d.Layouts)
			d.Layouts = append(d.Layouts, f.Layout)
		}
		d.Files = append(d.Files,
			File{Path: f.Path, Labels: f.Labels, FolderValues: f.FolderValues, Layout: layouts[f.Layout], Stamp: f.stamp})
	}
	return d
}

// prepare completes the setup, and names a file that does not fit before any is read.
func (r *reading) prepare(files []foundFile) (err error) {
	r.setup.Layouts = r.Found.Layouts
	if r.setup.Learn {
		if r.learner, err = feature.NewLearner(sourcesOf(files), r.setup.Options.roles()); err != nil {
			return err
		}
	}
	for i, f := range r.Found.Files {
		if f.Layout < len(r.setup.Examples) {
			continue
		}
		r.setup.Examples = append(r.setup.Examples, f)
		if enc := r.setup.Encoding; enc != nil {
			if _, err := feature.NewEncoder(enc, files[i].File, true); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reading) name() string {
	name := "scanning " + source.Show(storage.Base(r.Found.Files[0].Path))
	if more := len(r.Found.Files) - 1; more > 0 {
		name += " and " + counted(int64(more), "more file")
	}
	if r.setup.Learn && r.setup.Encoding != nil {
		name += " for bad rows"
	}
	return name
}

func (r *reading) state() merged {
	state := r.merged
	if r.learner != nil {
		state.Digest = r.learner.Digest()
	}
	return state
}

func (r *reading) restore(earlier merged) error {
	r.Found, r.Position, r.Survey = earlier.Found, earlier.Position, earlier.Survey
	if r.learner == nil {
		return nil
	}
	return r.learner.Add(earlier.Digest)
}

// merge takes the result of the next unit. If that may have been misled by not knowing the data before it, the unit is scanned again.
func (r *reading) merge(ctx context.Context, s *Scanner, u *unit, result *unitResult) error {
	if r.reliable(u, result) {
		r.countLinesFromTop(u, result)
		return r.add(u, result)
	}
	again := *u
	again.After = &preceding{Position: r.Position, BadRows: r.Found.BadRows, FirstBadRows: r.Found.FirstBadRows}
	return s.gather(ctx, r.setup, []Task{{Unit: &again}}, func(_ int, exact Result) error { return r.add(u, exact.Unit) })
}

// guessed reports whether a unit has to guess where its first row starts.
func (u *unit) guessed() bool {
	return u.After == nil && u.Ranges[0].From > 0 && u.Ranges[0].Groups == nil
}

// reliable reports whether a unit has found the rows, and the error if any, that one reading of all the data would.
func (r *reading) reliable(u *unit, result *unitResult) bool {
	if result.Failure != nil {
		return !u.guessed() && r.Found.BadRows == 0
	}
	if r.Found.BadRows+result.BadRows > r.setup.Options.MaxBadRows {
		return false
	}
	// A bad row may be a last one that was taken for totals.
	return !u.guessed() || result.Start == r.Position.Offset && (result.BadRows == 0 || !r.Position.SawTotal)
}

// countLinesFromTop completes the result of a unit that began within a file with what is known of that file's top.
func (r *reading) countLinesFromTop(u *unit, result *unitResult) {
	if !u.guessed() {
		return
	}
	for i := range result.FirstBadRows {
		if row := &result.FirstBadRows[i]; row.Path == u.Ranges[0].File.Path {
			row.Line += r.Position.Line
		}
	}
	first := &result.Ranges[0]
	first.End.Line += r.Position.Line
	if r.Position.SawTotal {
		first.End.SawTotal = true
		for i := range first.Splits {
			first.Splits[i].SawTotal = true
		}
	}
}

func (r *reading) add(u *unit, result *unitResult) error {
	if result.Failure != nil {
		return result.Failure.err()
	}
	d := r.Found
	for i, part := range result.Ranges {
		d.addRange(&u.Ranges[i], &part)
		r.Position = part.End
	}
	d.BadRows += result.BadRows
	named := slices.Concat(d.FirstBadRows, result.FirstBadRows)
	d.FirstBadRows = named[:min(len(named), namedBadRows)]
	r.Survey.Merge(result.Survey)
	if r.learner == nil {
		return nil
	}
	return r.learner.Add(result.Digest)
}

func (d *Description) addRange(r *fileRange, found *rangeResult) {
	f := &d.Files[r.Number]
	if r.From == 0 {
		f.Stamp = found.Stamp
	} else if f.Stamp != found.Stamp {
		// The parts come from several versions or copies of the file, so every machine must check its content.
		f.Stamp.Modified = 0
	}
	f.Content.add(found.Content)
	if r.Groups != nil && r.To > 0 {
		f.Cuts = append(f.Cuts, r.To)
	}
	for _, split := range found.Splits {
		f.Rows += split.Rows
		d.Rows += split.Rows
	}
	d.Splits = append(d.Splits, found.Splits...)
	if found.Checked != nil {
		if d.Checked == nil {
			d.Checked = map[int][]bool{}
		}
		d.Checked[f.Layout] = found.Checked
	}
}
