package files

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/dataset"
)

// record adds the outcome for a file to the change. It returns false if more of the file can be taken at once.
func (s *Source) record(d *draft, ranges *packer, t *taking) bool {
	f, e := t.file, t.entry
	f.rested = time.Now().Add(time.Duration(s.limits.rest) * t.took)
	// What was read may be another file that has taken the name meanwhile. The watcher will tell of that.
	replaced := errors.Is(t.err, errReplaced)
	if !storage.Remote(f.Path) {
		version, err := find.Stat(f.Path)
		replaced = err != nil || version.ID != f.ID
	}
	if replaced {
		f.retry = t.now.Add(time.Second)
		return true
	}
	if t.differs {
		s.recordChanged(d, t)
		return true
	}
	if t.err != nil {
		s.postpone(t)
		if len(t.parts) == 0 {
			return true
		}
	} else {
		f.trouble, f.unfit = "", false
	}
	if t.glued > 0 {
		d.Totals.Changed++
		d.Problems = append(d.Problems, fmt.Sprintf("%s: line %d was taken before it had an end, and has grown since. "+
			"What was added to that line does not count", f.Path, t.glued))
	}
	if e.Taken > 0 && (t.was.Taken == 0 || e.Lead != t.was.Lead) {
		s.recordNew(d, t)
	}
	if t.passedOver {
		s.tellOfEarlier(f)
	}
	if t.replacesEarlier && len(t.parts) > 0 {
		s.config.Note(fmt.Sprintf(earlierReplaced, f.Path))
	}
	if old, _ := d.entry(f.Path); old.State == late && (old.Version.ID == f.ID || len(s.names[old.Version.ID]) == 0) && !old.Vacated {
		d.Totals.Late--
		s.config.Note(f.Path + ": the file counts now, and is no longer late")
	}
	if !inFuture(f.Modified, t.now) {
		d.Totals.Newest = max(d.Totals.Newest, f.Modified)
	}
	if !inFuture(f.period.start, t.now) {
		d.Totals.NewestDate = max(d.Totals.NewestDate, f.period.start)
	}
	e.Vacated, f.successor, f.reused = false, false, false
	d.put(e)
	for _, p := range t.parts {
		ranges.add(p, t.found.Layout, f)
	}
	if t.err != nil {
		// All that is left came with the last write, and no more is read until the next has waited too.
		f.arrived = f.since
	}
	return e.State != partial || t.err != nil
}

// recordNew counts a file that has brought its first rows, or takes those out of the outcome if it is a copy.
func (s *Source) recordNew(d *draft, t *taking) {
	if original, found := d.twin(t.entry); found && t.err == nil {
		t.parts = nil
		const problem = "%s: the file has the same bytes as %s, whose rows have counted, so they do not count again"
		d.Problems = append(d.Problems, fmt.Sprintf(problem, t.file.Path, original))
		return
	}
	d.Totals.Files++
	s.compareColumns(d, t)
}

// compareColumns tells of the first file that lacks some features, and of the first that has some new column.
func (s *Source) compareColumns(d *draft, t *taking) {
	// Each key of a JSON object may be a new column.
	const most = 1000
	once := func(what string, names []string) bool {
		key := what + strings.Join(names, "\n")
		first := len(names) > 0 && !s.toldColumns[key] && len(s.toldColumns) < most
		if first {
			s.toldColumns[key] = true
		}
		return first
	}
	file := listed(t.file.Path)
	if !once(fmt.Sprint("layout with keys ", len(file.Keys)), t.found.Layout.Columns) {
		return
	}
	show := func(names []string) string {
		const shown = 8
		text := strings.Join(names[:min(len(names), shown)], ", ")
		if len(names) > shown {
			text += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		return strconv.Quote(text)
	}
	lacking, unknown := t.data.Differences(file, t.found)
	if once("lacking", lacking) {
		const problem = "%s: the file lacks %s. Its rows count with those values missing, as do those of later files like it"
		d.Problems = append(d.Problems, fmt.Sprintf(problem, file.Path, show(lacking)))
	}
	if once("unknown", unknown) {
		s.config.Note(fmt.Sprintf("%s: the model has no column for %s, which is ignored", file.Path, show(unknown)))
	}
}

func (s *Source) recordChanged(d *draft, t *taking) {
	f, e := t.file, t.entry
	if old := t.was.Version.ID; !t.mayBeNew && old != f.ID && (len(s.names[old]) > 0 || s.stray(t.was, f.Path, t.now)) {
		// The file that had this name was rotated, so this one may be new.
		f.successor = true
		s.wake(t.now)
		return
	}
	if !t.mayBeNew && t.was.Version.ID != f.ID && s.awaitsCopy(f, t.now) {
		return
	}
	if t.otherRows {
		f.successor = true
		s.wake(t.now)
		return
	}
	// A successor without rows has yet to show whether it is new.
	e.Vacated = t.mayBeNew && t.empty
	f.reused = f.reused && t.empty
	if !e.Vacated && !f.reused {
		if e.State != changed {
			d.Totals.Changed++
			d.Problems = append(d.Problems, describeChange(t))
		}
		e.State = changed
	} else if e.State == partial {
		e.State = whole
	}
	f.successor = false
	d.put(e)
}

// postpone sets when a file that failed is read again, and names it once it has had time to be finished.
func (s *Source) postpone(t *taking) {
	const longestWait = 10 * time.Minute
	f, quiet := t.file, s.config.Options.Quiet
	if _, ofFile := errors.AsType[*dataset.DataError](t.err); !ofFile {
		if _, ofOption := errors.AsType[*dataset.OptionError](t.err); !ofOption {
			s.outage = t.err
			return
		}
		t.err = fmt.Errorf("%s: %w", f.Path, t.err)
	}
	f.unfit = !errors.Is(t.err, errUnfinished) && !errors.Is(t.err, errHole)
	silent := t.now.Sub(f.since)
	switch named := quiet + s.limits.patience; {
	case silent < quiet:
		f.retry = f.since.Add(quiet)
	case silent < named:
		f.retry = f.since.Add(named)
	default:
		f.retry = t.now.Add(min(silent, longestWait))
	}
	s.wake(f.retry)
	if silent >= quiet+s.limits.patience || f.Placed && !errors.Is(t.err, errUnfinished) {
		trouble := s.describeTrouble(f, t.err)
		if f.trouble != trouble {
			s.config.Note("warning: " + trouble)
		}
		f.trouble = trouble
	}
}
