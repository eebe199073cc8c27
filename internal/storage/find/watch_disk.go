package find

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A sweep looks at the names that changed last, and at the next few of all the others.
	sweepEvery            = 200 * time.Millisecond
	sweepRecent, sweepAll = 64, 500
	// restFactor is how many times as long as a listing took there is no other of the same folder.
	restFactor = 10
	// coarseClock is the longest tick of a file system's clock. A folder that changed within it may change again under the same time.
	coarseClock = 2 * time.Second
)

// tree watches a folder on a disk. The system's notices make it quick, and tell a rename from a write. They miss what other machines do,
// and may be dropped, so sweeps find every change without them.
type tree struct {
	*root
	absolute string
	// onlyFolders says that the glob ends in a slash.
	onlyFolders bool
	notices     *notifier
	folders     map[string]*folder
	recent      []string
	// queue has what the current round of sweeps, which began at round, has yet to look at.
	queue              []string
	swept, round, asOf time.Time
}

// folder is one that is watched.
type folder struct {
	id ID
	// modified is its time as of the last listing, or 0 if that must be repeated. rested is when it may be.
	modified int64
	rested   time.Time
	// names has all that is in it, data or not.
	names map[string]bool
}

// notice is what the system has said of a path.
type notice struct {
	path                  string
	moved, wrote, stopped bool
}

func newTree(r *root) (*tree, error) {
	absolute, err := filepath.Abs(r.given)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(absolute); err != nil {
		if _, err := path.Match(absolute, ""); err != nil {
			return nil, err
		}
	}
	onlyFolders := strings.HasSuffix(r.given, "/") || strings.HasSuffix(r.given, "/.")
	return &tree{root: r, absolute: absolute, onlyFolders: onlyFolders, notices: newNotifier(), folders: map[string]*folder{}}, nil
}

func (t *tree) close() { t.notices.close() }

// resolve splits what was given into a folder and a pattern, as [search.glob] does, and reports whether that folder is there.
func (t *tree) resolve() (base string, pattern []string, there bool) {
	info, err := os.Stat(t.absolute)
	switch {
	case err == nil && info.IsDir():
		return strings.TrimSuffix(intoTable(t.absolute), "/"), nil, true
	case err == nil:
		return parent(t.absolute), []string{escapeWildcards(path.Base(t.absolute))}, true
	case !strings.ContainsAny(t.absolute, "*?["):
		return "", nil, false
	}
	for base = parent(t.absolute); base != "" && !isDir(base); {
		base = parent(base)
	}
	pattern = strings.Split(t.absolute[len(base)+1:], "/")
	if t.onlyFolders {
		pattern = append(pattern, "*")
	}
	return base, pattern, true
}

func (t *tree) look(ctx context.Context) (time.Time, error) {
	now := time.Now()
	// A name such as "logs [v2]" is a glob only as long as no folder has that very name.
	if len(t.files) == 0 && t.folders[t.base] != nil {
		if base, _, there := t.resolve(); there && base != t.base {
			t.forget(t.base)
		}
	}
	if t.folders[t.base] == nil {
		var there bool
		if t.base, t.pattern, there = t.resolve(); !there {
			return now, nil
		}
		t.queue, t.asOf = nil, now
		if err := t.visit(ctx, notice{path: t.base}, false); err != nil {
			t.forget(t.base)
			return now, err
		}
	}
	var failure error
	for _, n := range t.notices.drain() {
		failure = cmp.Or(failure, t.visit(ctx, n, false))
	}
	if now.Sub(t.swept) >= sweepEvery || t.asOf.IsZero() {
		failure = cmp.Or(failure, t.sweep(ctx, now))
	}
	if failure != nil {
		// Nothing is vouched for until a whole round has gone well.
		t.queue, t.asOf = nil, time.Time{}
	}
	return t.asOf, failure
}

func (t *tree) sweep(ctx context.Context, now time.Time) error {
	t.swept = now
	for _, name := range append(slices.Clone(t.recent), t.base) {
		if f := t.folders[name]; f == nil || now.After(f.rested) {
			if err := t.visit(ctx, notice{path: name}, false); err != nil {
				return err
			}
		}
	}
	if len(t.queue) == 0 {
		t.queue, t.round = slices.AppendSeq(slices.Collect(maps.Keys(t.folders)), maps.Keys(t.files)), now
	}
	count := min(len(t.queue), sweepAll)
	for _, name := range t.queue[:count] {
		if err := t.visit(ctx, notice{path: name}, false); err != nil {
			return err
		}
	}
	t.queue = t.queue[count:]
	if len(t.queue) == 0 {
		t.asOf = t.round
	}
	return nil
}

// visit brings a path up to date. inMoved says that a folder above it has just been renamed.
func (t *tree) visit(ctx context.Context, n notice, inMoved bool) error {
	err := t.update(ctx, n, inMoved)
	if err == nil || n.path == t.base {
		return err
	}
	// The next listing of its folder finds the name new, and tries again.
	if above := t.folders[parent(n.path)]; above != nil {
		above.modified = 0
		if t.files[n.path] == nil && t.folders[n.path] == nil {
			delete(above.names, path.Base(n.path))
		}
	}
	return err
}

func (t *tree) update(ctx context.Context, n notice, inMoved bool) error {
	file, top := n.path, n.path == t.base
	if err := ctx.Err(); err != nil {
		return err
	}
	var names []string
	if !top {
		above, name := t.folders[parent(file)], path.Base(file)
		if above == nil {
			return nil
		}
		above.names[name], names = true, t.namesBelow(file)
		if marksTable(name) {
			t.marked[parent(file)] = true
		}
		if name != t.marker && !wanted(names, t.pattern[:min(len(names), len(t.pattern))]) {
			return nil
		}
	}
	now, kind, err := statPath(t.locate(file))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP):
		t.forget(file)
		return nil
	case errors.Is(err, fs.ErrPermission) && !top:
		t.unreadable = append(t.unreadable, &FileError{file, err})
		return nil
	case err != nil:
		return &FileError{file, err}
	case kind.IsDir() && len(names) <= maxDepth:
		t.remove(file)
		return t.list(ctx, file, now.Version, n.moved || inMoved)
	case !kind.IsRegular():
		return nil
	case path.Base(file) == t.marker:
		t.mark(parent(file), now.Modified)
		return nil
	}
	return t.visitFile(ctx, n, now, inMoved)
}

func (t *tree) visitFile(ctx context.Context, n notice, now Sighting, inMoved bool) error {
	before := t.files[n.path]
	if before == nil {
		if t.folders[n.path] != nil {
			t.forget(n.path)
		}
		if data, err := t.isData(ctx, n.path); !data || err != nil {
			return err
		}
	}
	// A rename leaves the time of the last write behind that of the last change, unless both fall in one tick of the clock.
	now.Placed = !n.wrote && (n.moved || inMoved) || now.Changed.UnixNano() > now.Modified
	if before != nil && before.ID == now.ID {
		now.Writing = before.Writing
		now.Placed = now.Placed || before.Placed && before.Version == now.Version
	}
	now.Writing = (now.Writing || n.wrote) && !n.stopped
	if before != nil && before.Version != now.Version || n.wrote {
		t.noteRecent(n.path)
	}
	return t.put(n.path, now)
}

func (t *tree) noteRecent(name string) {
	t.recent = slices.DeleteFunc(t.recent, func(other string) bool { return other == name })
	t.recent = append(t.recent[max(len(t.recent)-sweepRecent+1, 0):], name)
}

// list reads a folder if it has changed, and visits the names that are new in it.
func (t *tree) list(ctx context.Context, dir string, now Version, moved bool) error {
	f := t.folders[dir]
	if f != nil && f.id != now.ID {
		t.forget(dir)
		f = nil
	}
	if f == nil {
		f = &folder{id: now.ID, names: map[string]bool{}}
		t.folders[dir] = f
		t.notices.add(dir)
	}
	if f.modified == now.Modified && f.modified != 0 {
		return nil
	}
	began := time.Now()
	names, err := namesIn(ctx, t.locate(dir), -1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, fs.ErrPermission) && dir != t.base:
		if f.rested.IsZero() {
			t.unreadable, f.rested = append(t.unreadable, &FileError{dir, errors.Unwrap(err)}), began
		}
		return nil
	case err != nil:
		return &FileError{dir, errors.Unwrap(err)}
	}
	added := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return f.names[name] })
	missed := len(added) > 0
	if len(f.names) > len(names)-len(added) {
		t.dropMissing(dir, f, names)
	}
	// While the notices tell all, listings are only a check, and can be rare.
	rest := restFactor * time.Since(began)
	if !missed && t.notices.working() {
		rest *= restFactor
	}
	for _, name := range added {
		if err := t.visit(ctx, notice{path: dir + "/" + name}, moved); err != nil {
			return err
		}
	}
	f.modified, f.rested = now.Modified, began.Add(rest)
	if began.Sub(time.Unix(0, now.Modified)).Abs() < coarseClock {
		f.modified = 0
		t.noteRecent(dir)
	}
	return nil
}

func (t *tree) dropMissing(dir string, f *folder, names []string) {
	missing := maps.Clone(f.names)
	for _, name := range names {
		delete(missing, name)
	}
	for name := range missing {
		t.forget(dir + "/" + name)
	}
}

// forget removes a file, or a folder and all that is in it.
func (t *tree) forget(file string) {
	if f := t.folders[file]; f != nil {
		for name := range f.names {
			t.forget(file + "/" + name)
		}
		t.notices.remove(file)
		delete(t.folders, file)
		delete(t.marked, file)
	}
	t.remove(file)
	if file == t.base {
		return
	}
	if above := t.folders[parent(file)]; above != nil {
		delete(above.names, path.Base(file))
	}
	if path.Base(file) == t.marker {
		delete(t.markers, parent(file))
	}
}

// Stat returns the version of a file on a disk.
func Stat(file string) (Version, error) {
	now, _, err := statPath(file)
	return now.Version, err
}

// HasHole reports whether a file on a disk has a stretch that was never written, as a download in several parts has until it ends.
func HasHole(file string) bool {
	in, err := os.Open(file)
	if err != nil {
		return false
	}
	defer in.Close()
	// The size is taken first, so that a file which grows meanwhile does not seem to have one. Its end counts as a hole.
	info, err := in.Stat()
	if err != nil {
		return false
	}
	hole, err := in.Seek(0, unix.SEEK_HOLE)
	return err == nil && hole < info.Size()
}

// Renamed looks for a file that is no longer at its path, in the folder of that path and below. It returns "" if there is none.
func Renamed(file string, id ID) (found string) {
	if id == (ID{}) {
		return ""
	}
	left := MaxWatched
	// A folder that cannot be read is passed over, so the walk has no error.
	_ = filepath.WalkDir(filepath.Dir(file)+"/", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if now, err := Stat(name); err == nil && now.ID == id {
				found = name
			}
		}
		left--
		if found != "" || left == 0 {
			return fs.SkipAll
		}
		return nil
	})
	return found
}
