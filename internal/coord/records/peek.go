package records

import (
	"context"
	"math"
	"slices"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// Peek returns another job's folder, for reading its checkpoints. It claims no generation, and writes nothing.
func Peek(store storage.Store) *Folder { return &Folder{store: store} }

// PeekState returns the program's state that another job has stored last. It is empty if the folder holds no job.
func PeekState(ctx context.Context, store storage.Store) (*pb.ProgramState, error) {
	left, err := (&Folder{store: store, Generation: math.MaxUint64}).Inheritance(ctx)
	return left.GetState(), err
}

// Newest returns the name of the last checkpoint that was committed, or "" if there is none.
func (f *Folder) Newest(ctx context.Context) (string, error) {
	names, err := f.committed(ctx)
	names = slices.DeleteFunc(names, func(name string) bool { return generationOf(name) == 0 })
	return slices.Max(append(names, "")), err
}
