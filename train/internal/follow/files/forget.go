package files

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/storage/find"
)

// recall gives each forgotten file an entry again, once a new coordinator has listed the folder.
func (s *Source) recall() {
	c := s.cursor
	files := slices.SortedFunc(maps.Values(s.listed), func(a, b *file) int { return cmp.Compare(a.Modified, b.Modified) })
	var names []string
	for path := range c.entries {
		if s.listed[path] == nil {
			names, s.absent[path] = append(names, path), time.Now()
		}
	}
	for _, f := range files {
		names = append(names, f.Path)
	}
	s.stale = c.summary.recognize(names)
	if len(s.stale) > 0 {
		// Some of the files have gone, and may only have been renamed.
		s.droppedAtLeast = c.Horizon
	}
	for _, bucket := range c.summary.names {
		for path := range bucket {
			if _, known := c.entries[path]; known {
				continue
			}
			f := s.listed[path]
			e := entry{Path: path, Version: f.Version, State: unknown}
			if f.Modified > c.Forgotten {
				// It has changed since it was forgotten, and so must differ from its entry.
				e.Version = find.Version{ID: f.ID, Size: -1}
			} else if f.Size == 0 {
				e.State = whole
			}
			if _, owned := c.byID[f.ID]; owned {
				e.Version.ID = find.ID{}
			}
			c.set(e)
		}
	}
	for _, f := range files {
		s.review(f)
	}
	s.recalled = true
}

// finish completes a change: it moves the marks, and keeps the cursor within its bounds.
func (s *Source) finish(d *draft, now time.Time) {
	t := &d.Totals
	oldest, oldestDate := s.oldestWaiting(d, now)
	if s.failure == nil {
		window := int64(s.config.Options.Late)
		t.Mark = max(t.Mark, min(t.Newest, oldest+window))
		// Dated folders are copied or written in any order, so those of one burst must not make each other late.
		const longestBurst = 10 * time.Minute
		calm := s.lastNews.Add(s.limits.burst)
		if now.Before(calm) && now.Sub(s.burstBegan) < min(s.config.Options.Late, longestBurst) {
			s.wake(calm)
		} else {
			t.DateMark, s.burstBegan = max(t.DateMark, min(t.NewestDate, oldestDate+window-1)), now
		}
	}
	var due bool
	for path, since := range s.absent {
		if _, put := d.puts[path]; !put && !s.cursor.recent[path] && now.Sub(since) >= s.limits.grace {
			d.Drop = append(d.Drop, path)
			// Files that are deleted one by one are dropped many at a time.
			due = due || now.Sub(since) >= s.limits.grace*5/4
		}
	}
	if !due && len(d.Put) == 0 {
		d.Drop = nil
	}
	past := func(path string) int64 {
		// A time in the future says nothing of other files.
		if modified := s.cursor.entries[path].Version.Modified; !inFuture(modified, now) {
			return modified
		}
		return 0
	}
	for _, path := range d.Drop {
		t.Dropped = max(t.Dropped, min(past(path), oldest-1))
	}
	d.Forget = s.surplusEntries(d)
	last := s.cursor.summary.last
	for _, path := range d.Forget {
		last.add(path)
		t.Forgotten = max(t.Forgotten, past(path))
	}
	t.Horizon = max(t.Horizon, min(t.Forgotten, oldest-1))
	if last != s.cursor.summary.last {
		d.Last = &last
	}
	d.Buckets = s.cursor.summary.update(d.Forget, d.Drop, s.stale)
}

// inFuture allows for a clock that is a little ahead.
func inFuture(at int64, now time.Time) bool { return at > now.Add(time.Minute).UnixNano() }

// oldestWaiting returns the least time and the least end of a folder's date among the files that have yet to be judged late or not.
func (s *Source) oldestWaiting(d *draft, now time.Time) (modified, date int64) {
	modified = now.UnixNano()
	date = modified
	for path, f := range s.waiting {
		if e, _ := d.entry(path); e.Taken > 0 || e.Version == f.Version || f.trouble != "" || !s.holdsBack(f, now) {
			continue
		}
		modified = min(modified, f.Modified)
		if f.period.end != 0 {
			date = min(date, f.period.end)
		}
	}
	return modified, date
}

// surplusEntries returns the oldest of the stored entries that are past the limit. Those of files with rows still to come stay,
// and so do those of files that have grown, as long as they are no more than half.
func (s *Source) surplusEntries(d *draft) (paths []string) {
	count := len(s.cursor.recent)
	for _, e := range d.Put {
		if !s.cursor.recent[e.Path] {
			count++
		}
	}
	if count <= s.limits.recent {
		return nil
	}
	// Forgetting some more spares most changes the sorting.
	count -= s.limits.recent - s.limits.recent/32
	entries, grown := s.cursor.stored(), 0
	for _, e := range entries {
		if e.Grew {
			grown++
		}
	}
	for _, e := range entries {
		_, put := d.puts[e.Path]
		switch {
		case len(paths) == count:
			return paths
		case put, s.waiting[e.Path] != nil && s.waiting[e.Path].trouble == "":
		case e.Grew && 2*grown <= s.limits.recent && s.listed[e.Path] != nil:
		default:
			paths = append(paths, e.Path)
			if e.Grew {
				grown--
			}
		}
	}
	return paths
}
