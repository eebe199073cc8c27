package dataset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

const (
	maxFiles = 100_000
	// maxDepth counts the levels of folders below the one that was named. It also ends a loop of symbolic links.
	maxDepth = 16
)

var errTooManyFiles = fmt.Errorf("past the limit of %d files", maxFiles)

// findFiles lists the files and works out their layouts. Files that are written alike share one.
func findFiles(ctx context.Context, given []string, opts Options, enc *feature.Encoding) ([]source.File, error) {
	const recentLayouts = 32
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	paths, err := expandAll(ctx, given)
	if err != nil {
		return nil, err
	}
	var (
		files  []source.File
		recent []*source.Layout
		passed error
	)
	for some := range slices.Chunk(paths, maxLanes) {
		for _, d := range detectAll(ctx, some, opts.dialect(enc)) {
			if errors.Is(d.err, source.ErrEmpty) || errors.Is(d.err, source.ErrLabelsOnly) {
				passed = d.err
				continue
			} else if d.err != nil {
				return nil, d.err
			}
			if i := slices.IndexFunc(recent, func(l *source.Layout) bool { return reflect.DeepEqual(l, d.file.Layout) }); i >= 0 {
				d.file.Layout = recent[i]
			} else {
				recent = append(recent[max(len(recent)-recentLayouts, 0):], d.file.Layout)
			}
			files = append(files, d.file)
		}
	}
	if len(files) == 0 {
		return nil, passed
	}
	return files, nil
}

type detected struct {
	file source.File
	err  error
}

func detectAll(ctx context.Context, paths []string, dialect source.Dialect) []detected {
	found := make([]detected, len(paths))
	var group sync.WaitGroup
	for i, path := range paths {
		group.Go(func() { found[i].file, found[i].err = source.Detect(ctx, path, dialect) })
	}
	group.Wait()
	return found
}

// expandAll lists each file once, however often it is named or linked to.
func expandAll(ctx context.Context, given []string) ([]string, error) {
	if len(given) == 0 || slices.Contains(given, "") {
		return nil, &DataError{Path: `""`, Err: errors.New("no file is named")}
	}
	var paths []string
	seen := newFileSet()
	for _, pattern := range given {
		if err := storage.Check(pattern); err != nil {
			return nil, &DataError{Path: "a data file's name", Err: err}
		}
		found, err := expand(ctx, pattern)
		if err != nil {
			return nil, source.InFile(pattern, err)
		}
		for _, path := range found {
			if seen.add(path) {
				paths = append(paths, path)
			}
		}
		if len(paths) > maxFiles {
			return nil, source.InFile(pattern, errTooManyFiles)
		}
	}
	return paths, nil
}

// expand returns the absolute paths of the files that a file, glob or folder stands for, in order of name.
func expand(ctx context.Context, given string) ([]string, error) {
	if storage.Remote(given) {
		return expandRemote(ctx, given)
	}
	path, err := filepath.Abs(given)
	if err != nil {
		return nil, err
	}
	matches := []string{path}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(given, "*?[") {
		if matches, err = filepath.Glob(escapeFolder(given)); err != nil {
			return nil, err
		}
		if matches = slices.DeleteFunc(matches, func(m string) bool { return hiddenMatch(given, m) }); len(matches) == 0 {
			return nil, errors.New("no file matches")
		}
	} else if err != nil {
		return nil, errors.Unwrap(err)
	}
	var files []string
	jobs := jobFolders{}
	for _, match := range matches {
		if match, err = filepath.Abs(match); err != nil {
			return nil, err
		}
		// A file that is named in full is data, whoever wrote it.
		if info, err := os.Stat(match); err == nil && match == path && info.Mode().IsRegular() {
			return []string{match}, nil
		}
		if files, err = walk(ctx, jobs, files, match, 0); err != nil {
			return nil, err
		}
	}
	if len(files) == 0 {
		return nil, errors.New("the folder holds no data files")
	}
	return files, nil
}

// escapeFolder makes the longest start of a pattern that is a folder's real name, such as "proj [v2]", match only itself.
func escapeFolder(pattern string) string {
	for end := len(pattern) - 1; end > 0; end-- {
		if pattern[end] != '/' {
			continue
		}
		if info, err := os.Stat(pattern[:end]); err == nil && info.IsDir() {
			return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(pattern[:end]) + pattern[end:]
		}
	}
	return pattern
}

// hidden matches dot files, markers such as _SUCCESS, and what office programs and Windows leave about.
func hidden(name string) bool {
	return name[0] == '.' || name[0] == '_' || strings.HasPrefix(name, "~$") || name == "Thumbs.db" || name == "desktop.ini"
}

// hiddenMatch reports whether a wildcard stood for the start of a hidden name.
func hiddenMatch(pattern, match string) bool {
	for pattern = filepath.Clean(pattern); strings.ContainsAny(pattern, "*?["); pattern, match = filepath.Dir(pattern), filepath.Dir(match) {
		if name := filepath.Base(match); hidden(name) && filepath.Base(pattern)[0] != name[0] {
			return true
		}
	}
	return false
}

// walk appends the data files at and below a path.
func walk(ctx context.Context, jobs jobFolders, files []string, path string, depth int) ([]string, error) {
	own, err := jobs.wrote(ctx, path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	switch {
	case own && (err != nil || !info.IsDir()), err != nil && vanished(path):
		return files, nil
	case err != nil:
		return nil, source.InFile(path, err)
	case info.IsDir() && depth > maxDepth:
		return nil, fmt.Errorf("past the limit of %d levels of folders", maxDepth)
	case info.Mode().IsRegular() && len(files) >= maxFiles:
		return nil, errTooManyFiles
	case info.Mode().IsRegular():
		return append(files, path), nil
	case info.Mode().Type() == fs.ModeSocket:
		// A local cluster has sockets in TMPDIR, which may lie among the data.
		return files, nil
	case !info.IsDir():
		return nil, source.InFile(path, errors.New("data is read more than once, so it must be a regular file and not a pipe or a device"))
	}
	entries, err := os.ReadDir(path)
	if err != nil && !vanished(path) {
		return nil, source.InFile(path, err)
	}
	for _, entry := range entries {
		if hidden(entry.Name()) {
			continue
		}
		if files, err = walk(ctx, jobs, files, filepath.Join(path, entry.Name()), depth+1); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// vanished reports whether a name has gone since it was listed, as a running job's checkpoints do. A broken link has not.
func vanished(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// orCancelled prefers the context's error to what it caused.
func orCancelled(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
