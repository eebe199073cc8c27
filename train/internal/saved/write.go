package saved

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
	"github.com/muster/muster/train/internal/tensors"
	"github.com/muster/muster/train/nn"
)

// Source supplies one parameter's weights.
type Source struct {
	*nn.Parameter
	// Rows is how many a table has.
	Rows int
	// Read gives a table in pages, and a dense variable with no keys.
	Read func(page func(keys []uint64, values []float32) error) error
}

// Permit is asked just before a model with that id takes the place of any that is there.
type Permit func(ctx context.Context, id string) error

// ask comes last before a model is put in place. It returns the bytes of the description. A nil Permit allows anything.
func (p Permit) ask(ctx context.Context, d Description) ([]byte, error) {
	var description bytes.Buffer
	err := d.encode(&description)
	if err == nil {
		err = jobdir.Verify(ctx)
	}
	if err == nil && p != nil {
		err = p(ctx, idOf(description.Bytes()))
	}
	return description.Bytes(), err
}

// Write puts a model in dir, whole or not at all. It replaces a model that is there, and keeps any other files.
func Write(ctx context.Context, dir string, d Description, sources []Source, permit Permit) error {
	if err := jobdir.Verify(ctx); err != nil {
		return err
	}
	d.Version = Version
	if storage.Remote(dir) {
		return unlessEnded(ctx, upload(ctx, dir, d, sources, permit))
	}
	dir = filepath.Clean(dir)
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	parent, prefix := filepath.Dir(dir), "."+filepath.Base(dir)+".draft-"
	// A writer that was killed has left its draft.
	siblings, _ := os.ReadDir(parent)
	for _, sibling := range siblings {
		if strings.HasPrefix(sibling.Name(), prefix) {
			discard(filepath.Join(parent, sibling.Name()), dir)
		}
	}
	draft := filepath.Join(parent, prefix+rand.Text()[:8])
	if err := os.MkdirAll(draft, 0o777); err != nil {
		return err
	}
	defer discard(draft, dir)
	if err := storage.WriteSynced(filepath.Join(draft, weightsFile), func(f *os.File) error { return writeWeights(f, sources) }); err != nil {
		return err
	}
	sum, err := hashFile(filepath.Join(draft, weightsFile))
	if err != nil {
		return err
	}
	d.WeightsSHA256 = sum
	// If the job's folder is removed after this, the draft goes with it.
	description, err := permit.ask(ctx, d)
	if err != nil {
		return err
	}
	if err := storage.WriteSynced(filepath.Join(draft, descriptionFile), func(f *os.File) error {
		_, err := f.Write(description)
		return err
	}); err != nil {
		return err
	}
	if err := storage.SyncDir(draft); err != nil {
		return err
	}
	if err := place(draft, dir); err != nil {
		return err
	}
	return storage.SyncDir(parent)
}

func writeWeights(file *os.File, sources []Source) error {
	var infos []tensors.Info
	for _, s := range sources {
		if s.Table {
			infos = append(infos,
				tensors.Info{Name: keysName(s.Name), Type: tensors.U64, Shape: []int{s.Rows}},
				tensors.Info{Name: rowsName(s.Name), Type: tensors.F32, Shape: []int{s.Rows, s.Size()}})
		} else {
			infos = append(infos, tensors.Info{Name: s.Name, Type: tensors.F32, Shape: s.Shape})
		}
	}
	w, err := tensors.NewWriter(file, infos)
	if err != nil {
		return err
	}
	for _, s := range sources {
		if err := s.Read(func(keys []uint64, values []float32) error {
			if !s.Table {
				return w.Append(s.Name, compute.Bytes(values))
			}
			return errors.Join(w.Append(keysName(s.Name), compute.Bytes(keys)), w.Append(rowsName(s.Name), compute.Bytes(values)))
		}); err != nil {
			return err
		}
	}
	return w.Finish()
}

// place gives the draft its name. What had that name is left under the draft's.
func place(draft, dir string) error {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return os.Rename(draft, dir)
	case err != nil:
		return err
	case !info.IsDir():
		return &fs.PathError{Op: "replace", Path: dir, Err: syscall.ENOTDIR}
	case exchange(draft, dir) == nil:
		return nil
	}
	// Network file systems cannot swap two folders, so for a moment there is no model.
	aside := draft + "-old"
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return errors.Join(err, os.Rename(aside, dir))
	}
	return os.Rename(aside, draft)
}

// discard removes a draft or a replaced model, and moves files that are not the model's to dir.
// What it cannot remove does no harm, and the next Write tries again.
func discard(old, dir string) {
	entries, _ := os.ReadDir(old)
	for _, entry := range entries {
		path, back := filepath.Join(old, entry.Name()), filepath.Join(dir, entry.Name())
		if entry.Name() == weightsFile || entry.Name() == descriptionFile {
			_ = os.Remove(path)
		} else if _, err := os.Lstat(back); errors.Is(err, fs.ErrNotExist) {
			_ = os.Rename(path, back)
		}
	}
	_ = os.Remove(old)
}
