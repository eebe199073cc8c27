package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// tempPrefix starts the name of each [TempFile], by which its errors are told from those of the user's files.
const tempPrefix = ".muster-temporary-"

// writeSynced fills a new file and makes its content durable. Its name is durable only after [syncDir].
func writeSynced(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// syncDir makes the names in a folder durable.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// TempFile returns a file with no name, which vanishes when it is closed or the process dies.
func TempFile() (*os.File, error) {
	f, err := os.CreateTemp("", tempPrefix)
	if err != nil {
		return nil, BlameMachine(err)
	}
	if err := os.Remove(f.Name()); err != nil {
		_ = f.Close()
		return nil, BlameMachine(err)
	}
	return f, nil
}

// BlameMachine makes a [fault.Error] of an error that says nothing about the user's files: a temporary
// file has failed, or the machine has run out of open files or memory. It returns any other error as it is.
func BlameMachine(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return fault.Because(fault.Unexpected, codes.ResourceExhausted, "%v; raise the limit on open files (ulimit -n)", err)
	case errors.Is(err, syscall.ENOMEM):
		return fault.Because(fault.OutOfMemory, codes.ResourceExhausted, "%v; free memory, or raise the process's limit", err)
	case ok && strings.HasPrefix(filepath.Base(failed.Path), tempPrefix):
		return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition,
			"a temporary file cannot be kept in TMPDIR (%s): %v; set TMPDIR to a writable folder that has room", os.TempDir(), failed.Err)
	}
	return err
}
