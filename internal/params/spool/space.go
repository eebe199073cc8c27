// Package spool holds a server's copies of its own state, in memory or in a file that has no name.
// Such a file costs only the page cache, which the kernel takes back when memory is short.
package spool

import (
	"errors"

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

	// file is the file that all Spools share. If NewSpace did not make the Space it is nil, and each Spool has its own.
	file *blockFile
}

// NewSpace returns a Space whose Spools all share one open file, however many there are.
func NewSpace(guard Guard, folder string) Space {
	return Space{Guard: guard, Folder: folder, file: &blockFile{}}
}

// Spare reports whether there is memory for something that could go to a file instead.
func (s Space) Spare(bytes int) bool { return s.Guard == nil || s.Guard.Spare(bytes) }

// Grow returns an error unless there is memory for something that will stay. The error's message begins with refusal,
// which says what cannot be done.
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

// explain gives a file's error a reason, so that it is never mistaken for a damaged checkpoint.
func (s Space) explain(err error) error {
	if blamed, isMachine := errors.AsType[*fault.Error](storage.BlameMachine(err)); isMachine {
		return blamed
	}
	where := storage.ScratchPlace(s.Folder)
	return fault.Because(fault.OutputUnwritable, codes.FailedPrecondition,
		"a server cannot keep a copy of its weights on disk: %v; check the space and permissions of %s", err, where)
}
