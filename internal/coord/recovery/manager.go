package recovery

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

// Lock is a semaphore of weight 1, such as semaphore.Weighted.
type Lock interface {
	Acquire(ctx context.Context, n int64) error
	Release(n int64)
}

// Config is what a Manager works with.
type Config struct {
	// Life, if set, cancels procedures when it ends, so that an outage of the store does not hold up the process's exit.
	Life   context.Context
	Folder *records.Folder
	// Location is where the servers find the folder.
	Location string
	Servers  Servers
	Lock     Lock
	// Keep is how many checkpoints are kept.
	Keep int
	// Replicas is how many copies each partition should have.
	Replicas int
	// Vet, if set, is asked before servers that came late are taken in. An error keeps them all out for now.
	Vet func(ctx context.Context, places []int) error
	// Placed, if set, is told of each map once the servers have it.
	Placed func(*pb.Map)
	// Stuck, if set, is told once of the error that every later procedure will return.
	Stuck func(error)
	// Deltas has defaults for what is 0.
	Deltas Deltas
	// Journal has defaults for what is 0.
	Journal Journal
	Log     *zap.Logger
}

// Manager keeps the job's state for one generation. It is safe for concurrent use.
type Manager struct {
	Config
	// Origin says what the generation started from.
	Origin Origin

	// progress is what had finished at the start.
	progress map[ledger.Stream]*pb.Stream
	era      atomic.Uint64
	state    atomic.Pointer[pb.ProgramState]
	// placed is the latest map, and installed the latest that every server has.
	placed, installed atomic.Pointer[pb.Map]
	tidiness          tidiness
	// feeds lists the open ones. The list is replaced under Lock, and never changed in place.
	feeds atomic.Pointer[[]*Feed]

	// The rest is guarded by Lock.
	serial, versions uint64
	lineage          uint64
	// adopted says that the folder has this generation's map.
	adopted     bool
	catalog     *pb.Catalog
	checkpoints []string
	// doubtful is the last two checkpoints whose manifests may have been stored despite an error.
	// A successor would adopt them.
	doubtful []string
	// footprints describes the checkpoints, doubtful or not, whose manifests this generation has read or written.
	footprints map[string]footprint
	// cleanEra is the latest era whose closures the newest checkpoint accounts for.
	cleanEra uint64
	// halfDone is why the servers may disagree with each other. No procedure follows it.
	halfDone error
}

// Finished returns the closures of a stream that need not run again.
func (s *Manager) Finished(stream ledger.Stream) ledger.Ranges {
	return s.progress[stream].GetFinished()
}

// LastCommit returns the latest round that an earlier generation committed, or nil.
func (s *Manager) LastCommit(stream ledger.Stream) *pb.Commit { return s.progress[stream].GetCommit() }

// Mark hashes the finished closures of the streams that count, and the
// program's values. Two starts with one mark have no lasting progress between them.
func (s *Manager) Mark(counts func(ledger.Stream) bool) uint64 {
	var mark uint64
	for name, stream := range s.progress {
		if counts(name) {
			mark += compute.HashName("", append([]uint64{name.ID}, stream.Finished...)...)
		}
	}
	state := s.state.Load()
	for _, value := range slices.Concat(state.Values, state.Kept) {
		mark += compute.HashName(value.Name + string(value.Data))
	}
	return mark
}

// Era returns the mark for closures that are scheduled by hand now. It rises
// with each checkpoint that the program asks for.
func (s *Manager) Era() uint64 { return s.era.Load() }

// exclusively runs a procedure under the lock. The caller can give up waiting for the lock, but cannot cancel the procedure.
func (s *Manager) exclusively(ctx context.Context, procedure func(context.Context) error) error {
	if err := s.Lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.Lock.Release(1)
	if s.halfDone != nil {
		return s.halfDone
	}
	ctx = context.WithoutCancel(ctx)
	err := procedure(cmp.Or(s.Life, ctx))
	if s.halfDone != nil {
		if s.Stuck != nil {
			s.Stuck(s.halfDone)
		}
		s.Servers.Each(ctx, s.numbered(toAll(&pb.ControlRequest{Op: &pb.ControlRequest_Abort{}})))
	}
	return err
}

// Commit applies a round, all of whose closures have finished.
func (s *Manager) Commit(ctx context.Context, stream ledger.Stream, commit *pb.Commit) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		return s.changeGroup(ctx, stream.Group, commitRequest(stream, commit))
	})
}

func commitRequest(stream ledger.Stream, commit *pb.Commit) *pb.ControlRequest {
	return &pb.ControlRequest{Op: &pb.ControlRequest_Commit{Commit: &pb.Stream{Group: stream.Group, Id: stream.ID, Commit: commit}}}
}
