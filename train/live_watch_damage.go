package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/train/internal/saved"
)

// refusals are why a folder's newest version is not served. They are forgotten once it is.
type refusals struct {
	// absence is set if it has none, and problem says why the newest was passed over.
	absence, problem string
	// damages are those found since the last survey began, and earlier are those before it, which the log has already had.
	damages, earlier []damage
	// counted has the versions that have been counted as refused, and are still in the folder.
	counted map[int64]bool
}

// damage is a file that cannot be used. Many versions may need it, and it is read only for the first of them.
type damage struct {
	path string
	// delta is the version whose changes it keeps from being read, or 0 if the file is one of a full copy.
	delta int64
	err   error
}

// beginAgain lets a survey try each file anew, as one may have been repaired.
func (r *refusals) beginAgain(numbers []int64) {
	r.absence, r.problem, r.damages, r.earlier = "", "", nil, r.damages
	maps.DeleteFunc(r.counted, func(number int64, _ bool) bool {
		_, kept := slices.BinarySearch(numbers, number)
		return !kept
	})
}

// against returns the error of a file that a version needs and that is known to be damaged, or nil.
func (r *refusals) against(v *saved.Version) error {
	for _, d := range r.damages {
		if v.Since < d.delta && d.delta <= v.Number || lists(v.Files(), d.path) {
			return d.err
		}
	}
	return nil
}

func lists(files []versions.File, path string) bool {
	return slices.ContainsFunc(files, func(f versions.File) bool { return f.Path() == path })
}

// passOver records why a version cannot be read. It returns the error instead if that says nothing against the version.
func (w *watcher) passOver(ctx context.Context, number int64, found manifests, err error) error {
	if err = storage.BlameMachine(err); cutShort(err) || is[*fault.Error](err) {
		return cannotRead(err)
	}
	d, r := w.locate(ctx, number, found, err), &w.refusals
	same := func(other damage) bool { return other.path == d.path }
	if !slices.ContainsFunc(r.damages, same) {
		if !slices.ContainsFunc(r.earlier, same) {
			w.log.Warn("a version was passed over", zap.Int64("version", number), zap.Error(err))
		}
		r.damages = append(r.damages, d)
	}
	w.refuse(number, err)
	return nil
}

// locate finds the file for which a version has failed, and the version that the file belongs to.
func (w *watcher) locate(ctx context.Context, number int64, found manifests, err error) damage {
	v := found[number]
	culprit, named := errors.AsType[*versions.Error](err)
	if v == nil || !named {
		return damage{path: versions.Path(number), delta: number, err: err}
	}
	d := damage{path: culprit.Path, err: err}
	if lists(v.Attached, d.path) || lists(v.Full, d.path) {
		return d
	}
	for d.delta = number; d.delta > v.Since+1 && versions.Path(d.delta) != d.path; d.delta-- {
		if owner, err := found.read(ctx, w.dir, d.delta); err != nil || lists(owner.Changes, d.path) {
			break
		}
	}
	return d
}

func (w *watcher) refuse(number int64, cause error) {
	r := &w.refusals
	if number == w.newest {
		r.problem = fmt.Sprintf("version %d was passed over: %v", number, cause)
	}
	if r.counted == nil {
		r.counted = map[int64]bool{}
	}
	if !r.counted[number] {
		r.counted[number] = true
		w.state.Refused++
	}
}
