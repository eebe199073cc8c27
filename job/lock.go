package job

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
)

// A supervisor locks the folder for itself. Coordinators without one share
// the lock, since a newer one may take over. The kernel frees it, however they end.
const (
	lockFile  = "lock"
	exclusive = syscall.LOCK_EX
	shared    = syscall.LOCK_SH
)

func lockFolder(dir string, how int) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fault.Unwritable(err)
	}
	// A reader of the status holds the lock for a moment. A file system with no locks is left to the generations.
	if backoff.Retry(func() error {
		if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		return nil
	}, backoff.WithMaxRetries(backoff.NewConstantBackOff(10*time.Millisecond), 30)) != nil {
		file.Close()
		return nil, fault.Because(fault.FolderInUse, codes.FailedPrecondition, "a job is already running in %s: stop it first, or use another --out", dir)
	}
	return func() { file.Close() }, nil
}

// folderFree reports whether it is certain that no process holds the lock.
func folderFree(dir string) bool {
	file, err := os.Open(filepath.Join(dir, lockFile))
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), exclusive|syscall.LOCK_NB) == nil
}
