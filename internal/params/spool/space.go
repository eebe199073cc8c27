// Package spool holds a server's copies of its own state, in memory or in a file that has no name.
// Such a file costs only the page cache, which the kernel takes back when memory is short.
package spool

import (
	"errors"
	"os"
	"path"
	"path/filepath"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
)

// Guard is asked before memory is taken. memory.Watch is the real one, and describes the methods.
type Guard interface {
	Spare(bytes int) bool
	Grow(bytes int) error
	Borrow(bytes int) error
}

// Space is the memory and the disk that a server may use. The zero value has no limit, and uses the temporary folder.
type Space struct {
	Guard Guard
	// Folder is the location of the job's folder.
	Folder string

	// file is nil in a Space that NewSpace did not make, where each Spool has its own.
	file *blockFile
}

// NewSpace returns a Space whose Spools all share one open file, however many there are.
func NewSpace(guard Guard, folder string) Space {
	return Space{Guard: guard, Folder: folder, file: &blockFile{}}
}

// Spare reports whether there is memory for something that could go to a file instead.
func (s Space) Spare(bytes int) bool { return s.Guard == nil || s.Guard.Spare(bytes) }

// Grow returns an error unless there is memory for something that will stay. The error begins with what cannot be done.
func (s Space) Grow(bytes int, refusal string) *fault.Error {
	if s.Guard == nil {
		return nil
	}
	return outOfMemory(refusal, s.Guard.Grow(bytes))
}

// Borrow is Grow for what may use the reserve.
func (s Space) Borrow(bytes int, refusal string) *fault.Error {
	if s.Guard == nil {
		return nil
	}
	return outOfMemory(refusal, s.Guard.Borrow(bytes))
}

func outOfMemory(refusal string, limit error) *fault.Error {
	if limit == nil {
		return nil
	}
	return fault.Because(fault.OutOfMemory, codes.ResourceExhausted, "%s: %v. %s", refusal, limit, Advice)
}

// Advice says what to do about a job that does not fit.
const Advice = "Give the job more memory, or servers on more machines, and run it again to resume. " +
	"Or start a smaller model with a new --out: lower model.dim, or bound its tables with model.memory_budget or model.admit_after"

// createFile prefers the job's folder, which has room for checkpoints. The temporary folder is often small, or is itself in memory.
func (s Space) createFile() (*os.File, error) {
	if s.Folder == "" || storage.Remote(s.Folder) {
		return storage.TempFile()
	}
	folder, prefix := path.Split(storage.Probe)
	file, err := os.CreateTemp(filepath.Join(s.Folder, folder), prefix)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// explain gives an error of a file its reason, so that it is never taken for a damaged checkpoint.
func (s Space) explain(err error) error {
	if blamed, isMachine := errors.AsType[*fault.Error](storage.BlameMachine(err)); isMachine {
		return blamed
	}
	where := "the job's folder"
	if s.Folder == "" || storage.Remote(s.Folder) {
		where = "the temporary folder, which TMPDIR chooses"
	}
	return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition,
		"a server cannot keep a copy of its weights on disk: %v; check the space and permissions of %s", err, where)
}
