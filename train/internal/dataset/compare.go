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

// Unlisted returns the files that the given files, globs or folders hold now, and that d lacks.
// It leaves out the files that a scan would skip. Once it has found many, it returns the rest without opening them.
func (d *Description) Unlisted(ctx context.Context, given []string, opts Options) ([]string, error) {
	const mostOpened = 20
	paths, err := expandAll(ctx, given)
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	known := find.NewSet()
	for _, f := range d.Files {
		known.Add(f.Path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !known.Add(path) })
	var unlisted []string
	for i, path := range paths {
		if len(unlisted) == mostOpened {
			return append(unlisted, paths[i:]...), nil
		}
		// A file that cannot be read counts, as a scan would stop at it.
		_, err := source.Detect(ctx, path, opts.dialect(nil))
		if !errors.Is(err, source.ErrEmpty) && !errors.Is(err, source.ErrLabelsOnly) {
			unlisted = append(unlisted, path)
		}
	}
	return unlisted, ctx.Err()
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
