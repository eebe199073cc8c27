package find

import (
	"os"
	"slices"

	"github.com/muster/muster/internal/storage"
)

// Set is a set of files. It recognizes a file under any of its names, such as a link's.
type Set struct {
	locations map[string]bool
	// byInfo groups the files on disk by size and time, so that a new file is compared with only a few others.
	byInfo map[storage.Info][]os.FileInfo
}

// NewSet returns an empty set.
func NewSet() Set { return Set{map[string]bool{}, map[storage.Info][]os.FileInfo{}} }

// Add puts a file in the set, and reports whether it is new there.
func (s Set) Add(location string) bool {
	if s.locations[location] {
		return false
	}
	s.locations[location] = true
	if storage.Remote(location) {
		return true
	}
	file, err := os.Stat(location)
	if err != nil {
		return true // Whoever reads the file will get this error.
	}
	info := storage.Info{Size: file.Size(), Revision: file.ModTime().UnixNano()}
	if slices.ContainsFunc(s.byInfo[info], func(known os.FileInfo) bool { return os.SameFile(known, file) }) {
		return false
	}
	s.byInfo[info] = append(s.byInfo[info], file)
	return true
}
