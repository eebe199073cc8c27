package records

import (
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

// restart has some generations start, one after another, and returns the last.
func restart(t *testing.T, store storage.Store, times int) (f *Folder) {
	for range times {
		f = testkit.Must(Claim(t.Context(), store, &pb.Job{Id: 1}))
		check(t, f.Adopt(t.Context(), &pb.Adoption{State: named("adopted")}), f.ForgetGenerations(t.Context()))
		check(t, f.WriteState(t.Context(), named("own")), f.WriteMap(t.Context(), &pb.Map{}))
	}
	return f
}

func TestOldGenerationsLeaveNoRecordsAndStayFenced(t *testing.T) {
	dir := t.TempDir()
	store := storage.Open(dir)
	first := restart(t, store, 1)
	last := restart(t, store, keptGenerations+2)
	if names := testkit.Must(store.List(t.Context(), records)); len(names) != 1+4*keptGenerations {
		t.Errorf("the records are %v", names)
	}
	if !testkit.Must(first.Superseded(t.Context())) || testkit.Must(last.Superseded(t.Context())) {
		t.Error("the first generation is not superseded, or the last one is")
	}
	if err := Own(dir, first.Proof()).Delete(t.Context(), JobRecord); !fault.HasReason(err, fault.Fenced) {
		t.Errorf("a change by the first generation gave %v", err)
	}
}

func TestAClaimThatWasFrozenTakesNoForgottenGeneration(t *testing.T) {
	store := &storagetest.Memory{}
	var others *Folder
	frozen := storagetest.Faulty{Store: store, Plan: func(op storagetest.Op) storagetest.Fault {
		if op.Name == recordName(claim, 1) && others == nil {
			others = restart(t, store, 2*keptGenerations)
		}
		return storagetest.None
	}}
	f := testkit.Must(Claim(t.Context(), frozen, &pb.Job{Id: 1}))
	if f.Generation != others.Generation+1 {
		t.Errorf("it claimed generation %d after %d", f.Generation, others.Generation)
	}
}

func TestAReplacedGenerationDeletesNoRecords(t *testing.T) {
	store := &storagetest.Memory{}
	old := restart(t, store, 1)
	check(t, old.AddEntry(t.Context(), ledger.Stream{ID: 1}, 0, &pb.FeedEntry{}))
	next := restart(t, store, 1)
	check(t, old.DeleteEntries(t.Context(), func(Entry) bool { return true }))
	read := 0
	check(t, next.ReadJournal(t.Context(), ledger.Stream{ID: 1}, func(Entry, *pb.FeedEntry) error {
		read++
		return nil
	}))
	if read != 1 {
		t.Errorf("its successor read %d entries", read)
	}
}
