package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/jobdir"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
)

// Owned is a job's folder as a store that only that job can change, and only in the files that Muster writes.
// A folder can be removed while its job runs, and another job started at the same path. The two would then
// have checkpoints and records of the same names, so every change first checks the job's id in the folder.
type Owned struct {
	store    storage.Store
	location string
	job      uint64
}

// Own returns the folder at a location for the job with that id. The id 0 is for
// a writer that is no job, such as a command that leaves a request, and is not checked.
func Own(location string, job uint64) Owned {
	return Owned{store: storage.Open(location), location: location, job: job}
}

// Location is the folder's path or URL.
func (o Owned) Location() string { return o.location }

// Job is the id that was given to [Own].
func (o Owned) Job() uint64 { return o.job }

// Verify returns an error with the reason folder_lost if the folder is no longer the job's. Any other error leaves that open.
func (o Owned) Verify(ctx context.Context) error {
	if o.job == 0 {
		return nil
	}
	var found pb.Job
	err := read(ctx, o.store, JobRecord, &found)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return o.lost("it was removed or moved")
	case err == nil && found.Id != o.job, fault.HasReason(err, fault.UnknownVersion):
		return o.lost("it now holds another job")
	case fault.HasReason(err, fault.CheckpointsDamaged):
		return o.lost(JobRecord + " was overwritten")
	}
	return err
}

func (o Owned) lost(why string) error {
	return fault.Because(fault.FolderLost, codes.FailedPrecondition,
		"the folder %s is no longer this job's, as %s, so this job writes nothing more there", o.location, why)
}

func (o Owned) permit(ctx context.Context, name string) error {
	if !jobdir.Written(name) {
		return fmt.Errorf("%q is not one of the files that Muster keeps in a job's folder", name)
	}
	return o.Verify(ctx)
}

// Put implements storage.Store. A large file takes long to write, so the folder is checked again before the file gets its name.
func (o Owned) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := o.permit(ctx, name); err != nil {
		return err
	}
	return o.store.Put(ctx, name, func(w io.Writer) error {
		if err := write(w); err != nil {
			return err
		}
		return o.Verify(ctx)
	})
}

// Create implements storage.Store.
func (o Owned) Create(ctx context.Context, name string, data []byte) error {
	if err := o.permit(ctx, name); err != nil {
		return err
	}
	return o.store.Create(ctx, name, data)
}

// Delete implements storage.Store.
func (o Owned) Delete(ctx context.Context, name string) error {
	if err := o.permit(ctx, name); err != nil {
		return err
	}
	return o.store.Delete(ctx, name)
}

// Open implements storage.Store.
func (o Owned) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return o.store.Open(ctx, name, offset)
}

// List implements storage.Store. It leaves out the user's files, so that nothing takes one for a record or prunes it.
func (o Owned) List(ctx context.Context, folder string) ([]string, error) {
	names, err := o.store.List(ctx, folder)
	return slices.DeleteFunc(names, func(name string) bool { return !jobdir.Written(name) }), err
}
