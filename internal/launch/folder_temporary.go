package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/storage/jobdir"
)

const (
	socketsPrefix = "muster-sock-"
	jobPrefix     = "muster-job-"
)

// tempDir is a folder under TMPDIR. Its maker holds a lock on it, which the kernel frees however that process ends.
// A process that is killed cannot remove its folder, so the next run removes those whose lock is free.
type tempDir struct {
	path string
	lock *os.File
}

func makeTempDir(prefix string) (tempDir, error) {
	const tries = 5
	for range tries {
		path, err := os.MkdirTemp("", prefix)
		if err != nil {
			return tempDir{}, err
		}
		// Another run may take the new folder for an abandoned one until it is locked.
		dir, err := lockTempDir(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EWOULDBLOCK) {
			continue
		}
		// Any other error means that the file system has no locks, so no other run can lock and remove the folder.
		dir.path = path
		return dir, nil
	}
	return tempDir{}, errors.New("new folders in " + os.TempDir() + " keep being removed")
}

func lockTempDir(path string) (tempDir, error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return tempDir{}, err
	}
	err = syscall.Flock(int(lock.Fd()), exclusive|syscall.LOCK_NB)
	if err == nil {
		// Whoever had the lock before may have removed the folder.
		_, err = os.Lstat(path)
	}
	if err != nil {
		lock.Close()
		return tempDir{}, err
	}
	return tempDir{path, lock}, nil
}

// release frees the lock, and leaves the folder where it is.
func (d tempDir) release() {
	if d.lock != nil {
		releaseLock(d.lock)
	}
}

func (d tempDir) remove() {
	_ = os.RemoveAll(d.path)
	d.release()
}

// removeAbandoned removes what this user's killed runs have left under TMPDIR, unless it holds work.
func removeAbandoned() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, socketsPrefix) && !strings.HasPrefix(name, jobPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		dir, err := lockTempDir(filepath.Join(os.TempDir(), name))
		if err != nil {
			continue
		}
		if isAbandoned(dir.path) {
			dir.remove()
		} else {
			dir.release()
		}
	}
}

func isAbandoned(dir string) bool {
	if strings.HasPrefix(filepath.Base(dir), socketsPrefix) {
		return !holds(dir, func(_ string, entry fs.DirEntry) bool { return entry.Type() != fs.ModeSocket })
	}
	// A job that has ended kept its folder on purpose. A job that is being resumed there holds the lock file, but not the folder's lock.
	status, err := ReadStatus(dir)
	return err == nil && !status.Ended() && folderFree(dir) && !holdsResult(dir) && !holdsCheckpoint(dir)
}

// holdsResult reports whether a job's folder has a model or a version of one, or any file of the program's own.
func holdsResult(dir string) bool {
	return holds(dir, func(name string, _ fs.DirEntry) bool {
		subfolder, _, _ := strings.Cut(name, "/")
		return !jobdir.Written(name) || subfolder == "model" || subfolder == "trials" || subfolder == "versions"
	})
}

func holdsCheckpoint(dir string) bool {
	return holds(dir, func(name string, entry fs.DirEntry) bool {
		return strings.HasPrefix(name, "checkpoints/") && entry.Name() == "manifest"
	})
}

// holds reports whether any file under dir matches. A folder that cannot be read counts as a match, so that it is not removed.
func holds(dir string, matches func(name string, entry fs.DirEntry) bool) bool {
	found := false
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && matches(name, entry) {
			found = true
			return fs.SkipAll
		}
		return err
	})
	return found || err != nil
}

// cleanUpTemporary removes the folder of a job that was given none, unless it holds something that its user would miss.
func (p *process) cleanUpTemporary(dir tempDir, ending error) {
	var held string
	switch {
	case holdsResult(dir.path):
		held = "the result is in"
	case p.hostsServers:
		// A job in one process is a test, whose error says all that there is to know.
	case ending != nil && holdsCheckpoint(dir.path):
		held = "to resume the job, give --out"
	case p.config.exitCode(ending) == exitFailed:
		held = "the job's status and logs are in"
	}
	if held == "" {
		dir.remove()
		return
	}
	dir.release()
	if p.logsJSON() {
		zap.New(p.logTo(os.Stderr, zap.InfoLevel)).Info("the job's temporary folder is kept", zap.String("folder", p.config.Out))
	} else {
		fmt.Fprintf(os.Stderr, "%s: %s %s\n", programName(), held, Printable(p.config.Out, ""))
	}
}
