package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/muster/muster/internal/folder"
	"github.com/muster/muster/internal/storage"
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
		if path[i] != '/' || !folder.Written(path[i+1:]) {
			continue
		}
		dir := at(path[:i])
		if _, asked := known[dir]; !asked {
			isJob, err := holdsJob(ctx, dir)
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

// holdsJob also knows a job that has no record, as it has only just started or was refused.
func holdsJob(ctx context.Context, dir string) (bool, error) {
	record, err := readStart(ctx, storage.Join(dir, "records/job"))
	if err != nil || strings.HasPrefix(record, "muster record ") {
		return err == nil, err
	}
	status, err := readStart(ctx, storage.Join(dir, folder.StatusFile))
	if err != nil || isStatus(status) {
		return err == nil, err
	}
	has := func(name string) bool {
		_, err := storage.Stat(ctx, storage.Join(dir, name))
		return err == nil
	}
	return has(folder.LockFile) && (has("logs/supervisor.log") || has(folder.SecretFile)), nil
}

// readStart returns the first megabyte of a file, and nothing if there is no such file.
// On a disk it leaves errors to the listing and the reading, which come to the same file.
func readStart(ctx context.Context, location string) (string, error) {
	var start []byte
	// A file with no size may be a pipe, whose opening would wait.
	info, err := storage.Stat(ctx, location)
	if err == nil && info.Size > 0 {
		var file storage.File
		if file, err = storage.OpenFile(ctx, location); err == nil {
			defer file.Close()
			start, err = io.ReadAll(io.LimitReader(file, 1<<20))
		}
	}
	if err != nil && storage.Remote(location) && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return string(start), nil
}

func isStatus(text string) bool {
	var status struct {
		Version        int
		State, Updated string
	}
	return json.Unmarshal([]byte(text), &status) == nil && status.Version > 0 && status.State != "" && status.Updated != ""
}
