package find

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage"
)

// findObjects finds what an object, a prefix or a glob on S3 stands for.
func findObjects(ctx context.Context, given string) ([]string, error) {
	u := storage.Split(given)
	if u.Key != u.Prefix() {
		// The first request gets little time, so that a wrong endpoint is reported soon.
		brief, cancel := storage.Briefly(ctx)
		defer cancel()
		// An empty object may only mark a folder.
		if info, err := storage.Stat(brief, given); err == nil && info.Size > 0 {
			return []string{u.String()}, nil
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	folder := u.Prefix()
	found, err := objectsUnder(ctx, u, folder, folder, nil)
	wildcard := strings.IndexAny(u.Key, `*?[\`)
	switch {
	case err != nil || len(found) > 0:
		return found, err
	case wildcard < 0:
		return nil, errors.New("there is no such object with data in it, and no data file under that prefix")
	}
	if _, err := path.Match(u.Key, ""); err != nil {
		return nil, err
	}
	folder = u.Key[:strings.LastIndexByte(u.Key[:wildcard], '/')+1]
	pattern := strings.Split(strings.TrimRight(u.Key[len(folder):], "/"), "/")
	if found, err = objectsUnder(ctx, u, u.Key[:wildcard], folder, pattern); err == nil && len(found) == 0 {
		err = errors.New("no object matches")
	}
	return found, err
}

// objectsUnder lists the keys that begin with prefix, and keeps those whose names below folder are wanted.
func objectsUnder(ctx context.Context, u storage.URL, prefix, folder string, pattern []string) ([]string, error) {
	var found [][]string
	jobs := jobFolders{}
	u.Key = prefix
	for key, err := range storage.Keys(ctx, u) {
		if err != nil {
			return nil, err
		}
		names := strings.Split(strings.TrimPrefix(key, folder), "/")
		if !wanted(names, pattern) {
			continue
		}
		object := u
		object.Key = key
		own, err := jobs.wrote(ctx, object.String())
		if err != nil {
			return nil, err
		}
		if !own {
			found = append(found, names)
		}
		if len(found) > MaxFiles {
			return nil, ErrTooManyFiles
		}
	}
	slices.SortFunc(found, slices.Compare)
	locations := make([]string, len(found))
	for i, names := range found {
		u.Key = folder + strings.Join(names, "/")
		locations[i] = u.String()
	}
	return locations, nil
}
