package train

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/saved"
)

// mostSteps is how far behind a watcher may be and still go through each version's changes. Beyond it, it opens the newest one whole.
const mostSteps = 256

// manifests are those that one look has read.
type manifests map[int64]*saved.Version

func (m manifests) read(ctx context.Context, dir string, number int64) (*saved.Version, error) {
	if v := m[number]; v != nil {
		return v, nil
	}
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	v, err := saved.ReadVersion(brief, dir, number)
	m[number] = v
	return v, err
}

// poll takes the versions that directly follow the newest known. If it finds anything else, it asks for a survey.
func (w *watcher) poll(ctx context.Context) (needsSurvey bool, err error) {
	var numbers []int64
	found := manifests{}
	for next := w.newest + 1; ; next++ {
		_, err := found.read(ctx, w.dir, next)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if isOutage(err) {
			return false, cannotRead(err)
		}
		if err != nil || len(numbers) == mostSteps {
			return true, nil
		}
		numbers = append(numbers, next)
	}
	if len(numbers) == 0 {
		return false, nil
	}
	err = w.catchUp(ctx, numbers, found)
	if w.at != nil && w.at.Number == w.newest {
		// While versions keep coming, a listing would show nothing more.
		w.postponeSurvey()
	}
	return false, err
}

// catchUp moves to the newest of some versions that can be used, if that is later than the one that is served.
func (w *watcher) catchUp(ctx context.Context, numbers []int64, found manifests) error {
	w.newest = numbers[len(numbers)-1]
	if w.at != nil && w.newest-w.at.Number <= mostSteps {
		if err := w.step(ctx, numbers, found); err != nil {
			return err
		}
	}
	job := ""
	for _, number := range slices.Backward(numbers) {
		v, err := found.read(ctx, w.dir, number)
		if errors.Is(err, fs.ErrNotExist) {
			// It has just been pruned.
			continue
		}
		if err == nil {
			if job != "" && v.Job != job || !isLater(v, w.at) {
				return nil
			}
			job = v.Job
			if err := w.refusals.against(v); err != nil {
				w.refuse(number, err)
				continue
			}
			var file *saved.Model
			if file, err = saved.OpenVersion(ctx, w.dir, v); err == nil {
				return w.adopt(ctx, file)
			}
		}
		if err := w.passOver(ctx, number, found, err); err != nil {
			return err
		}
	}
	return nil
}

// isLater reports whether v should replace the version that is served, which may be nil. Numbers begin again in a folder that was wiped,
// and repeat in one that was put back from a copy.
func isLater(v, served *saved.Version) bool {
	return served == nil || v.Job != served.Job || v.Number > served.Number || v.At.After(served.At)
}

// step applies the changes of each version that follows the one served, as far as they go, and then serves the last.
func (w *watcher) step(ctx context.Context, numbers []int64, found manifests) error {
	from := w.at
	defer func() {
		if w.at != from {
			w.serve(ctx)
		}
	}()
	for slices.Contains(numbers, w.at.Number+1) {
		v, err := found.read(ctx, w.dir, w.at.Number+1)
		if err != nil || !v.Follows(w.at) {
			// A later version may do without this one. If none does, the caller comes back to it.
			return nil
		}
		changes, err := w.model.base.file.Changes(ctx, w.dir, v)
		if err == nil {
			err = w.model.apply(changes)
		}
		if err != nil {
			return w.passOver(ctx, v.Number, found, err)
		}
		w.at = v
	}
	return nil
}
