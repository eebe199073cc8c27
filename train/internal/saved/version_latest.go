package saved

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
)

// openLatest opens the latest version that is sound.
func openLatest(ctx context.Context, dir string) (m *Model, err error) {
	// The job may prune the very version that is being read. It has then published later ones.
	const attempts = 3
	var tried []int64
	for range attempts {
		brief, cancel := storage.Briefly(ctx)
		numbers, unlisted := Versions(brief, dir)
		cancel()
		switch {
		case unlisted != nil && !errors.Is(unlisted, fs.ErrPermission):
			return nil, unlisted
		case len(numbers) == 0:
			return nil, fmt.Errorf("%s %w: name the folder of a job that has succeeded, or has published a version", dir, ErrNoModel)
		case slices.Equal(numbers, tried):
			return nil, err
		}
		tried = numbers
		if m, err = openLatestOf(ctx, dir, numbers); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return m, err
}

// openLatestOf tries one version after another, but none that needs a file which has already been found unsound.
func openLatestOf(ctx context.Context, dir string, numbers []int64) (*Model, error) {
	var first error
	var bad unsound
	for _, number := range slices.Backward(numbers) {
		var m *Model
		v, err := ReadVersion(ctx, dir, number)
		switch {
		case err != nil:
			err = fmt.Errorf("version %d in %s: %w", number, dir, err)
		case bad.spoils(v):
			continue
		default:
			m, err = OpenVersion(ctx, dir, v)
		}
		if err == nil {
			m.PassedOver = first
			return m, nil
		}
		culprit, named := errors.AsType[*versions.Error](err)
		if !named || !versions.Unsound(err) {
			// An outage says nothing against the version, and an older one must not pass for the latest.
			return nil, err
		}
		first = cmp.Or(first, err)
		bad.add(ctx, storage.Open(dir), v, culprit.Path)
	}
	return nil, first
}

// unsound is the files that have been found damaged or missing, and the versions whose changes are lost with them.
type unsound struct {
	paths   []string
	numbers []int64
}

// add enters a file that v needs. If the manifest of v is that file, v is nil.
func (u *unsound) add(ctx context.Context, store storage.Store, v *Version, path string) {
	u.paths = append(u.paths, path)
	u.numbers = append(u.numbers, versions.Numbers([]string{path})...)
	if v == nil {
		return
	}
	// Without the chain the versions in it are merely tried one by one.
	chain, _ := versions.Chain(ctx, store, v)
	for _, earlier := range chain {
		if slices.ContainsFunc(earlier.Changes, func(f versions.File) bool { return f.Path() == path }) {
			u.numbers = append(u.numbers, earlier.Number)
		}
	}
}

func (u *unsound) spoils(v *Version) bool {
	return slices.ContainsFunc(v.Files(), func(f versions.File) bool { return slices.Contains(u.paths, f.Path()) }) ||
		slices.ContainsFunc(u.numbers, func(n int64) bool { return v.Since < n && n < v.Number })
}
