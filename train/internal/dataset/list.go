package dataset

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/find"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

// Listed is a file that a path stands for. It is plain data, so it can be sent to a worker.
type Listed find.File

// detect works out how the file is written. A column of the file's own wins over a folder's of the same name.
func (l Listed) detect(ctx context.Context, dialect source.Dialect) (source.File, error) {
	file, err := source.Detect(ctx, l.Path, dialect)
	if err == nil {
		l.addColumns(&file)
	}
	return file, err
}

// addColumns gives a file that was just detected the columns of its folders and its table.
func (l Listed) addColumns(file *source.File) {
	var keys, values []string
	for _, key := range l.Keys {
		keys, values = append(keys, key.Name), append(values, key.Value)
	}
	// A table's column is null in the files that are older than it, so an old partition can be scored by itself.
	for _, column := range l.Columns {
		isPart := func(name string) bool {
			return strings.HasPrefix(name, column) && strings.HasPrefix(name[len(column):], ".")
		}
		if !slices.ContainsFunc(file.Layout.Columns, isPart) {
			keys, values = append(keys, column), append(values, "")
		}
	}
	file.AddFolderColumns(keys, values)
}

// List returns the files of some files, globs or folders. It reads no rows, and lists a file once however often it is named or linked to.
func List(ctx context.Context, given []string) ([]Listed, error) {
	if len(given) == 0 || slices.Contains(given, "") {
		return nil, &DataError{Path: `""`, Err: errors.New("no file is named")}
	}
	var listed []Listed
	finder, seen := find.NewFinder(), find.NewSet()
	for _, pattern := range given {
		if storage.IsStdin(ctx, pattern) {
			if !slices.ContainsFunc(listed, func(l Listed) bool { return l.Path == pattern }) {
				listed = append(listed, Listed{Path: pattern})
			}
			continue
		}
		if err := storage.Check(pattern); err != nil {
			return nil, &DataError{Path: "a data file's name", Err: err}
		}
		found, err := finder.Files(ctx, pattern)
		if bad, ok := errors.AsType[*find.FileError](err); ok {
			return nil, source.InFile(bad.Path, bad.Err)
		}
		if err != nil {
			return nil, source.InFile(pattern, err)
		}
		for _, file := range found {
			if seen.Add(file.Path) {
				listed = append(listed, Listed(file))
			}
		}
		if len(listed) > find.MaxFiles {
			return nil, source.InFile(pattern, find.ErrTooManyFiles)
		}
	}
	return listed, nil
}

// listed returns the files as they were listed for the scan, whatever has since become of their table.
func (d *Description) listed() []Listed {
	listed := make([]Listed, len(d.Files))
	for i, f := range d.Files {
		listed[i].Path = f.Path
		for at, name := range d.Layouts[f.Layout].FolderKeys() {
			listed[i].Keys = append(listed[i].Keys, find.Key{Name: name, Value: f.FolderValues[at]})
		}
	}
	return listed
}

// reconcile makes one data set of all the files that were detected, as [feature.Reconcile] does.
func reconcile(files []source.File, opts Options, enc *feature.Encoding) error {
	if opts.Label == standInLabel {
		addStandInLabel(files)
	}
	return feature.Reconcile(files, opts.roles(), enc)
}

// keeping returns options under which the given columns can be read, even if they are folders' names that the encoding lacks.
func (o Options) keeping(columns []string) Options {
	o.Categorical = slices.Concat(o.Categorical, columns)
	return o
}

// expandAll returns the paths of the files that [List] finds.
func expandAll(ctx context.Context, given []string) ([]string, error) {
	listed, err := List(ctx, given)
	paths := make([]string, len(listed))
	for i, file := range listed {
		paths[i] = file.Path
	}
	return paths, err
}
