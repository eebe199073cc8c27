package jobdir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/storage"
)

// nested matches the folders, below those at the top, in which Muster has files.
var nested = regexp.MustCompile(`^(checkpoints/\d{8}-\d{10}|trials/` + trialPattern + `|tensorboard/.+)$`)

// List returns the sorted names of Muster's files under one of the subfolders of a job's folder.
// On a disk it stays out of the user's own folders there, which may be huge or unreadable.
func List(ctx context.Context, store storage.Store, subfolder string) (names []string, err error) {
	dir, local := store.(storage.Dir)
	if !local {
		names, err = store.List(ctx, subfolder)
		return slices.DeleteFunc(names, func(name string) bool { return !Written(name) }), err
	}
	err = fs.WalkDir(os.DirFS(string(dir)), subfolder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		// A run's folder can have any name, so only its files tell whose it is.
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && strings.HasPrefix(name, "tensorboard/"):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && name != subfolder && !nested.MatchString(name):
			return fs.SkipDir
		case !entry.IsDir() && Written(name):
			names = append(names, name)
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}
