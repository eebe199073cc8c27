package records

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"

	"github.com/muster/muster/internal/storage"
)

// NewProbe names a file that tests whether two nodes share a folder. The name is random, so no cache can have an entry for it.
func NewProbe() string { return storage.Probe + rand.Text() }

// TakeProbe reports whether a probe's file is there, and removes it.
func (f *Folder) TakeProbe(ctx context.Context, name string) (found bool, err error) {
	if _, err := storage.Read(ctx, f.store, name); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, f.store.Delete(ctx, name)
}

// TryWriting returns an error unless a file can be written now.
func (f *Folder) TryWriting(ctx context.Context) error {
	name := NewProbe()
	if err := storage.Write(ctx, f.store, name, []byte(name)); err != nil {
		return err
	}
	return f.store.Delete(ctx, name)
}
