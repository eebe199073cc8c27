package dataset

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/source"
)

// Paths lists the files that were scanned.
func (d *Description) Paths() []string {
	paths := make([]string, len(d.Files))
	for i, f := range d.Files {
		paths[i] = f.Path
	}
	return paths
}

// Changes compares d's files with those that the given files, globs or folders hold now. A file that a table has removed may still exist.
func (d *Description) Changes(ctx context.Context, given []string, opts Options) (added, removed []string, err error) {
	paths, err := expandAll(ctx, given)
	if err != nil {
		return nil, nil, orCancelled(ctx, err)
	}
	added, err = withData(ctx, without(paths, d.Paths()), opts)
	return added, without(d.Paths(), paths), err
}

// without returns the paths that lead to none of the other files.
func without(paths, others []string) []string {
	known := find.NewSet()
	for _, path := range others {
		known.Add(path)
	}
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !known.Add(path) })
}

// withData leaves out the files that a scan would skip. Once it has found many others, it returns the rest without opening them.
func withData(ctx context.Context, paths []string, opts Options) ([]string, error) {
	const mostOpened = 20
	var kept []string
	for i, path := range paths {
		if len(kept) == mostOpened {
			return append(kept, paths[i:]...), nil
		}
		// A file that cannot be read counts, as a scan would stop at it.
		_, err := source.Detect(ctx, path, opts.dialect(nil))
		if !errors.Is(err, source.ErrEmpty) && !errors.Is(err, source.ErrLabelsOnly) {
			kept = append(kept, path)
		}
	}
	return kept, ctx.Err()
}

// Shared returns the paths of d's files that other has too.
func (d *Description) Shared(other *Description) (paths []string) {
	seen := find.NewSet()
	for _, f := range other.Files {
		seen.Add(f.Path)
	}
	for _, f := range d.Files {
		if !seen.Add(f.Path) {
			paths = append(paths, f.Path)
		}
	}
	return paths
}
