// Package find turns what a user names as data, be it a file, a folder or a glob, into a list of files.
// The same names give the same files in the same order on a disk and on S3.
package find

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/muster/muster/internal/storage"
)

const (
	// MaxFiles is the most files that one data set can have.
	MaxFiles = 100_000
	// maxDepth limits the levels of folders below the one that was named. It also ends a loop of symbolic links.
	maxDepth = 16
)

// ErrTooManyFiles is the error for more than [MaxFiles] files.
var ErrTooManyFiles = fmt.Errorf("past the limit of %d files", MaxFiles)

// FileError names a file that was found but cannot be used.
type FileError struct {
	Path string
	Err  error
}

func (e *FileError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *FileError) Unwrap() error { return e.Err }

// Files returns the absolute locations of the files that a file, folder or glob stands for, in order of name.
// It leaves out hidden files and those that a job has written, unless they are named in full.
func Files(ctx context.Context, given string) ([]string, error) {
	if storage.Remote(given) {
		return findObjects(ctx, given)
	}
	return findOnDisk(ctx, given)
}

// hidden matches dot files, markers such as _SUCCESS, and the files that office programs and Windows leave behind.
func hidden(name string) bool {
	return name[0] == '.' || name[0] == '_' || strings.HasPrefix(name, "~$") || name == "Thumbs.db" || name == "desktop.ini"
}

// wanted reports whether a path is at or below a match of a glob. Both are given as lists of names.
// A hidden name is wanted only where the glob spells out its first character.
func wanted(names, pattern []string) bool {
	for i, name := range names {
		spelled := false
		if i < len(pattern) {
			if matches, _ := path.Match(pattern[i], name); !matches {
				return false
			}
			spelled = name != "" && pattern[i][0] == name[0]
		}
		if name != "" && hidden(name) && !spelled {
			return false
		}
	}
	return len(names) >= len(pattern)
}
