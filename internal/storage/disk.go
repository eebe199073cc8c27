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

// writeNew fills a new file, and syncs its content if that must be durable. Its name is durable only after [syncDir].
func writeNew(path string, durable bool, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil && durable {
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
	file, err := createUnlinked("", tempPrefix)
	return file, BlameMachine(err)
}

// ScratchFile is like [TempFile], but it prefers a job's folder on a disk, which has room for checkpoints.
// The temporary folder is often small, or is itself in memory. The job's folder may be "" if there is none.
func ScratchFile(jobFolder string) (*os.File, error) {
	if !holdsScratch(jobFolder) {
		return TempFile()
	}
	folder, prefix := filepath.Split(Probe)
	return createUnlinked(filepath.Join(jobFolder, folder), prefix)
}

// ScratchPlace says in words where [ScratchFile] puts its files.
func ScratchPlace(jobFolder string) string {
	if holdsScratch(jobFolder) {
		return "the job's folder"
	}
	return "the temporary folder, which TMPDIR chooses"
}

func holdsScratch(jobFolder string) bool { return jobFolder != "" && !Remote(jobFolder) }

func createUnlinked(dir, prefix string) (*os.File, error) {
	file, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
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
