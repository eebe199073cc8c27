package saved

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// Prune removes the unwanted models among the subfolders of dir, and no other file. It ignores failures, which only waste space.
func Prune(ctx context.Context, dir string, unwanted func(name string) bool) {
	_ = remove(ctx, dir, func(file string) bool {
		subfolder, name, _ := strings.Cut(file, "/")
		return ofAModel(name) && unwanted(subfolder)
	})
}

// pruneUnlisted removes what earlier models and interrupted writers have left in a model's folder, given the present model.
// It ignores failures.
func pruneUnlisted(ctx context.Context, dir string, present Description) {
	kept := map[string]bool{descriptionFile: true, weightsFile: true}
	for _, shard := range present.Shards {
		kept[shard.File] = true
	}
	for _, values := range present.Values {
		kept[values.File] = true
	}
	_ = remove(ctx, dir, func(name string) bool { return ofAModel(name) && !kept[name] })
}

// ofAModel reports whether Muster writes a file of this name in a model's folder, be it only as a draft.
func ofAModel(name string) bool {
	return !strings.Contains(name, "/") && jobdir.Written(Folder+"/"+name)
}

// remove deletes the unwanted files under dir, whose names are relative to it, and stops at a failure. It checks its right to
// the folder after it has listed them, so a coordinator that has been replaced never deletes a file that its successor has added.
func remove(ctx context.Context, dir string, unwanted func(name string) bool) error {
	store, base := storage.Open(storage.Join(dir, "..")), storage.Base(dir)
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	// The user's own subfolders may be unreadable, which ends the listing early.
	files, _ := store.List(brief, base)
	deleting, ctx := errgroup.WithContext(ctx)
	deleting.SetLimit(filesAtOnce)
	for _, file := range files {
		if !unwanted(strings.TrimPrefix(file, base+"/")) {
			continue
		}
		deleting.Go(func() error {
			brief, cancel := storage.Briefly(ctx)
			defer cancel()
			if err := jobdir.Verify(brief); err != nil {
				return err
			}
			return store.Delete(brief, file)
		})
	}
	return deleting.Wait()
}
