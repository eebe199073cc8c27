package saved

import (
	"context"
	"errors"
	"io/fs"

	"github.com/muster/muster/internal/storage"
)

// StatFinished tells the finished model that [Open] would find in dir from any that replaces it, without reading it.
// If there is none it gives fs.ErrNotExist.
func StatFinished(ctx context.Context, dir string) (storage.Info, error) {
	info, err := storage.Stat(ctx, storage.Join(dir, descriptionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return storage.Stat(ctx, storage.Join(dir, Folder, descriptionFile))
	}
	return info, err
}
