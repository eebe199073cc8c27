package find

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var errNotRegular = errors.New("data is read more than once, so it must be a regular file and not a pipe or a device")

func findOnDisk(ctx context.Context, given string) ([]string, error) {
	absolute, err := filepath.Abs(given)
	if err != nil {
		return nil, err
	}
	matches := []string{absolute}
	switch info, err := os.Stat(absolute); {
	case errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(given, "*?["):
		if matches, err = glob(absolute); err != nil {
			return nil, err
		}
		if strings.HasSuffix(given, "/") || strings.HasSuffix(given, "/.") {
			// As in a shell, such a pattern matches only folders.
			matches = slices.DeleteFunc(matches, func(match string) bool { return !isDir(match) })
		}
	case err != nil:
		return nil, errors.Unwrap(err)
	case info.Mode().IsRegular():
		// A file that is named in full is data, whoever wrote it.
		return matches, nil
	}
	var files []string
	jobs := jobFolders{}
	for _, match := range matches {
		if files, err = walk(ctx, jobs, files, match, 0); err != nil {
			return nil, err
		}
	}
	if len(files) == 0 {
		return nil, errors.New("the folder holds no data files")
	}
	return files, nil
}

// glob matches an absolute pattern. The longest start of it that names a real folder, such as "proj [v2]", is taken literally.
func glob(pattern string) (matches []string, err error) {
	folder := filepath.Dir(pattern)
	for folder != "/" && !isDir(folder) {
		folder = filepath.Dir(folder)
	}
	pattern = strings.TrimPrefix(pattern[len(folder):], "/")
	// fs.Glob on os.DirFS would need no escapes, but it silently passes over folders whose names are not UTF-8.
	found, err := filepath.Glob(filepath.Join(escapeWildcards(folder), pattern))
	if err != nil {
		return nil, err
	}
	for _, match := range found {
		below := strings.TrimPrefix(match[len(folder):], "/")
		if wanted(strings.Split(below, "/"), strings.Split(pattern, "/")) {
			matches = append(matches, match)
		}
	}
	if len(matches) == 0 {
		return nil, errors.New("no file matches")
	}
	return matches, nil
}

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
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
		return nil, &FileError{path, err}
	case info.IsDir() && depth > maxDepth:
		return nil, fmt.Errorf("past the limit of %d levels of folders", maxDepth)
	case info.Mode().IsRegular() && len(files) >= MaxFiles:
		return nil, ErrTooManyFiles
	case info.Mode().IsRegular():
		return append(files, path), nil
	case info.Mode().Type() == fs.ModeSocket:
		// A local cluster has sockets in TMPDIR, which may lie among the data.
		return files, nil
	case !info.IsDir():
		return nil, &FileError{path, errNotRegular}
	}
	entries, err := os.ReadDir(path)
	if err != nil && !vanished(path) {
		return nil, &FileError{path, err}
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
