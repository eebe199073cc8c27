package find

import (
	"context"
	"strings"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// jobFolders tells the files that a job has written from the data around them. It remembers which folders are a job's.
type jobFolders map[string]bool

// wrote reports whether the file at an absolute location has a name that Muster writes, within a job's folder.
// Any other file there is the user's, as with --out . the data lies beside the job's own files.
func (known jobFolders) wrote(ctx context.Context, location string) (bool, error) {
	path, at := location, func(dir string) string { return dir + "/" }
	if storage.Remote(location) {
		u := storage.Split(location)
		path = "/" + u.Key
		at = func(dir string) string {
			u.Key = strings.TrimPrefix(dir, "/")
			return u.String()
		}
	}
	for i := range len(path) {
		if path[i] != '/' || !jobdir.Written(path[i+1:]) {
			continue
		}
		dir := at(path[:i])
		if _, asked := known[dir]; !asked {
			isJob, err := jobdir.Used(ctx, dir)
			if err != nil {
				return false, err
			}
			known[dir] = isJob
		}
		if known[dir] {
			return true, nil
		}
	}
	return false, nil
}
