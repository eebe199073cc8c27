package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Dir is a Store in a folder of the file system.
type Dir string

type unsyncedKey struct{}

// Unsynced returns a context under which a write to a [Dir] skips its syncs. It is for files that are rewritten often.
// Such a file still appears whole, but a power cut may lose or damage it. Its folder must exist,
// so that a folder which is being removed is not made again.
func Unsynced(ctx context.Context) context.Context {
	return context.WithValue(ctx, unsyncedKey{}, true)
}

func (d Dir) path(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q is not inside the job's folder", name)
	}
	return filepath.Join(string(d), filepath.FromSlash(name)), nil
}

// Put implements Store.
func (d Dir) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	return d.publish(ctx, name, write, os.Rename)
}

// Create implements Store.
func (d Dir) Create(ctx context.Context, name string, data []byte) error {
	return d.publish(ctx, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}, os.Link)
}

// publish writes and syncs a draft, and then calls place to give it its name.
func (d Dir) publish(ctx context.Context, name string, write func(io.Writer) error, place func(draft, path string) error) (err error) {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	durable := ctx.Value(unsyncedKey{}) == nil
	if durable {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	draft := path + ".draft-" + rand.Text()[:8]
	defer func() {
		_ = os.Remove(draft)
		if err != nil {
			d.removeIfEmpty(name)
		}
	}()
	if err := writeNew(draft, durable, func(file *os.File) error { return writeAround(file, write) }); err != nil {
		return err
	}
	if err := place(draft, path); err != nil || !durable {
		return err
	}
	// Any folder on the way may be new.
	for dir := filepath.Dir(name); ; dir = filepath.Dir(dir) {
		if err := syncDir(filepath.Join(string(d), dir)); err != nil || dir == "." {
			return err
		}
	}
}

// Open implements Store.
func (d Dir) Open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	path, err := d.path(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return readAround(file, offset), nil
}

// List implements Store. It lists the drafts of writers that crashed too, so that they get pruned.
func (d Dir) List(_ context.Context, folder string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(string(d)), folder, func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// Delete implements Store.
func (d Dir) Delete(_ context.Context, name string) error {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.removeIfEmpty(name)
	return nil
}

// removeIfEmpty removes a file's folder if that is empty and is not at the top of the store.
func (d Dir) removeIfEmpty(name string) {
	if folder := filepath.Dir(name); filepath.Dir(folder) != "." {
		_ = os.Remove(filepath.Join(string(d), folder))
	}
}
