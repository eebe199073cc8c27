package dataset

import (
	"context"
	"errors"
	"slices"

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
// It returns none if a scan would pass over all of them, and otherwise one that it would read comes first.
func (d *Description) Unlisted(ctx context.Context, given []string, opts Options) ([]string, error) {
	paths, err := expandAll(ctx, given)
	if err != nil {
		return nil, orCancelled(ctx, err)
	}
	known := newFileSet()
	for _, f := range d.Files {
		known.add(f.Path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !known.add(path) })
	for i, path := range paths {
		// A file that cannot be read counts, as a scan would stop at it.
		_, err := source.Detect(ctx, path, opts.dialect(nil))
		if !errors.Is(err, source.ErrEmpty) && !errors.Is(err, source.ErrLabelsOnly) {
			return paths[i:], ctx.Err()
		}
	}
	return nil, nil
}
