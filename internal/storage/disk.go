package storage

import (
	"errors"
	"fmt"
	"os"
)

// WriteSynced fills a new file and makes its content durable. Its name is durable only after [SyncDir].
func WriteSynced(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// TempFile returns a file with no name, which vanishes when it is closed or the process dies.
func TempFile() (*os.File, error) {
	f, err := os.CreateTemp("", "muster-data-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file (TMPDIR chooses where): %w", err)
	}
	if err := os.Remove(f.Name()); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
