package records

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/jobdir"
)

const (
	records = "records"
	// JobRecord is a file that every job's folder has.
	JobRecord = jobdir.JobRecord
	// StateRecords begins the names of the program's state.
	StateRecords = records + "/" + state + "-"

	claim    = "claim"
	adoption = "adoption"
	state    = "state"
	placed   = "map"

	// keptGenerations is how many of the latest generations keep their records.
	keptGenerations = 8
)

// Folder is a job's folder, as claimed by one generation.
type Folder struct {
	Job        *pb.Job
	Generation uint64
	nonce      string
	store      storage.Store
}

func recordName(kind string, generation uint64) string {
	return fmt.Sprintf("%s/%s-%08d", records, kind, generation)
}

// generations returns the generations that have a record of a kind, in ascending order.
func generations(ctx context.Context, store storage.Store, kind string) ([]uint64, error) {
	names, err := store.List(ctx, records)
	var found []uint64
	for _, name := range names {
		if generation, err := strconv.ParseUint(strings.TrimPrefix(name, records+"/"+kind+"-"), 10, 64); err == nil {
			found = append(found, generation)
		}
	}
	return found, err
}

// Latest returns the highest generation claimed so far, or 0.
func Latest(ctx context.Context, store storage.Store) (uint64, error) {
	claimed, err := generations(ctx, store, claim)
	return slices.Max(append(claimed, 0)), err
}

// Establish returns the job that a folder holds. A new folder becomes the job
// given; any other keeps its own, and must have the same seed.
func Establish(ctx context.Context, store storage.Store, job *pb.Job) (*pb.Job, error) {
	data, err := encode(job)
	if err != nil {
		return nil, err
	}
	if err := store.Create(ctx, JobRecord, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	held := &pb.Job{}
	if err := read(ctx, store, JobRecord, held); err != nil {
		return nil, err
	}
	if held.Seed != job.Seed {
		return nil, fault.Because(fault.Incompatible, codes.FailedPrecondition,
			"the folder holds a job with seed %d, not %d: resume with that seed, or use another folder", held.Seed, job.Seed)
	}
	return held, nil
}

// Claim takes the next generation of the job that [Establish] finds.
func Claim(ctx context.Context, store storage.Store, job *pb.Job) (*Folder, error) {
	held, err := Establish(ctx, store, job)
	if err != nil {
		return nil, err
	}
	f := &Folder{Job: held, nonce: rand.Text(), store: store}
	if f.Generation, err = Latest(ctx, store); err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		f.Generation++
		err := store.Create(ctx, recordName(claim, f.Generation), []byte(f.nonce))
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		// If this process was frozen for long, the name may have been free only because its first claim has been deleted.
		latest, err := Latest(ctx, store)
		if err != nil {
			return nil, err
		}
		if !forgotten(f.Generation, latest) {
			return f, nil
		}
		f.Generation = latest
	}
	return nil, ctx.Err()
}

// Proof tells this generation's folder from any that takes its place.
func (f *Folder) Proof() Proof { return Proof{Job: f.Job.Id, Generation: f.Generation, Nonce: f.nonce} }

// Through returns a copy of the Folder that uses another store.
func (f *Folder) Through(store storage.Store) *Folder {
	return &Folder{Job: f.Job, Generation: f.Generation, nonce: f.nonce, store: store}
}

// Superseded reports whether a newer coordinator has claimed the folder.
func (f *Folder) Superseded(ctx context.Context) (bool, error) {
	// Claims leave no gaps, and are deleted oldest first. So if the next is absent and this one is then still there,
	// there has been no next.
	if _, err := storage.Read(ctx, f.store, recordName(claim, f.Generation+1)); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	nonce, err := storage.Read(ctx, f.store, recordName(claim, f.Generation))
	if string(nonce) == f.nonce || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	latest, err := Latest(ctx, f.store)
	return latest > f.Generation, err
}

// forgotten reports whether a generation is so far behind another that its records may have been deleted.
func forgotten(generation, latest uint64) bool { return generation+keptGenerations <= latest }

// ForgetGenerations deletes the records of all but the latest few generations. It must come after Adopt, which makes them obsolete.
func (f *Folder) ForgetGenerations(ctx context.Context) error {
	if !forgotten(1, f.Generation) {
		return nil
	}
	return f.deleteRecords(ctx, func(name string) bool {
		return slices.ContainsFunc([]string{claim, adoption, state, placed}, func(kind string) bool {
			// A draft that a crash has left matches too.
			var generation uint64
			_, err := fmt.Sscanf(name, records+"/"+kind+"-%d", &generation)
			return err == nil && forgotten(generation, f.Generation)
		})
	})
}

// deleteRecords deletes the obsolete records in the order of their names, and stops at the first error.
// It does nothing once a successor exists, which may be reading them.
func (f *Folder) deleteRecords(ctx context.Context, obsolete func(name string) bool) error {
	if superseded, err := f.Superseded(ctx); superseded || err != nil {
		return err
	}
	names, err := f.store.List(ctx, records)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !obsolete(name) {
			continue
		}
		if err := f.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Inheritance returns what earlier generations left. It starts from the latest adoption
// record, and adds the state, the map and the checkpoints that the record's generation wrote afterwards.
func (f *Folder) Inheritance(ctx context.Context) (*pb.Adoption, error) {
	adopters, err := generations(ctx, f.store, adoption)
	if err != nil {
		return nil, err
	}
	left := &pb.Adoption{State: &pb.ProgramState{}}
	earlier, _ := slices.BinarySearch(adopters, f.Generation)
	if earlier == 0 {
		return left, nil
	}
	last := adopters[earlier-1]
	if err := read(ctx, f.store, recordName(adoption, last), left); err != nil {
		return nil, err
	}
	if err := read(ctx, f.store, recordName(state, last), left.State); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The map is read after the state, so the servers that it names hold all that the state accounts for.
	var m pb.Map
	if err := read(ctx, f.store, recordName(placed, last), &m); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if m.Version > left.Map.GetVersion() {
		left.Map = &m
	}
	committed, err := f.committed(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range committed {
		if generationOf(name) == last {
			left.Checkpoints = append(left.Checkpoints, name)
		}
	}
	if len(left.Checkpoints) > 1 {
		// An adopted checkpoint that is missing was pruned. The newest is never pruned, so if it is missing it counts as damaged.
		newest := left.Checkpoints[len(left.Checkpoints)-1]
		left.Checkpoints = slices.DeleteFunc(left.Checkpoints, func(name string) bool {
			return name != newest && !slices.Contains(committed, name)
		})
	}
	return left, nil
}

// Adopt records what this generation starts from. It must come before the generation acts.
func (f *Folder) Adopt(ctx context.Context, adopted *pb.Adoption) error {
	return write(ctx, f.store, recordName(adoption, f.Generation), adopted)
}

// WriteMap replaces this generation's map. It must be called before anyone acts on the new map.
func (f *Folder) WriteMap(ctx context.Context, m *pb.Map) error {
	return write(ctx, f.store, recordName(placed, f.Generation), m)
}

// WriteState replaces this generation's program state.
func (f *Folder) WriteState(ctx context.Context, values *pb.ProgramState) error {
	return write(ctx, f.store, recordName(state, f.Generation), values)
}
