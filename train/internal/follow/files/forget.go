package files

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/storage/find"
)

// recall gives each forgotten file an entry again, once a new coordinator has listed the folder.
func (s *Source) recall() {
	c := s.cursor
	var keys []uint64
	for path := range c.entries {
		keys = append(keys, c.keysOf(path)...)
		if s.listed[path] == nil {
			s.absent[path] = time.Now()
		}
	}
	for path, f := range s.listed {
		keys = append(keys, keysOf(path, f.ID)...)
	}
	s.stale = c.summary.recognize(keys)
	if len(s.stale) > 0 {
		// Some of the files have gone, and may be delivered again.
		s.droppedAtLeast = c.Horizon
	}
	for path, f := range s.listed {
		if _, known := c.entries[path]; !known && slices.ContainsFunc(keysOf(path, f.ID), c.summary.has) {
			s.adopt(f)
		}
		s.review(f)
	}
	s.recalled = true
}

// adopt makes an entry for a file that the summary knows by its name or its identity.
func (s *Source) adopt(f *file) {
	c, keys := s.cursor, keysOf(f.Path, f.ID)
	if _, owned := c.byID[f.ID]; owned {
		// The file has an entry under another name, which will follow it. An entry of this name only keeps the name in the summary.
		if c.summary.has(keys[0]) {
			c.set(entry{Path: f.Path, State: unknown})
		}
		return
	}
	e := entry{Path: f.Path, Version: f.Version, State: unknown}
	if f.Modified > c.Forgotten {
		// It has changed since it was forgotten, and so must differ from its entry.
		e.Version = find.Version{ID: f.ID, Size: -1}
	} else if f.Size == 0 {
		e.State = whole
	}
	c.set(e)
	// If it was renamed or replaced, the summary lacks one of its keys.
	for _, key := range keys {
		if !c.summary.has(key) {
			c.summary.know(key)
			s.stale = append(s.stale, bucketOf(key))
		}
	}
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
	d.Drop = s.droppable(d, now)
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
	for _, path := range d.Forget {
		t.Forgotten = max(t.Forgotten, past(path))
	}
	t.Horizon = max(t.Horizon, min(t.Forgotten, oldest-1))
	d.Added, d.Buckets = s.cursor.summary.update(s.cursor.keysOf(d.Forget...), s.cursor.keysOf(d.Drop...), s.stale)
}

// droppable returns the forgotten files that have gone, once they would be late if they came back, or are too many to keep.
// Each one that is dropped changes whole buckets, so it is done now and then, for many at a time.
func (s *Source) droppable(d *draft, now time.Time) (paths []string) {
	if now.Sub(s.lastDrop) < s.limits.grace {
		return nil
	}
	s.lastDrop = now
	for path, since := range s.absent {
		if _, put := d.puts[path]; !put && !s.cursor.recent[path] && now.Sub(since) >= s.limits.grace {
			paths = append(paths, path)
		}
	}
	modified := func(path string) int64 { return s.cursor.entries[path].Version.Modified }
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(modified(a), modified(b)) })
	count := max(len(paths)-s.limits.departed, 0)
	for count < len(paths) && modified(paths[count]) < d.Totals.Mark-int64(s.config.Options.Late) {
		count++
	}
	return paths[:count]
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
