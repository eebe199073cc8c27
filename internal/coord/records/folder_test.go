package records

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// succeed claims the next generation, and adopts all that it inherits.
func succeed(t *testing.T, store storage.Store) (*Folder, *pb.Adoption) {
	t.Helper()
	f, err := Claim(t.Context(), store, &pb.Job{})
	check(t, err)
	left, err := f.Inheritance(t.Context())
	check(t, err, f.Adopt(t.Context(), left))
	return f, left
}

func commit(t *testing.T, f *Folder, serial uint64) string {
	t.Helper()
	check(t, f.Commit(t.Context(), f.CheckpointName(serial), &pb.Manifest{}))
	return f.CheckpointName(serial)
}

func named(name string) *pb.ProgramState { return &pb.ProgramState{Kept: []*pb.Value{{Name: name}}} }

func TestRacingClaimsGetOneJobAndDifferentGenerations(t *testing.T) {
	store, folders := storage.Open(t.TempDir()), make([]*Folder, 6)
	errs := make([]error, len(folders))
	var racers sync.WaitGroup
	for i := range folders {
		racers.Go(func() { folders[i], errs[i] = Claim(t.Context(), store, &pb.Job{Id: uint64(i)}) })
	}
	racers.Wait()
	check(t, errs...)
	slices.SortFunc(folders, func(a, b *Folder) int { return int(a.Generation) - int(b.Generation) })
	for i, f := range folders {
		if superseded, err := f.Superseded(t.Context()); err != nil || superseded != (i < 5) || f.Generation != uint64(i+1) ||
			f.Job.Id != folders[0].Job.Id {
			t.Errorf("claim %d: generation %d of job %d, superseded %v, %v", i, f.Generation, f.Job.Id, superseded, err)
		}
	}
}

func TestARefusedClaimFencesNobody(t *testing.T) {
	store := &storagetest.Memory{}
	succeed(t, store)
	if _, err := Claim(t.Context(), store, &pb.Job{Seed: 2}); !fault.HasReason(err, fault.Incompatible) {
		t.Errorf("another seed gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Claim(ctx, store, &pb.Job{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled claim gave %v", err)
	}
	if latest, err := Latest(t.Context(), store); latest != 1 || err != nil {
		t.Errorf("the latest is %d, %v", latest, err)
	}
}

func TestWhatAReplacedGenerationWritesIsIgnored(t *testing.T) {
	store := &storagetest.Memory{}
	old, _ := succeed(t, store)
	inTime := commit(t, old, 1)
	check(t, old.WriteState(t.Context(), named("in time")))
	succeed(t, store)
	late := commit(t, old, 2)
	check(t, old.WriteState(t.Context(), named("late")), old.Prune(t.Context(), []string{late}))
	// This one never gets going.
	_, err := Claim(t.Context(), store, &pb.Job{})
	check(t, err)
	f, left := succeed(t, store)
	if !slices.Equal(left.Checkpoints, []string{inTime}) || left.State.Kept[0].Name != "in time" {
		t.Errorf("inherited %v", left)
	}
	_, err = f.Manifest(t.Context(), inTime)
	check(t, err)
}

func TestPruneRemovesOnlyItsOwnKindOfFile(t *testing.T) {
	store := &storagetest.Memory{}
	old, _ := succeed(t, store)
	commit(t, old, 1)
	f, _ := succeed(t, store)
	kept := commit(t, f, 10)
	others := []string{kept + "/manifest", kept + "-copy/manifest", "checkpoints/00000003-0000000001/server-0", "checkpoints/notes"}
	for _, name := range append([]string{f.CheckpointName(9) + "/server-0.draft-1"}, others[1:]...) {
		check(t, storage.Write(t.Context(), store, name, nil))
	}
	check(t, f.Prune(t.Context(), []string{kept}))
	slices.Sort(others)
	if got, _ := store.List(t.Context(), checkpoints); !slices.Equal(got, others) {
		t.Errorf("left %q", got)
	}
	if _, left := succeed(t, store); !slices.Equal(left.Checkpoints, []string{kept}) {
		t.Errorf("inherited %v", left)
	}
}

func TestNoChangeToARecordGoesUnseen(t *testing.T) {
	store := &storagetest.Memory{}
	whole, err := encode(&pb.Job{Id: 123, Seed: 456})
	check(t, err)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:at]} {
			check(t, storage.Write(t.Context(), store, "record", damaged))
			err := read(t.Context(), store, "record", &pb.Job{})
			if status.Code(err) != codes.DataLoss && !fault.HasReason(err, fault.UnknownVersion) {
				t.Errorf("%q gave %v", damaged, err)
			}
		}
	}
}

func TestAFieldOfANewerBuildIsNotDamage(t *testing.T) {
	store, body := &storagetest.Memory{}, `{"replicas":2}`
	record := fmt.Appendf(nil, headFormat+"\n%s", formatVersion, crc32.ChecksumIEEE([]byte(body)), body)
	check(t, storage.Write(t.Context(), store, "record", record))
	if err := read(t.Context(), store, "record", &pb.Job{}); !fault.HasReason(err, fault.UnknownVersion) {
		t.Errorf("got %v", err)
	}
}
