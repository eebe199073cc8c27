package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Draft is a new version of some files of a folder. Readers see none of it before Commit. The folder's other files stay.
type Draft interface {
	// Fill has write fill one of the draft's files, which it may do in any order and may read back.
	Fill(name string, write func(*os.File) error) error
	// Commit puts the files in place: all at once if the folder [CommitsAtomically], and otherwise in the order of their names
	// in [NewDraft]. An upload can take long, so confirm is called once the first file has been sent, and before it appears.
	Commit(ctx context.Context, confirm func(context.Context) error) error
	// Discard frees what is left of the draft, whether or not it was committed.
	Discard()
}

// CommitsAtomically reports whether the files of a [Draft] of this folder appear together, even if their writer is killed.
func CommitsAtomically(folder string) bool { return !Remote(folder) }

// NewDraft begins new versions of the named files of a folder. A folder has one writer at a time.
func NewDraft(folder string, names ...string) (Draft, error) {
	if Remote(folder) {
		return objectDraft{Open(folder), names, map[string]*os.File{}}, nil
	}
	folder = filepath.Clean(folder)
	if target, err := filepath.EvalSymlinks(folder); err == nil {
		folder = target
	}
	parent, prefix := filepath.Dir(folder), "."+filepath.Base(folder)+".draft-"
	// A writer that was killed has left its draft behind.
	siblings, _ := os.ReadDir(parent)
	for _, sibling := range siblings {
		if strings.HasPrefix(sibling.Name(), prefix) {
			diskDraft{filepath.Join(parent, sibling.Name()), folder, names}.Discard()
		}
	}
	d := diskDraft{filepath.Join(parent, prefix+rand.Text()[:8]), folder, names}
	return d, os.MkdirAll(d.path, 0o777)
}

// objectDraft keeps its files in temporary files, because an object can be written only from start to end.
type objectDraft struct {
	store Store
	names []string
	files map[string]*os.File
}

func (d objectDraft) Fill(name string, write func(*os.File) error) error {
	file, err := TempFile()
	if err != nil {
		return err
	}
	d.files[name] = file
	return write(file)
}

func (d objectDraft) Commit(ctx context.Context, confirm func(context.Context) error) error {
	for i, name := range d.names {
		if err := d.store.Put(ctx, name, func(w io.Writer) error {
			if _, err := io.Copy(w, io.NewSectionReader(d.files[name], 0, math.MaxInt64)); err != nil || i > 0 {
				return err
			}
			return confirm(ctx)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (d objectDraft) Discard() {
	for _, file := range d.files {
		_ = file.Close()
	}
}

// diskDraft is a hidden folder beside the one that it will replace. If their parent is removed, the draft goes with it.
type diskDraft struct {
	path, folder string
	names        []string
}

func (d diskDraft) Fill(name string, write func(*os.File) error) error {
	return writeNew(filepath.Join(d.path, name), true, write)
}

func (d diskDraft) Commit(context.Context, func(context.Context) error) error {
	if err := syncDir(d.path); err != nil {
		return err
	}
	if err := swapIn(d.path, d.folder); err != nil {
		return err
	}
	return syncDir(filepath.Dir(d.folder))
}

// Discard removes the draft's files or, after Commit, those that they replaced. It moves any other files back to the folder.
// What it cannot remove does no harm, and the next draft tries again.
func (d diskDraft) Discard() {
	entries, _ := os.ReadDir(d.path)
	for _, entry := range entries {
		path, back := filepath.Join(d.path, entry.Name()), filepath.Join(d.folder, entry.Name())
		if slices.Contains(d.names, entry.Name()) {
			_ = os.Remove(path)
		} else if _, err := os.Lstat(back); errors.Is(err, fs.ErrNotExist) {
			_ = os.Rename(path, back)
		}
	}
	_ = os.Remove(d.path)
}

// swapIn renames draft to dir. A folder that had the name dir is left under the name draft.
func swapIn(draft, dir string) error {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return os.Rename(draft, dir)
	case err != nil:
		return err
	case !info.IsDir():
		return &fs.PathError{Op: "replace", Path: dir, Err: syscall.ENOTDIR}
	case exchange(draft, dir) == nil:
		return nil
	}
	// Network file systems cannot swap two folders, so for a moment there is no folder.
	aside := draft + "-old"
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return errors.Join(err, os.Rename(aside, dir))
	}
	return os.Rename(aside, draft)
}
