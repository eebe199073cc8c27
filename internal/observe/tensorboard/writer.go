// Package tensorboard writes scalars as TensorBoard's event files.
//
// A store cannot append, and a running TensorBoard does not reread a file that was replaced. So each write makes a new
// file. Older files, which TensorBoard has already read, are merged so that a long job has few.
package tensorboard

import (
	"context"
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
	folder = "tensorboard"
	// Once a run has twice keptApart small files, all but that many are merged. TensorBoard warns of changes to the latest 20.
	keptApart = 24
	// A file that has reached fullBytes is not merged again.
	fullBytes    = 1 << 20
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
	small []file
}

type file struct {
	name string
	size int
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
			w.runs[dir] = &run{}
		}
		r := w.runs[dir]
		writes.Go(func() error {
			// A failed write may still have taken effect. The next write reuses its name, so no scalar is stored twice.
			name := fmt.Sprintf("%s/events.out.tfevents.%08d.%08d", dir, w.generation, r.serial)
			data := encode(scalars)
			if err := storage.Write(ctx, w.store, name, data); err != nil {
				failed <- scalars
				return err
			}
			r.serial++
			r.small = append(r.small, file{name, len(data)})
			return w.merge(ctx, r)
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

// merge joins a run's older files under the name of the first. After a failure they are left as they are.
func (w *Writer) merge(ctx context.Context, r *run) error {
	if len(r.small) < 2*keptApart {
		return nil
	}
	older := r.small[:len(r.small)-keptApart]
	r.small = slices.Clone(r.small[len(older):])
	merged := file{name: older[0].name}
	if err := w.store.Put(ctx, merged.name, func(to io.Writer) error {
		for _, f := range older {
			data, err := storage.Read(ctx, w.store, f.name)
			if err == nil {
				_, err = to.Write(data)
			}
			merged.size += f.size
			if err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	// A crash here leaves only the latest of these files, which TensorBoard reads as a replay of those steps.
	for _, f := range older[1:] {
		if err := w.store.Delete(ctx, f.name); err != nil {
			return err
		}
	}
	if merged.size < fullBytes {
		r.small = slices.Insert(r.small, 0, merged)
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
