// Package tensorboard writes scalars as TensorBoard's event files.
//
// A store cannot append, and a running TensorBoard does not reread a file that was replaced. So each write makes a new
// file. Older files, which TensorBoard has already read, are merged so that a long job has few,
// and the oldest are deleted so that a job with no end does not fill the disk.
package tensorboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/storage"
)

const (
	folder     = "tensorboard"
	nameFormat = "events.out.tfevents.%08d.%08d"
	// Once a run has twice keptApart small files, all but that many are merged. TensorBoard warns of changes to the latest 20.
	keptApart = 24
	// A file that has reached fullBytes is not merged again.
	fullBytes = 1 << 20
	// A run keeps this many full files.
	keptFull     = 32
	writesAtOnce = 8
)

// Scalar is one value of a curve.
type Scalar struct {
	// Run has slashes between its parts, and may be empty.
	Run, Tag string
	Step     int64
	Value    float64
	Time     time.Time
	// Rollback discards everything that the run recorded from this step on. If Tag is empty, no value is written with it.
	Rollback bool
}

// Writer writes one generation's files, which sort after all earlier generations'. It is not safe for concurrent use.
type Writer struct {
	store      storage.Store
	generation uint64
	runs       map[string]*run
}

type run struct {
	serial int
	// small lists the files that may yet be merged, the oldest first.
	small []string
	// settled lists what comes before those. Each entry is a full file, or the files of a merge that failed.
	settled [][]string
	// adopted says that the lists have the files of earlier generations.
	adopted bool
}

// NewWriter returns a writer to the folder "tensorboard" of a store.
func NewWriter(store storage.Store, generation uint64) *Writer {
	return &Writer{store: store, generation: generation, runs: map[string]*run{}}
}

// Write adds a file to each run that has scalars. It returns those that it could not write.
func (w *Writer) Write(ctx context.Context, scalars []Scalar) (left []Scalar, err error) {
	byFolder := map[string][]Scalar{}
	for _, s := range scalars {
		dir := folderOf(s.Run)
		byFolder[dir] = append(byFolder[dir], s)
	}
	failed := make(chan []Scalar, len(byFolder))
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	for dir, scalars := range byFolder {
		if w.runs[dir] == nil {
			w.runs[dir] = &run{adopted: w.generation <= 1}
		}
		r := w.runs[dir]
		writes.Go(func() error {
			// A failed write may still have taken effect. The next write reuses its name, so no scalar is stored twice.
			name := path.Join(dir, fmt.Sprintf(nameFormat, w.generation, r.serial))
			data := encode(scalars)
			if err := storage.Write(ctx, w.store, name, data); err != nil {
				failed <- scalars
				return err
			}
			r.serial++
			r.small = append(r.small, name)
			if err := w.adopt(ctx, dir, r); err != nil {
				return err
			}
			return errors.Join(w.merge(ctx, r), w.deleteOldest(ctx, r))
		})
	}
	err = writes.Wait()
	close(failed)
	for scalars := range failed {
		left = append(left, scalars...)
	}
	return left, err
}

func encode(scalars []Scalar) []byte {
	data := appendVersion(nil, scalars[0].Time)
	for _, s := range scalars {
		if s.Rollback {
			data = appendRollback(data, s.Time, s.Step)
		}
		if s.Tag != "" {
			data = appendScalar(data, s)
		}
	}
	return data
}

// adopt takes over a run's files from earlier generations, so that restarts do not add to their number.
func (w *Writer) adopt(ctx context.Context, dir string, r *run) error {
	if r.adopted {
		return nil
	}
	names, err := w.store.List(ctx, dir)
	if err != nil {
		return err
	}
	var earlier []string
	for _, name := range names {
		var generation, serial uint64
		if _, err := fmt.Sscanf(path.Base(name), nameFormat, &generation, &serial); err != nil {
			continue
		}
		switch {
		case path.Dir(name) != dir || generation >= w.generation:
		case path.Base(name) == fmt.Sprintf(nameFormat, generation, serial):
			earlier = append(earlier, name)
		default:
			// It is a draft that a crash has left. The next generation tries again.
			_ = w.store.Delete(ctx, name)
		}
	}
	// Small files that come before a full one go when it does.
	var small []string
	for _, name := range earlier {
		small = append(small, name)
		if w.isFull(ctx, name) {
			r.settled, small = append(r.settled, small), nil
		}
	}
	r.small, r.adopted = slices.Concat(small, r.small), true
	return nil
}

// isFull looks for a byte at the size from which a file is not merged. A store has no other way to tell a size.
func (w *Writer) isFull(ctx context.Context, name string) bool {
	file, err := w.store.Open(ctx, name, fullBytes-1)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = io.ReadFull(file, make([]byte, 1))
	return err == nil
}

// merge joins a run's older files under the name of the first. After a failure they are left as they are.
func (w *Writer) merge(ctx context.Context, r *run) error {
	if len(r.small) < 2*keptApart {
		return nil
	}
	older := r.small[:len(r.small)-keptApart]
	r.small = slices.Clone(r.small[len(older):])
	size := 0
	err := w.store.Put(ctx, older[0], func(to io.Writer) error {
		for _, name := range older {
			data, err := storage.Read(ctx, w.store, name)
			if err == nil {
				_, err = to.Write(data)
			}
			size += len(data)
			if err != nil {
				return err
			}
		}
		return nil
	})
	// A crash here leaves only the latest of these files, which TensorBoard reads as a replay of those steps.
	for i := 1; i < len(older) && err == nil; i++ {
		err = w.store.Delete(ctx, older[i])
	}
	switch {
	case err != nil:
		r.settled = append(r.settled, older)
	case size >= fullBytes:
		r.settled = append(r.settled, []string{older[0]})
	default:
		r.small = slices.Insert(r.small, 0, older[0])
	}
	return err
}

func (w *Writer) deleteOldest(ctx context.Context, r *run) error {
	for ; len(r.settled) > keptFull; r.settled = r.settled[1:] {
		for _, name := range r.settled[0] {
			if err := w.store.Delete(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// folderOf turns any name into a path inside the folder, and one that TensorBoard does not take for an event file.
func folderOf(run string) string {
	parts := strings.Split(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/-.=,+ ", r) {
			return r
		}
		return '_'
	}, strings.ReplaceAll(run, "tfevents", "tf_events")), "/")
	for i, part := range parts {
		if strings.HasPrefix(part, ".") {
			parts[i] = "_" + part[1:]
		}
	}
	return path.Join(folder, path.Join(parts...))
}
