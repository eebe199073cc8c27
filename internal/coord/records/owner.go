package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

// Owned is a job's folder as a store that only that job can change, and only in the files that Muster writes.
// A folder can be removed while its job runs, and another job started at the same path. The two would then
// have checkpoints and records of the same names, so every change first looks for its writer's proof in the folder.
type Owned struct {
	store    storage.Store
	location string
	proof    Proof
}

// Proof is what a writer expects of its folder. The zero value is for a writer
// that belongs to no job, such as a command that records a failure, and is not checked.
type Proof struct {
	// Job is the id in the job's record.
	Job uint64
	// Nonce is the content of a generation's claim, and takes the id's place once there is one.
	// An older copy of the folder that is put back has the same id, but lacks that claim.
	Generation uint64
	Nonce      string
}

// Own returns the folder at a location for the writer with that proof.
func Own(location string, proof Proof) Owned {
	return Owned{store: storage.Open(location), location: location, proof: proof}
}

// Location is the folder's path or URL.
func (o Owned) Location() string { return o.location }

// Proof is the one that was given to [Own].
func (o Owned) Proof() Proof { return o.proof }

// Verify returns an error with the reason folder_lost if the folder is no longer the job's, and with fenced if the
// writer's generation is so old that its claim has been deleted. Any other error means that the check could not be made.
func (o Owned) Verify(ctx context.Context) error {
	if o.proof.Nonce == "" {
		return o.verifyJob(ctx)
	}
	name := recordName(claim, o.proof.Generation)
	nonce, err := storage.Read(ctx, o.store, name)
	if errors.Is(err, fs.ErrNotExist) {
		// An earlier coordinator on this host kept looking for that claim, and NFS may remember its absence until the folder is listed.
		if _, err = o.store.List(ctx, records); err == nil {
			nonce, err = storage.Read(ctx, o.store, name)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) || string(nonce) == o.proof.Nonce {
		return err
	}
	if err := o.verifyJob(ctx); err != nil {
		return err
	}
	latest, err := Latest(ctx, o.store)
	if err != nil {
		return err
	}
	if forgotten(o.proof.Generation, latest) {
		return fault.Because(fault.Fenced, codes.FailedPrecondition, "generation %d has taken over from %d", latest, o.proof.Generation)
	}
	return o.lost("it was replaced by an older copy")
}

func (o Owned) verifyJob(ctx context.Context) error {
	if o.proof.Job == 0 {
		return nil
	}
	var found pb.Job
	err := read(ctx, o.store, JobRecord, &found)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return o.lost("it was removed or moved")
	case err == nil && found.Id != o.proof.Job, fault.HasReason(err, fault.UnknownVersion):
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
	return jobdir.List(ctx, o.store, folder)
}
