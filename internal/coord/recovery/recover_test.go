package recovery_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestIntactServersAreTakenOverAndTheOldCoordinatorIsFenced(t *testing.T) {
	store := &storagetest.Memory{}
	old := startAnew(t, store, 2)
	old.train(2)
	old.checkpoint()
	old.train(4)
	r := start(t, store, *old.cluster)
	if !r.Origin.Intact || !slices.Equal(r.Finished(pass), []uint64{0, 3}) {
		t.Errorf("origin %+v, finished %v", r.Origin, r.Finished(pass))
	}
	if _, err := old.Checkpoint(t.Context(), true); !fault.HasReason(err, fault.Fenced) {
		t.Errorf("the old one's checkpoint gave %v", err)
	}
	testkit.NoError(t, old.Store(t.Context(), progress, []byte{99}))
	start(t, store, *r.cluster).wantTrained(4)
}

func TestALostServerRollsBackAllButKeptValues(t *testing.T) {
	store, kept := &storagetest.Memory{}, recovery.Key{Name: "progress", Kept: true}
	old := startAnew(t, store, 2)
	old.train(2)
	name := old.checkpoint()
	old.train(4)
	testkit.NoError(t, old.Store(t.Context(), kept, []byte("trial")))
	cluster := shardtest.NewCluster(2, store)
	cluster.Shards[0], cluster.IDs[0] = old.cluster.Shards[0], old.cluster.IDs[0]
	r := start(t, store, cluster)
	if value, _ := r.Load(kept); r.Origin.Intact || r.Origin.Checkpoint != name || string(value) != "trial" {
		t.Errorf("origin %+v, kept %q", r.Origin, value)
	}
	r.wantTrained(2)
}

func TestWithNoCheckpointTheJobStartsFromItsSeed(t *testing.T) {
	store := &storagetest.Memory{}
	startAnew(t, store, 2).train(4)
	r := startAnew(t, store, 2)
	if _, found := r.Load(progress); r.Origin.Intact || r.Origin.Checkpoint != "" || found {
		t.Errorf("origin %+v, progress found: %v", r.Origin, found)
	}
	r.train(3)
	r.wantTrained(3)
}

func TestRestoringOntoOtherNumbersOfServersIsExact(t *testing.T) {
	store := storage.Open(t.TempDir())
	for i, servers := range []int{3, 2, 5} {
		r, pieces := startAnew(t, store, servers), byte(2*i)
		if i > 0 {
			r.wantTrained(pieces)
		}
		// Going on shows that the optimizers' state and the ledgers came too.
		r.train(pieces + 2)
		r.wantTrained(pieces + 2)
		r.checkpoint()
	}
}

func TestEightServersAndOneScalar(t *testing.T) {
	store := storage.Open(t.TempDir())
	cluster := shardtest.NewCluster(8, store)
	for i, intact := range []bool{false, true, false} {
		if !intact {
			cluster = shardtest.NewCluster(8, store)
		}
		r, err := recoverJob(t, store, cluster)
		testkit.NoError(t, err)
		sgd := &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
		scalar := r.declare(&pb.Variable{Name: "x", Kind: pb.Variable_DENSE, Size: 1, Optimizer: sgd})
		got := []float32{0}
		r.do(frame.Header{Seq: uint64(i)},
			shardtest.Floats(frame.Push, scalar, nil, []float32{-1}), shardtest.Floats(frame.Pull, scalar, nil, got))
		r.checkpoint()
		if got[0] != float32(i+1) || r.Origin.Intact != intact {
			t.Fatalf("start %d: %v from %+v", i, got, r.Origin)
		}
	}
}

func TestPushesByHandCountOnlyOnceTheProgramVouches(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 2)
	r.step(frame.Header{Era: r.Era()})
	if _, err := r.Checkpoint(t.Context(), false); !errors.Is(err, recovery.ErrPushedByHand) {
		t.Fatalf("got %v", err)
	}
	_, err := r.Checkpoint(t.Context(), true)
	testkit.NoError(t, err)
	if r = start(t, store, *r.cluster); !r.Origin.Intact {
		t.Error("rolled back with nothing to account for")
	}
	r.checkpoint()
	// This one pushes after the survey, while the servers are being copied.
	r.cluster.Down = func(_ int, request *pb.ControlRequest) bool {
		if request.GetSnapshot() != nil {
			r.step(frame.Header{Era: r.Era(), Seq: 1})
		}
		return false
	}
	if _, err := r.Checkpoint(t.Context(), false); !errors.Is(err, recovery.ErrPushedByHand) {
		t.Fatalf("got %v", err)
	}
	if r = start(t, store, *r.cluster); r.Origin.Intact || r.counted() != 1 {
		t.Errorf("count %d from %+v", r.counted(), r.Origin)
	}
}

func TestASuccessorCompletesWhatOnlySomeServersSaw(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 3)
	halfway := func(procedure func() error) {
		t.Helper()
		r.cluster.Down = func(server int, _ *pb.ControlRequest) bool { return server != 1 }
		if err := procedure(); !errors.Is(err, fault.ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
		r.cluster.Down = nil
		if _, err := r.Checkpoint(t.Context(), true); !errors.Is(err, fault.ErrUnavailable) {
			t.Fatalf("a checkpoint of servers that disagree gave %v", err)
		}
		if r = start(t, store, *r.cluster); !r.Origin.Intact {
			t.Fatal("rolled back")
		}
	}
	r.step(frame.Header{Stream: pass, Round: 1})
	halfway(func() error { return r.Commit(t.Context(), pass, &pb.Commit{Round: 1, Rate: 1, End: 1}) })
	testkit.NoError(t, r.Store(t.Context(), progress, []byte{1}))
	r.wantTrained(1)

	halfway(func() error { return r.Save(t.Context(), 0) })
	saved := r.model(false)
	r.train(2)
	testkit.NoError(t, r.Save(t.Context(), 5))
	if r = start(t, store, *r.cluster); !slices.Equal(r.model(true), saved) {
		t.Errorf("the twins are %v, want %v", r.model(true), saved)
	}

	late := &pb.Variable{Name: "late", Kind: pb.Variable_COUNTER}
	halfway(func() error { _, err := r.Declare(t.Context(), late); return err })
	r.do(frame.Header{}, shardtest.Add(late, 1))
}

func TestAVariableMustBeDeclaredAsItWas(t *testing.T) {
	store := &storagetest.Memory{}
	startAnew(t, store, 1).checkpoint()
	r := startAnew(t, store, 1)
	resized := &pb.Variable{Name: "rows", Kind: pb.Variable_TABLE, Size: 4, Init: r.table.Init, Optimizer: r.table.Optimizer}
	_, err := r.Declare(t.Context(), resized)
	if !fault.HasReason(err, fault.Incompatible) || !strings.Contains(err.Error(), "size 1, not size 4") {
		t.Errorf("got %v", err)
	}
	_, variableErr := r.Declare(t.Context(), &pb.Variable{Name: "\xff", Kind: pb.Variable_COUNTER})
	_, groupErr := r.OpenGroup(t.Context(), 0, "\xff")
	if variableErr == nil || groupErr == nil || r.Store(t.Context(), recovery.Key{}, nil) == nil {
		t.Error("a bad name was accepted")
	}
	r.checkpoint()
}

func TestAGroupLastsUntilItIsClosed(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 2)
	open := func(parent uint64) uint64 {
		id, err := r.OpenGroup(t.Context(), parent, "trial")
		testkit.NoError(t, err)
		return id
	}
	outer := open(0)
	inner := open(outer)
	value, own := recovery.Key{Group: inner, Name: "best"}, r.declare(&pb.Variable{Group: inner, Name: "count", Kind: pb.Variable_COUNTER})
	testkit.NoError(t, r.Store(t.Context(), value, []byte{1}))
	r.checkpoint()
	r = startAnew(t, store, 2)
	if _, found := r.Load(value); !found || open(0) != outer || open(outer) != inner {
		t.Fatal("the groups did not come back")
	}
	r.do(frame.Header{}, shardtest.Add(own, 5))
	testkit.NoError(t, r.CloseGroup(t.Context(), outer))
	if _, found := r.Load(value); found || r.cluster.Do(frame.Header{Seq: 1}, r.Owners(), shardtest.Add(own, 1)) == nil ||
		open(0) == outer || r.counted() != 0 {
		t.Error("something of the groups is left")
	}
}

func TestTheMarkMovesOnlyWithLastingProgress(t *testing.T) {
	store, all := &storagetest.Memory{}, func(ledger.Stream) bool { return true }
	r := startAnew(t, store, 2)
	r.train(2)
	r.checkpoint()
	r = startAnew(t, store, 3)
	mark := r.Mark(all)
	r.train(4)
	if r = startAnew(t, store, 1); r.Mark(all) != mark {
		t.Error("work that was rolled back moved it")
	}
	testkit.NoError(t, r.Commit(t.Context(), ledger.Stream{ID: 2}, &pb.Commit{Round: 1, End: 3}))
	r = start(t, store, *r.cluster)
	if r.LastCommit(ledger.Stream{ID: 2}).GetEnd() != 3 || r.Mark(all) == mark ||
		r.Mark(func(s ledger.Stream) bool { return s == pass }) != mark {
		t.Error("a round must move it, and only if its stream counts")
	}
}
