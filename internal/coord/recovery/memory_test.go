package recovery_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/spool/spooltest"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

// limited returns servers that each have memory for a run's dense variable and no more.
func limited(store storage.Store, servers int) (shardtest.Cluster, []*spooltest.Guard) {
	const denseBytes = 4 * 3 * 3
	cluster := shardtest.NewCluster(servers, store)
	var guards []*spooltest.Guard
	for i, s := range cluster.Shards {
		guards = append(guards, &spooltest.Guard{Free: denseBytes})
		s.Guard = guards[i]
	}
	return cluster, guards
}

func wantReason(t *testing.T, err error, reason string) {
	t.Helper()
	if !fault.HasReason(err, reason) {
		t.Fatalf("got %v, want %s", err, reason)
	}
}

func TestFullServersStillSaveWeightsAndTakeCheckpoints(t *testing.T) {
	store := &storagetest.Memory{}
	cluster, _ := limited(store, 2)
	r := start(t, store, cluster)
	r.train(2)
	best := r.model(false)
	testkit.NoError(t, r.Save(t.Context(), 0))
	r.train(3)
	r.checkpoint()
	testkit.NoError(t, r.Save(t.Context(), 0))

	cluster, _ = limited(store, 3)
	r = start(t, store, cluster)
	r.wantTrained(3)
	if got := r.model(true); !slices.Equal(got, best) {
		t.Errorf("the twins are %v, want %v", got, best)
	}
}

func TestACheckpointThatDoesNotFitIsNotDamaged(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 1)
	r.train(2)
	r.checkpoint()
	cluster, guards := limited(store, 1)
	guards[0].NoReserve = true
	_, err := recoverJob(t, store, cluster)
	wantReason(t, err, fault.OutOfMemory)
	startAnew(t, store, 1).wantTrained(2)
}

func TestAFailureToSpoolATwinIsNotDamageEither(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 1)
	r.train(2)
	testkit.NoError(t, r.Save(t.Context(), 0))
	r.checkpoint()

	dir := t.TempDir()
	restore := func() error {
		cluster, _ := limited(store, 1)
		f := testkit.Must(records.Claim(t.Context(), store, r.Folder.Job))
		cluster.Generation = f.Generation
		config := recovery.Config{Folder: f, Location: dir, Servers: cluster, Lock: semaphore.NewWeighted(1), Log: zap.NewNop()}
		_, err := recovery.Recover(t.Context(), config)
		return err
	}
	wantReason(t, restore(), fault.OutputUnwritable)
	records := filepath.Join(dir, "records")
	testkit.NoError(t, os.Mkdir(records, 0o777))
	testkit.NoError(t, restore())
	if left := testkit.Must(os.ReadDir(records)); len(left) > 0 {
		t.Errorf("the twins' files have names: %v", left)
	}
}

func TestAVariableThatDoesNotFitIsRefusedAndTheJobGoesOn(t *testing.T) {
	store := &storagetest.Memory{}
	cluster, guards := limited(store, 2)
	r := start(t, store, cluster)
	guards[0].Free = 1 << 30
	large := &pb.Variable{Name: "large", Kind: pb.Variable_DENSE, Size: 1 << 16, Optimizer: &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}}
	_, err := r.Declare(t.Context(), large)
	wantReason(t, err, fault.OutOfMemory)
	r.train(2)
	r.checkpoint()
	startAnew(t, store, 1).wantTrained(2)
}

func TestARoundThatDoesNotFitIsRefused(t *testing.T) {
	store := &storagetest.Memory{}
	cluster, guards := limited(store, 1)
	r := start(t, store, cluster)
	r.step(frame.Header{Stream: pass, Round: 1})
	guards[0].NoReserve = true
	wantReason(t, r.Commit(t.Context(), pass, &pb.Commit{Round: 1, Rate: 1, End: 1}), fault.OutOfMemory)
	// With memory again, the next coordinator applies the round once.
	guards[0].NoReserve = false
	if r = start(t, store, cluster); r.LastCommit(pass).GetRound() == 0 {
		testkit.NoError(t, r.Commit(t.Context(), pass, &pb.Commit{Round: 1, Rate: 1, End: 1}))
	}
	if r.counted() != 1 {
		t.Errorf("the count is %d", r.counted())
	}
}

func TestNoPartitionMovesToAServerWithNoRoom(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 1)
	r.train(2)
	full, _ := limited(store, 1)
	grown := *r.cluster
	grown.Shards, grown.IDs = append(grown.Shards, full.Shards...), append(grown.IDs, full.IDs...)
	*r.cluster = grown
	// The first step takes the server in.
	testkit.Must(r.Rebalance(t.Context()))
	_, err := r.Rebalance(t.Context())
	wantReason(t, err, fault.OutOfMemory)
	r.wantTrained(2)
}

func TestAGroupThatDoesNotFitIsDroppedAndTheOthersGoOn(t *testing.T) {
	for name, refused := range map[string]func(*run, ledger.Stream) error{
		"a commit": func(r *run, s ledger.Stream) error {
			return r.Commit(r.t.Context(), s, &pb.Commit{Round: 2, Rate: 1, End: 2})
		},
		"a save": func(r *run, s ledger.Stream) error { return r.Save(r.t.Context(), s.Group) },
		"a commit that a successor completes": func(r *run, s ledger.Stream) error {
			commit := &pb.Stream{Group: s.Group, Id: s.ID, Commit: &pb.Commit{Round: 2, Rate: 1, End: 2}}
			replies := r.cluster.Each(r.t.Context(), func(int) *pb.ControlRequest {
				return &pb.ControlRequest{Op: &pb.ControlRequest_Commit{Commit: commit}}
			})
			return fault.Decode(replies[1].Failure)
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := &storagetest.Memory{}
			cluster, guards := limited(store, 2)
			r := start(t, store, cluster)
			r.train(2)
			stream := ledger.Stream{Group: testkit.Must(r.OpenGroup(t.Context(), 0, "trial")), ID: 2}
			sgd := &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
			table := r.declare(&pb.Variable{Name: "rows", Group: stream.Group, Kind: pb.Variable_TABLE, Size: 1, Optimizer: sgd})
			push := shardtest.Floats(frame.Push, table, keys, make([]float32, len(keys)))
			r.do(frame.Header{Stream: stream, Round: 1}, push)
			testkit.NoError(t, r.Commit(t.Context(), stream, &pb.Commit{Round: 1, Rate: 1, End: 1}))
			r.do(frame.Header{Stream: stream, Seq: 1, Round: 2}, push)

			// One server does it, and the other refuses.
			guards[1].NoReserve = true
			wantReason(t, refused(r, stream), fault.OutOfMemory)
			if strings.Contains(name, "successor") {
				r = start(t, store, cluster)
			}
			guards[1].NoReserve = false
			r.train(3)
			r.checkpoint()
			for _, servers := range []shardtest.Cluster{cluster, shardtest.NewCluster(3, store)} {
				r = start(t, store, servers)
				r.wantTrained(3)
				if testkit.Must(r.OpenGroup(t.Context(), 0, "trial")) == stream.Group {
					t.Error("the group that was half changed is still there")
				}
			}
		})
	}
}
