package files

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage/find"
)

// listing is the folder as it is known now. None of it is stored.
type listing struct {
	listed map[string]*file
	// waiting has the listed files that differ from their entries, and names the paths of each file on a disk.
	waiting map[string]*file
	names   map[find.ID][]string
	// withheld has the listed files that have been named for rows that do not count.
	withheld map[string]*file
	// absent has since when each entry's file has not been listed.
	absent map[string]time.Time
	// vanished has the files that went while they were waiting, and strays those that were then found under names that are not followed.
	vanished []*file
	strays   map[string]bool
}

func newListing() listing {
	return listing{
		listed: map[string]*file{}, waiting: map[string]*file{}, names: map[find.ID][]string{}, absent: map[string]time.Time{},
		strays: map[string]bool{}, withheld: map[string]*file{},
	}
}

// file is one that is listed.
type file struct {
	find.Sighting
	hash   uint64
	period period
	// since is when it last changed, and arrived when the oldest of what has not been taken of it came.
	since, arrived time.Time
	// retry is when it may be read again after a failure. trouble says why it cannot be taken, once that has lasted.
	retry   time.Time
	trouble string
	// unfit says that this version could not be read, so it is no backlog.
	unfit bool
	// rested is when it may be read again if it changes, so that a large one that keeps changing does not take all the time.
	rested time.Time
	// successor says that its name had long been absent, so an entry of that name may be another file's.
	successor bool
	// reused says that its name had been absent for a shorter time, so only its rows can tell.
	reused bool
}

// oldestTime is the earlier of the two times by which a user may choose files to delete.
func (f *file) oldestTime() int64 { return min(f.Modified, f.Changed.UnixNano()) }

// compareAge orders files by their folders' dates, and then by their own times.
func compareAge(a, b *file) int {
	return cmp.Or(
		cmp.Compare(cmp.Or(a.period.start, a.Modified), cmp.Or(b.period.start, b.Modified)),
		cmp.Compare(a.Modified, b.Modified), cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
}

// holdsBack reports whether a waiting file must not be deleted or made late. One that may never be taken does so only for a time.
func (s *Source) holdsBack(f *file, now time.Time) bool {
	return f.trouble == "" && !f.Uncommitted || now.Sub(f.since) < s.config.Options.Late
}

func (s *Source) absorb(news find.News, now time.Time) {
	for _, path := range news.Gone {
		s.unlist(path, now)
	}
	for _, seen := range news.Seen {
		delete(s.strays, seen.Path)
		s.list(seen, now)
	}
	for path := range s.strays {
		f := s.listed[path]
		version, err := find.Stat(path)
		if err != nil || version.ID != f.ID || s.waiting[path] == nil && now.Sub(f.since) > s.limits.grace {
			delete(s.strays, path)
			s.unlist(path, now)
		} else if version != f.Version {
			s.list(find.Sighting{Path: path, Version: version, Changed: now}, now)
			s.due = time.Time{}
		}
	}
}

func (s *Source) list(seen find.Sighting, now time.Time) {
	f := s.listed[seen.Path]
	if f != nil && f.ID != seen.ID {
		s.unlist(seen.Path, now)
		f = nil
	}
	switch {
	case f == nil:
		f = &file{hash: hashPath(seen.Path), period: periodOf(seen.Path), since: now}
		if seen.Changed.Before(now) {
			f.since = seen.Changed
		}
		s.listed[seen.Path] = f
		if seen.ID != (find.ID{}) {
			s.names[seen.ID] = append(s.names[seen.ID], seen.Path)
		}
		if since, was := s.absent[seen.Path]; was {
			f.successor, f.reused = now.Sub(since) > s.limits.grace, now.Sub(since) > s.limits.gap
		}
		delete(s.absent, seen.Path)
	case f.Version != seen.Version:
		f.since, f.unfit = now, false
	}
	f.Sighting, f.retry = seen, time.Time{}
	if !seen.Placed {
		f.retry = f.rested
	}
	s.review(f)
}

func (s *Source) unlist(path string, now time.Time) {
	f := s.listed[path]
	if f == nil {
		return
	}
	if s.waiting[path] != nil && f.Size > 0 && f.trouble == "" && !f.Uncommitted {
		f.retry, s.vanished = now, append(s.vanished, f)
	}
	delete(s.listed, path)
	delete(s.withheld, path)
	delete(s.waiting, path)
	if _, known := s.cursor.entries[path]; known {
		s.absent[path] = now
	}
	others := slices.DeleteFunc(s.names[f.ID], func(other string) bool { return other == path })
	s.names[f.ID] = others
	if len(others) == 0 {
		delete(s.names, f.ID)
	}
	// Another name of the file may now be its only one.
	for _, other := range others {
		s.review(s.listed[other])
	}
}

// secondName reports whether another name stands for the same new file. One with folder columns comes first, and not a link to it.
func (s *Source) secondName(f *file) bool {
	before := func(a, b string) int { return cmp.Or(strings.Count(b, "=")-strings.Count(a, "="), cmp.Compare(a, b)) }
	names := s.names[f.ID]
	return len(names) > 1 && slices.MinFunc(names, before) != f.Path
}

// review decides whether a file is waiting.
func (s *Source) review(f *file) {
	e, known := s.cursor.entries[f.Path]
	delete(s.withheld, f.Path)
	if e.State.withheld() {
		s.withheld[f.Path] = f
	}
	if known && e.Version == f.Version && e.State != partial {
		delete(s.waiting, f.Path)
		f.trouble = ""
		return
	}
	if s.waiting[f.Path] == nil {
		s.waiting[f.Path], f.arrived = f, f.since
	}
}
