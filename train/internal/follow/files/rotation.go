package files

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage/find"
)

// Log rotation brings rows that were taken back in another file: a compressed one, or the copy of a log that is then truncated.
// Its name says little, as it may be renamed twice between two looks. So names only suggest originals, and the content decides.

// compressed goes by a name, which may be that of an entry that was set aside.
func compressed(name string) bool {
	name, _, _ = strings.Cut(name, "\x00")
	return slices.Contains([]string{".gz", ".zst", ".bz2", ".xz"}, path.Ext(name))
}

// stems returns the paths that a file may be named after, such as app.log and app.log.1 for app.log.1.gz.
func stems(file string) (paths []string) {
	for i := strings.LastIndexByte(file, '/') + 2; i < len(file); i++ {
		if file[i] == '.' || file[i] == '-' {
			paths = append(paths, file[:i])
		}
	}
	return paths
}

// mayCopy reports whether a file's name allows it to be a copy of a log.
func mayCopy(file, log string) bool { return compressed(file) || slices.Contains(stems(file), log) }

// latestCopies returns the last few files in the folder of a log on a disk that may be copies of it, newest first.
func latestCopies(log string) (paths []string) {
	const most = 8
	// A folder that cannot be read has none.
	entries, _ := os.ReadDir(path.Dir(log))
	modified := map[string]int64{}
	for _, e := range entries {
		file := path.Join(path.Dir(log), e.Name())
		if !mayCopy(file, log) {
			continue
		}
		if version, err := find.Stat(file); err == nil {
			paths, modified[file] = append(paths, file), version.Modified
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(modified[b], modified[a]) })
	return paths[:min(len(paths), most)]
}

// departed reports whether an entry's file is no longer listed under any name.
func (s *Source) departed(e entry) bool {
	if e.Version.ID == (find.ID{}) {
		return e.Vacated || s.listed[e.Path] == nil
	}
	return len(s.names[e.Version.ID]) == 0
}

// originals returns the entries that a file may be a copy of: those that it is named after and, if it is compressed, the recent ones
// of plain files that have gone. A file that has an entry of its own is no copy.
func (s *Source) originals(d *draft, f *file) (found []entry) {
	own, _ := d.entry(f.Path)
	if f.Size == 0 || own.Taken > 0 && !own.Vacated && own.Version.ID == f.ID {
		return nil
	}
	for _, stem := range stems(f.Path) {
		if e, _ := d.entry(stem); e.Taken > 0 {
			found = append(found, e)
		}
	}
	if !compressed(f.Path) {
		return found
	}
	consider := func(name string) {
		if compressed(name) {
			return
		}
		if e, _ := d.entry(name); e.Taken > 0 && s.departed(e) {
			found = append(found, e)
		}
	}
	for name := range s.cursor.recent {
		consider(name)
	}
	for name := range d.puts {
		consider(name)
	}
	return found
}

// traceCopy has a taking go on from the entry of the file that its own is a copy of, if there is one.
// It returns false if that cannot be told yet.
func (s *Source) traceCopy(ctx context.Context, d *draft, t *taking) bool {
	f, originals := t.file, s.originals(d, t.file)
	if t.was.Taken == 0 || len(originals) > 0 {
		// The rest of a file is taken before its copy is judged, or both would bring it.
		unfinished := func(stem string) bool {
			other := s.waiting[stem]
			e, known := d.entry(stem)
			return other != nil && other.trouble == "" && (!known || e.Version.ID == other.ID)
		}
		if slices.ContainsFunc(stems(f.Path), unfinished) && s.putOff(f, t.now) {
			return false
		}
	}
	if len(originals) == 0 {
		return true
	}
	alone := &taking{source: s, data: t.data, file: f, now: t.now}
	alone.run(ctx)
	if alone.entry.Lead == 0 && alone.err != nil {
		s.record(d, nil, alone)
		return false
	}
	// A file that has replaced another may also be a longer copy of that one.
	originals = slices.DeleteFunc(append(originals, t.was), func(e entry) bool { return e.Taken == 0 || e.Lead != alone.entry.Lead })
	slices.SortFunc(originals, func(a, b entry) int { return cmp.Compare(b.Taken, a.Taken) })
	for _, e := range originals {
		tried := &taking{source: s, data: t.data, file: f, now: t.now, was: e}
		tried.run(ctx)
		// A log may have been taken further than its copy goes, just before it was truncated. That copy is then named as changed.
		if tried.differs && e.State != changed {
			continue
		}
		t.was, t.mayBeNew = e, true
		if e.Path != f.Path && e.Version.ID != (find.ID{}) && s.departed(e) {
			d.vacate(e)
		}
		break
	}
	return true
}

// awaitsCopy reports whether a file that has taken another's name should wait, as a copy may yet show that the other was rotated.
func (s *Source) awaitsCopy(f *file, now time.Time) bool {
	for name, other := range s.waiting {
		if other != f && other.trouble == "" && mayCopy(name, f.Path) {
			return s.putOff(f, now)
		}
	}
	return false
}

// putOff leaves a file for a later round, unless it has waited long already.
func (s *Source) putOff(f *file, now time.Time) bool {
	if now.Sub(f.arrived) >= s.config.Options.Quiet+s.limits.patience {
		return false
	}
	f.retry = now.Add(s.limits.poll)
	s.wake(f.retry)
	return true
}
