package files

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/dataset"
)

// round takes the oldest files that are ready, up to a bound.
func (s *Source) round(ctx context.Context, d *draft, ranges *packer, data dataset.Followed, now time.Time) error {
	s.traceVanished(d, now)
	ready := s.ready(now)
	slices.SortFunc(ready, compareAge)
	// Entries follow their files first, as a name may have passed from one file to another.
	ready = slices.DeleteFunc(ready, func(f *file) bool { return len(d.Put) >= arrivalFiles || !s.identify(ctx, d, f, data) })
	s.outage = nil
	for len(ready) > 0 && len(d.Put) < arrivalFiles && len(ranges.ranges) < arrivalRanges && s.outage == nil {
		var (
			batch   []*taking
			running errgroup.Group
		)
		for len(ready) > 0 && len(batch) < filesAtOnce {
			f := ready[0]
			ready = ready[1:]
			t := s.admit(ctx, d, f, data, now)
			if t == nil {
				continue
			}
			batch = append(batch, t)
			running.Go(func() error {
				t.run(ctx)
				return nil
			})
			if f.Size > s.limits.small {
				break
			}
		}
		_ = running.Wait() // Each keeps its own error.
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, t := range batch {
			if !s.record(d, ranges, t) {
				// Newer files wait for the rest of this one.
				s.due = time.Time{}
				return nil
			}
		}
	}
	return nil
}

// ready returns the waiting files that may be read now, and notes when the next will be.
func (s *Source) ready(now time.Time) (ready []*file) {
	for _, f := range s.waiting {
		if f.Unmarked || f.Uncommitted {
			continue
		}
		// The wait counts from the first change and not the last, so a file that never rests is read too.
		at := f.arrived.Add(s.config.Options.Quiet)
		if f.Placed {
			at = now
		}
		if f.retry.After(at) {
			at = f.retry
		}
		if at.After(now) {
			s.wake(at)
		} else {
			ready = append(ready, f)
		}
	}
	return ready
}

func (s *Source) wake(at time.Time) {
	if at.Before(s.due) {
		s.due = at
	}
}

// identify moves the entry of a file that was renamed. It reports whether the file needs reading, which a second name for one does not.
func (s *Source) identify(ctx context.Context, d *draft, f *file, data dataset.Followed) bool {
	owner, known := d.owner(f.ID)
	if !known {
		if s.secondName(f) {
			delete(s.waiting, f.Path)
			return false
		}
		return true
	}
	if owner.Path == f.Path {
		return true
	}
	if slices.Contains(s.names[f.ID], owner.Path) {
		delete(s.waiting, f.Path)
		return false
	}
	if f.ID.Born == 0 && owner.Version != f.Version {
		// Only the content can tell whether the inode has passed to a new file.
		t := &taking{source: s, data: data, file: f, was: owner}
		t.run(ctx)
		if t.differs || f.Size <= owner.Version.Size {
			return true
		}
	}
	d.move(owner, f.Path)
	return owner.Version != f.Version || owner.State == partial
}

// traceVanished names the files that went before they were taken. A log that was rotated to a name that is not followed is read there.
func (s *Source) traceVanished(d *draft, now time.Time) {
	s.vanished = slices.DeleteFunc(s.vanished, func(f *file) bool {
		if len(s.names[f.ID]) > 0 || s.listed[f.Path] != nil && f.ID == (find.ID{}) {
			return true
		}
		if owner, known := d.owner(f.ID); known && (owner.Version == f.Version && owner.State != partial || s.stray(owner, f.Path, now)) {
			return true
		}
		// Its new name may not have been seen yet.
		if now.Sub(f.retry) < s.limits.patience {
			return false
		}
		if s.listed[f.Path] == nil {
			d.Problems = append(d.Problems, f.Path+": the file went away before all of it was taken")
		}
		return true
	})
}

// stray looks for an entry's file near the path that it had, and lists it if it is there.
func (s *Source) stray(e entry, path string, now time.Time) bool {
	found := find.Renamed(path, e.Version.ID)
	version, err := find.Stat(found)
	if err != nil || found == path {
		return false
	}
	if s.listed[found] == nil {
		s.list(find.Sighting{Path: found, Version: version, Changed: now}, now)
		s.strays[found] = true
		s.wake(now)
	}
	return true
}

// admit returns how a file is to be read, or nil if it is not.
func (s *Source) admit(ctx context.Context, d *draft, f *file, data dataset.Followed, now time.Time) *taking {
	e, known := d.entry(f.Path)
	t := &taking{source: s, data: data, file: f, now: now, was: e, mayBeNew: e.Vacated || f.successor}
	if !s.traceCopy(ctx, d, t) {
		return nil
	}
	if t.was != e {
		return t
	}
	judged := entry{Path: f.Path, Version: f.Version}
	switch window := int64(s.config.Options.Late); {
	case known && e.State >= unknown && (!t.mayBeNew || f.Modified <= d.Totals.Forgotten):
		judged.State = refused
		if e.State == unknown && f.Revision != 0 && e.Version.Revision == f.Revision {
			judged.State = unknown
		} else if e.State == unknown {
			d.Totals.Changed++
			d.Problems = append(d.Problems, f.Path+": a file of this name seems to have been taken long ago, and this one is newer. "+
				"Its rows do not count again; write new rows to a new file"+holdsDeleting)
		}
	case e.Taken > 0, f.Size == 0:
		return t
	case f.Modified <= d.Totals.Dropped && d.Totals.Dropped != 0 && (!known || e.State == late):
		judged.State = refused
		if e.State != late {
			d.Totals.Late++
		}
		d.Problems = append(d.Problems, f.Path+": the file is late, and does not count: it is as old as files that were taken and "+
			"have gone, and may be one of them. If it is not, copy it to a new name and delete it"+holdsDeleting)
	case f.period.end != 0 && f.period.end <= d.Totals.DateMark-window:
		judged.State = late
		s.nameLate(d, f, e, lateFolder)
	case f.Modified < d.Totals.Mark-window && d.Totals.Mark != 0:
		judged.State = late
		s.nameLate(d, f, e, lateTime)
	default:
		return t
	}
	d.put(judged)
	return nil
}
