package saved

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/jobdir"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/words"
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

// Write puts a model in dir, whole or not at all. It replaces a model that Muster wrote there, and keeps any other files.
func Write(ctx context.Context, dir string, d Description, sources []Source) error {
	if err := jobdir.Verify(ctx); err != nil {
		return err
	}
	if err := checkReplaceable(ctx, dir); err != nil {
		return unlessEnded(ctx, err)
	}
	d.Version, d.WeightsSHA256 = Version, ""
	if storage.Remote(dir) {
		return unlessEnded(ctx, upload(ctx, dir, d, sources))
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
	if err := storage.WriteSynced(filepath.Join(draft, descriptionFile), func(f *os.File) error { return d.encode(f) }); err != nil {
		return err
	}
	if err := storage.SyncDir(draft); err != nil {
		return err
	}
	// If the job's folder is removed after this check, the draft goes with it.
	if err := jobdir.Verify(ctx); err != nil {
		return err
	}
	if err := place(draft, dir); err != nil {
		return err
	}
	return storage.SyncDir(parent)
}

var errInTheWay = errors.New("it is in the way, and Muster did not write it: move it, and run the job again")

// checkReplaceable refuses to write over another program's model, which may well have the same names.
func checkReplaceable(ctx context.Context, dir string) error {
	inTheWay := func(name string) error {
		return &fs.PathError{Op: "replace", Path: storage.Join(dir, name), Err: errInTheWay}
	}
	content, err := storage.Read(ctx, storage.Open(dir), descriptionFile)
	if errors.Is(err, fs.ErrNotExist) {
		// On S3 a writer that is killed leaves weights with no description. On a disk the two appear together.
		if _, err := os.Lstat(filepath.Join(dir, weightsFile)); err == nil && !storage.Remote(dir) {
			return inTheWay(weightsFile)
		}
		return nil
	} else if err != nil {
		return err
	}
	var found struct {
		Version           int
		Network, Encoding json.RawMessage
	}
	if json.Unmarshal(content, &found) != nil || found.Version == 0 || found.Network == nil || found.Encoding == nil {
		return inTheWay(descriptionFile)
	}
	return nil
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
				return w.Append(s.Name, words.Bytes(values))
			}
			return errors.Join(w.Append(keysName(s.Name), words.Bytes(keys)), w.Append(rowsName(s.Name), words.Bytes(values)))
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
