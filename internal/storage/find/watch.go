package find

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage"
)

// MaxWatched is the most files that a watched folder can hold at one time.
const MaxWatched = 1_000_000

var errTooManyWatched = fmt.Errorf("past the limit of %d files; delete those that have been trained on", MaxWatched)

// Version tells one state of a file from another. It is stored with a job.
type Version struct {
	_    struct{} `cbor:",toarray"`
	Size int64
	// Modified counts nanoseconds, and Revision is that of an object.
	Modified, Revision int64
	ID                 ID
}

// ID follows a file on a disk through renames. An object's is zero.
type ID struct {
	_     struct{} `cbor:",toarray"`
	Inode uint64
	// Born is 0 where the file system does not say. The inode of a deleted file may then be taken for that file.
	Born int64
}

// Sighting is a file as a [Watcher] saw it.
type Sighting struct {
	Path string
	Version
	// Changed is when the file was last written or renamed. Unlike Modified, no tool sets it back.
	Changed time.Time
	// Placed says that the file is an object, or was renamed and not written to since. Writing says that a writer has yet to close it.
	Placed, Writing bool
	// Unmarked says that its folder has no marker yet, and Uncommitted that its Spark stream has not listed it.
	Unmarked, Uncommitted bool
}

// News is what has happened since the last look.
type News struct {
	// Seen has the files that are new or have changed in any way, and Gone the paths of those that are no longer there.
	Seen []Sighting
	Gone []string
	// AsOf is a time before which every change has been reported by now. It is zero until all has been listed.
	AsOf time.Time
	// Failure says why some of the files cannot be listed just now.
	Failure error
	// Unreadable names the folders and links that are passed over, each once.
	Unreadable []error
}

// Watcher reports the changes in files, folders and globs. It finds the files that [Finder.Files] does, less those with the names of
// temporary files, and it refuses a Delta table. Only one goroutine at a time may use it.
type Watcher struct {
	roots []*root
}

// root is one watched file, folder or glob.
type root struct {
	search
	given, marker string
	lister        interface {
		// look calls put and remove for what has changed. It returns a time as in [News.AsOf].
		look(ctx context.Context) (time.Time, error)
		close()
	}
	// files has what was found, by its path in the search. fresh has those that have yet to be reported, and held those that wait.
	files       map[string]*Sighting
	fresh, held map[string]bool
	// markers has the time of the marker in each folder that has one, and remarked says that one is new.
	markers  map[string]int64
	remarked bool
	// askSinks is when the logs of Spark's streams may be read again for the files that wait.
	askSinks   time.Time
	unreadable []error
}

// Watch returns a watcher that has seen nothing yet. Unless marker is empty, files wait for one of that name, such as _SUCCESS.
func Watch(given []string, marker string) (*Watcher, error) {
	w := &Watcher{}
	for _, location := range given {
		if err := storage.Check(location); err != nil {
			return nil, err
		}
		r := &root{
			search: search{Finder: NewFinder(), marked: map[string]bool{}}, given: location, marker: marker,
			files: map[string]*Sighting{}, fresh: map[string]bool{}, held: map[string]bool{}, markers: map[string]int64{},
		}
		var err error
		if storage.Remote(location) {
			r.lister, err = newPrefix(r)
		} else {
			r.lister, err = newTree(r)
		}
		if err != nil {
			w.Close()
			return nil, &FileError{location, err}
		}
		w.roots = append(w.roots, r)
	}
	return w, nil
}

// Close frees what the system holds for the watch.
func (w *Watcher) Close() {
	for _, r := range w.roots {
		r.lister.close()
	}
}

// Look returns the news without waiting for any. It paces its own work, so it may be called many times a second.
// Its error says that the files can never be followed.
func (w *Watcher) Look(ctx context.Context) (News, error) {
	var news News
	for i, r := range w.roots {
		asOf, err := r.lister.look(ctx)
		if err == nil {
			err = r.report(ctx, &news)
		}
		if _, refused := errors.AsType[*tableError](err); refused {
			return news, err
		}
		if err != nil {
			news.Failure, asOf = errors.Join(news.Failure, err), time.Time{}
		}
		if i == 0 || asOf.Before(news.AsOf) {
			news.AsOf = asOf
		}
		news.Unreadable, r.unreadable = append(news.Unreadable, r.unreadable...), nil
	}
	return news, ctx.Err()
}

// temporaryExtensions are those that tools give a file or a folder until it is whole. In a batch job no file is being written.
var temporaryExtensions = []string{".tmp", ".temp", ".part", ".partial", ".inprogress", ".crdownload", ".filepart", ".gstmp"}

// backupExtensions are those of a copy that is kept beside a file or a folder. Its rows have counted under the other name.
var backupExtensions = []string{".bak", ".backup", ".bkp", ".orig", ".save"}

// temporary matches the names of what is unfinished, and those of backups.
func temporary(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return slices.Contains(temporaryExtensions, extension) || slices.Contains(backupExtensions, extension) || strings.HasSuffix(name, "~")
}

// isData applies the rules on names to a file.
func (r *root) isData(ctx context.Context, file string) (bool, error) {
	names := r.namesBelow(file)
	for i, name := range names {
		asked := i < len(r.pattern) && temporary(r.pattern[i])
		if temporary(name) && !asked {
			return false, nil
		}
	}
	if !wanted(names, r.pattern) || passedOver(names, r.pattern) {
		return false, nil
	}
	own, err := r.jobs.wrote(ctx, r.locate(file))
	return !own, err
}

// put notes a file as it is now.
func (r *root) put(file string, now Sighting) error {
	before := r.files[file]
	if before == nil && len(r.files) >= MaxWatched {
		return &FileError{r.given, errTooManyWatched}
	}
	now.Path = r.locate(file)
	if before != nil {
		now.Unmarked, now.Uncommitted = before.Unmarked, before.Uncommitted
	}
	if before == nil || *before != now {
		r.files[file], r.fresh[file] = &now, true
	}
	return nil
}

func (r *root) remove(file string) {
	if r.files[file] != nil {
		delete(r.files, file)
		delete(r.held, file)
		r.fresh[file] = true
	}
}

// mark notes the time of a folder's marker.
func (r *root) mark(folder string, modified int64) {
	if r.markers[folder] != modified {
		r.markers[folder], r.remarked = modified, true
	}
}

// unmarked reports whether a file waits for a marker in its folder or one above. Spark marks only a table's top folder, again after each
// write, so that marker says nothing of the partitions' later files.
func (r *root) unmarked(file string) bool {
	if r.marker == "" {
		return false
	}
	for folder := parent(file); ; folder = parent(folder) {
		at, marked := r.markers[folder]
		if len(folder) <= len(r.base) {
			return !marked || folder != parent(file) && at < r.files[file].Modified
		}
		if marked {
			return false
		}
	}
}

// report adds the fresh files to the news, and those that need wait no longer.
func (r *root) report(ctx context.Context, news *News) error {
	began := time.Now()
	again := began.After(r.askSinks)
	if len(r.fresh) == 0 && (len(r.held) == 0 || !again && !r.remarked) {
		return nil
	}
	// What was learned of the folders above the watched one stays, as each costs requests.
	for location := range r.tables {
		if len(location) >= len(r.locate(r.base)) {
			delete(r.tables, location)
		}
	}
	clear(r.sinks)
	defer clear(r.jobs)
	for file := range r.held {
		if was := r.files[file]; r.remarked && was.Unmarked || again && was.Uncommitted {
			if err := r.judge(ctx, file); err != nil {
				return err
			}
		}
	}
	for file := range r.fresh {
		if r.files[file] == nil {
			continue
		}
		if err := r.judge(ctx, file); err != nil {
			return err
		}
	}
	for file := range r.fresh {
		if now := r.files[file]; now != nil {
			news.Seen = append(news.Seen, *now)
		} else {
			news.Gone = append(news.Gone, r.locate(file))
		}
	}
	// A cleared map keeps its size, and is then slow to go through.
	r.fresh, r.remarked = map[string]bool{}, false
	if again {
		r.askSinks = began.Add(max(sweepEvery, restFactor*time.Since(began)))
	}
	return nil
}

// tableError refuses a table.
type tableError struct{ error }

func (e *tableError) Unwrap() error { return e.error }

var errFollowedDelta = errors.New("the folder is a Delta table, which cannot be followed: " +
	"its compactions and updates write the same rows to new files. Stream its new rows to a plain folder, and follow that")

// judge works out whether a file must wait, and refuses one of a table.
func (r *root) judge(ctx context.Context, file string) error {
	if acidFolder.MatchString(path.Base(parent(file))) {
		return &tableError{refuseFormat(r.locate(parent(parent(file))), "a Hive ACID")}
	}
	if ofTable(file) {
		table, folder, err := r.tableAbove(ctx, file)
		switch {
		case table != nil:
			return &tableError{&FileError{r.locate(folder), errFollowedDelta}}
		case err != nil && mayPass(ctx, err):
			return err
		case err != nil:
			return &tableError{err}
		}
	}
	committed, top, err := r.sinkAbove(ctx, file)
	if err != nil {
		return err
	}
	now := r.files[file]
	unmarked, uncommitted := r.unmarked(file), committed != nil && !committed[file[len(top)+1:]]
	if unmarked != now.Unmarked || uncommitted != now.Uncommitted {
		now.Unmarked, now.Uncommitted, r.fresh[file] = unmarked, uncommitted, true
	}
	if unmarked || uncommitted {
		r.held[file] = true
	} else {
		delete(r.held, file)
	}
	return nil
}

// KeysOf returns the keys of the folders of a location.
func KeysOf(location string) []Key {
	if storage.Remote(location) {
		location = "/" + storage.Split(location).Key
	}
	return folderKeys(location)
}
