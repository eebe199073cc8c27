package files

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/storage/find"
)

// cursorVersion is that of a stored change or snapshot.
const cursorVersion = 1

// state says what becomes of a file's rows. The numbers are stored.
type state uint8

const (
	// whole says that all of the entry's version was taken, and partial that more of it is to come.
	whole state = iota
	partial
	// late files are judged again when they change.
	late
	// changed files count again only if they come to begin with what was taken.
	changed
	// unknown files were dealt with once, but how far is forgotten. refused ones are those of them that have been named since.
	unknown
	refused
)

// withheld reports whether a file in this state has been named for rows that do not count.
func (s state) withheld() bool { return s == late || s == changed || s == refused }

// entry is what is known of one file. It is stored as an array, so a new field needs a new version.
type entry struct {
	_       struct{} `cbor:",toarray"`
	Path    string
	Version find.Version
	State   state
	// Taken counts decoded bytes, or the rows of Parquet, and Lines the lines in those bytes.
	Taken, Lines int64
	// Sum is the checksum of those bytes, Edges that of their two ends if they are many, and Lead that of the first row.
	// Of Parquet, Sum and Lead are its fingerprint.
	Sum, Edges, Lead checksum
	// Tail is half the checksum of the last row of text.
	Tail uint32
	// Open says that the last line was taken without its end.
	Open bool
	// Grew says that rows were appended, so more are likely to be.
	Grew bool
	// Vacated says that the file was renamed, so the next one of this name may be new.
	Vacated bool
	// Order rises with each entry that is stored.
	Order int64
}

// totals are the cursor's numbers. Times count nanoseconds, and 0 is before all.
type totals struct {
	_                    struct{} `cbor:",toarray"`
	Files, Late, Changed int64
	Order                int64
	// Newest and NewestDate are those of the files that were taken. Mark and DateMark follow them, but never make a waiting file late.
	Newest, NewestDate, Mark, DateMark int64
	// Forgotten is the latest time of a file in the summary, and Horizon the same short of any file that was waiting.
	Forgotten, Horizon int64
	// Dropped is as Horizon, for the files that have left both the folder and the summary. A file that old may be one of them.
	Dropped int64
}

// change moves the cursor. A snapshot is the change that brings a new cursor to the same place.
type change struct {
	Version int     `cbor:"v"`
	Totals  totals  `cbor:"t"`
	Put     []entry `cbor:"p,omitempty"`
	// Forget moves entries to the summary, and Drop removes all trace of some.
	Forget []string `cbor:"f,omitempty"`
	Drop   []string `cbor:"d,omitempty"`
	// Buckets and Added change the summary.
	Buckets map[uint16]bucket `cbor:"b,omitempty"`
	Added   []uint64          `cbor:"a,omitempty"`
	// Problems are for the status.
	Problems []string `cbor:"x,omitempty"`
}

// cursor is a job's place in its files.
type cursor struct {
	totals
	// entries has those that are stored, whose paths are in recent, and in memory alone those of all other files in the folder.
	entries  map[string]entry
	recent   map[string]bool
	byID     map[find.ID]string
	bySum    map[checksum]string
	summary  summary
	problems []string
}

func newCursor() *cursor {
	return &cursor{entries: map[string]entry{}, recent: map[string]bool{}, byID: map[find.ID]string{}, bySum: map[checksum]string{}}
}

func decodeChange(data []byte) (change, error) {
	// The version is read alone, as the rest of another version may not decode.
	head, err := codec.Decode[struct {
		Version int `cbor:"v"`
	}](data)
	if err == nil && head.Version != cursorVersion {
		const other = "the job's place in its files has version %d, and this program reads version %d"
		return change{}, fmt.Errorf(other, head.Version, cursorVersion)
	}
	c, err := codec.Decode[change](data)
	if err != nil {
		return c, fmt.Errorf("the job's place in its files is damaged: %w", err)
	}
	return c, nil
}

func (c *cursor) apply(by change) {
	c.totals = by.Totals
	for _, e := range by.Put {
		c.reviseProblems(e)
		c.set(e)
		c.recent[e.Path] = true
	}
	for _, path := range by.Forget {
		delete(c.recent, path)
		c.summary.know(c.keysOf(path)...)
	}
	for _, path := range by.Drop {
		c.summary.disown(c.keysOf(path)...)
		c.unset(path)
		delete(c.recent, path)
	}
	c.summary.apply(by.Added, by.Buckets)
	c.problems = append(c.problems, by.Problems...)
	c.problems = c.problems[max(len(c.problems)-shownProblems, 0):]
}

// keysOf returns the keys in the summary of some entries.
func (c *cursor) keysOf(paths ...string) (keys []uint64) {
	for _, path := range paths {
		keys = append(keys, keysOf(path, c.entries[path].Version.ID)...)
	}
	return keys
}

func (c *cursor) set(e entry) {
	c.unset(e.Path)
	c.entries[e.Path], c.bySum[e.Sum] = e, e.Path
	if e.Version.ID != (find.ID{}) {
		c.byID[e.Version.ID] = e.Path
	}
}

func (c *cursor) unset(path string) {
	if id := c.entries[path].Version.ID; c.byID[id] == path {
		delete(c.byID, id)
	}
	if sum := c.entries[path].Sum; c.bySum[sum] == path {
		delete(c.bySum, sum)
	}
	delete(c.entries, path)
}

// stored returns the recent entries, oldest first.
func (c *cursor) stored() []entry {
	entries := make([]entry, 0, len(c.recent))
	for path := range maps.Keys(c.recent) {
		entries = append(entries, c.entries[path])
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.Order, b.Order) })
	return entries
}

func (c *cursor) snapshot() change {
	return change{
		Version: cursorVersion, Totals: c.totals, Put: c.stored(), Buckets: c.summary.stored(), Problems: c.problems,
	}
}

// draft is a change in the making, and the cursor as it will be after it.
type draft struct {
	change
	before *cursor
	// puts has the place of each path in Put, and ids the path of each file that was put.
	puts map[string]int
	ids  map[find.ID]string
}

func (c *cursor) draft() *draft {
	return &draft{change: change{Version: cursorVersion, Totals: c.totals}, before: c, puts: map[string]int{}, ids: map[find.ID]string{}}
}

func (d *draft) empty() bool {
	return len(d.Put)+len(d.Drop)+len(d.Buckets)+len(d.Problems) == 0 && d.Totals.DateMark == d.before.DateMark
}

func (d *draft) entry(path string) (entry, bool) {
	if i, put := d.puts[path]; put {
		return d.Put[i], true
	}
	e, known := d.before.entries[path]
	return e, known
}

// owner returns the entry of a file on a disk, under whatever name it had.
func (d *draft) owner(id find.ID) (entry, bool) {
	e, known := d.entry(cmp.Or(d.ids[id], d.before.byID[id]))
	return e, known && e.Version.ID == id && id != find.ID{}
}

// put stores an entry. If its name was another file's, that one's entry is set aside, as the file may turn up under another name.
func (d *draft) put(e entry) {
	if old, known := d.entry(e.Path); known && old.Version.ID != e.Version.ID {
		if owner, owns := d.owner(old.Version.ID); owns && owner.Path == e.Path {
			old.Path = fmt.Sprintf("%s\x00%d", old.Path, d.Totals.Order)
			d.put(old)
		}
	}
	d.Totals.Order++
	e.Order = d.Totals.Order
	if i, put := d.puts[e.Path]; put {
		d.Put[i] = e
	} else {
		d.puts[e.Path], d.Put = len(d.Put), append(d.Put, e)
	}
	d.ids[e.Version.ID] = e.Path
}

// move gives an entry its file's new name. A copy stays under the old one, to be compared with the next file there.
func (d *draft) move(e entry, to string) {
	moved := e
	moved.Path = to
	d.put(moved)
	d.vacate(e)
}

// vacate frees an entry's name for a new file.
func (d *draft) vacate(e entry) {
	e.Version, e.Vacated = find.Version{}, true
	d.put(e)
}
