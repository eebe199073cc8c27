package dataset

import (
	"os"
	"slices"

	"github.com/muster/muster/internal/storage"
)

// fileSet knows a file again under any of its names.
type fileSet struct {
	paths map[string]bool
	// byStamp spares comparing each file with all the others.
	byStamp map[Stamp][]os.FileInfo
}

func newFileSet() fileSet { return fileSet{map[string]bool{}, map[Stamp][]os.FileInfo{}} }

// add reports whether the file is new to the set.
func (s fileSet) add(path string) bool {
	if s.paths[path] {
		return false
	}
	s.paths[path] = true
	if storage.Remote(path) {
		return true
	}
	info, err := os.Stat(path)
	if err != nil {
		return true // reading it will say why
	}
	stamp := Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	if slices.ContainsFunc(s.byStamp[stamp], func(known os.FileInfo) bool { return os.SameFile(known, info) }) {
		return false
	}
	s.byStamp[stamp] = append(s.byStamp[stamp], info)
	return true
}

// Shared returns the paths of d's files that other has too.
func (d *Description) Shared(other *Description) (paths []string) {
	seen := newFileSet()
	for _, f := range other.Files {
		seen.add(f.Path)
	}
	for _, f := range d.Files {
		if !seen.add(f.Path) {
			paths = append(paths, f.Path)
		}
	}
	return paths
}
