package saved

import (
	"context"
	"strings"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// Prune removes the unwanted models among the subfolders of dir, and no other file. It ignores failures, which only waste space.
func Prune(ctx context.Context, dir string, unwanted func(name string) bool) {
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	store := storage.Open(storage.Join(dir, ".."))
	files, _ := store.List(ctx, storage.Base(dir))
	for _, file := range files {
		parts := strings.Split(file, "/")
		ofAModel := len(parts) == 3 && (parts[2] == descriptionFile || parts[2] == weightsFile)
		if ofAModel && unwanted(parts[1]) && jobdir.Verify(ctx) == nil {
			_ = store.Delete(ctx, file)
		}
	}
}
