package saved

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/storage"
)

// Prune removes the unwanted ones of the models in the subfolders of dir. One that stays only takes space.
func Prune(ctx context.Context, dir string, unwanted func(name string) bool) {
	if !storage.Remote(dir) {
		models, _ := os.ReadDir(dir)
		for _, m := range models {
			if unwanted(m.Name()) {
				_ = os.RemoveAll(filepath.Join(dir, m.Name()))
			}
		}
		return
	}
	ctx, cancel := storage.Briefly(ctx)
	defer cancel()
	store := storage.Open(storage.Join(dir, ".."))
	files, _ := store.List(ctx, storage.Base(dir))
	for _, file := range files {
		if unwanted(strings.Split(file, "/")[1]) {
			_ = store.Delete(ctx, file)
		}
	}
}
