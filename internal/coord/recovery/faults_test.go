package recovery_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

// injection makes one storage operation go wrong. A crash also fails all that follow.
type injection struct {
	fault storagetest.Fault
	crash bool
	at    int

	armed bool
	ops   int
}

func (m *injection) plan(storagetest.Op) storagetest.Fault {
	if !m.armed {
		return storagetest.None
	}
	m.ops++
	switch {
	case m.ops == m.at:
		return m.fault
	case m.ops > m.at && m.crash:
		return storagetest.Refuse
	}
	return storagetest.None
}

// during arms the injection for the length of a procedure.
func (m *injection) during(procedure func()) {
	m.armed = true
	procedure()
	m.armed = false
}

// eachInjection runs a test with each fault at each of its operations in turn.
func eachInjection(t *testing.T, faults []storagetest.Fault, test func(*testing.T, *injection, storage.Store)) {
	for _, fault := range faults {
		for _, crash := range []bool{false, true} {
			at := 1
			for reached := true; reached; at++ {
				m := &injection{fault: fault, crash: crash, at: at}
				t.Run(fmt.Sprintf("%v/crash=%v/op=%d", fault, crash, at), func(t *testing.T) {
					test(t, m, storagetest.Faulty{Store: &storagetest.Memory{}, Plan: m.plan})
				})
				reached = m.ops > at
			}
		}
	}
}

var errorFaults = []storagetest.Fault{storagetest.Refuse, storagetest.Interrupt, storagetest.Unconfirm}

// twoCheckpoints leaves checkpoints at pieces 1 and 2, and the job at piece 3.
func twoCheckpoints(t *testing.T, store storage.Store) (r *run, names []string) {
	r = startAnew(t, store, 2)
	for pieces := range byte(2) {
		r.train(pieces + 1)
		names = append(names, r.checkpoint())
	}
	r.train(3)
	return r, names
}

func TestAFaultWhileCheckpointingLosesNothingCommitted(t *testing.T) {
	eachInjection(t, append(errorFaults, storagetest.Tear), func(t *testing.T, m *injection, store storage.Store) {
		r, _ := twoCheckpoints(t, store)
		var err error
		var name string
		m.during(func() { name, err = r.Checkpoint(t.Context(), false) })
		if err != nil && !strings.Contains(err.Error(), storagetest.ErrInjected.Error()) {
			t.Errorf("the cause is missing from %v", err)
		}
		copied := store.(storagetest.Faulty).Store.(*storagetest.Memory).Clone()
		restored := startAnew(t, copied, 3)
		switch torn := len(restored.Origin.Damage) > 0; {
		case torn && m.fault != storagetest.Tear:
			t.Errorf("damage: %v", restored.Origin.Damage)
		case restored.Origin.Checkpoint == name:
			restored.wantTrained(3)
		case err == nil && !torn:
			t.Errorf("%s was committed, and %s restored", name, restored.Origin.Checkpoint)
		default:
			restored.wantTrained(2)
		}

		// Training goes on, and the next checkpoint clears up.
		r.train(4)
		r.checkpoint()
		if checkpoints, files := committed(t, store); len(checkpoints) != 2 || files != 6 {
			t.Errorf("%d files in %v", files, checkpoints)
		}
		startAnew(t, store, 1).wantTrained(4)
	})
}

func TestAFaultWhileRestoringIsNotTakenForDamage(t *testing.T) {
	eachInjection(t, errorFaults, func(t *testing.T, m *injection, store storage.Store) {
		twoCheckpoints(t, store)
		cluster := shardtest.NewCluster(3, store)
		m.during(func() {
			if r, err := recoverJob(t, store, cluster); err == nil && len(r.Origin.Damage) > 0 ||
				fault.HasReason(err, fault.CheckpointsDamaged) {
				t.Errorf("got %v", err)
			}
		})
		r := start(t, store, cluster)
		r.wantTrained(2)
		r.train(4)
		r.wantTrained(4)
	})
}

func TestAFaultWhileTakingOverRollsNothingBack(t *testing.T) {
	eachInjection(t, errorFaults, func(t *testing.T, m *injection, store storage.Store) {
		old, _ := twoCheckpoints(t, store)
		m.during(func() { _, _ = recoverJob(t, store, *old.cluster) })
		start(t, store, *old.cluster).wantTrained(3)
	})
}

func TestAFailedStoreKeepsTheOldValue(t *testing.T) {
	m := &injection{fault: storagetest.Interrupt, at: 1}
	store := storagetest.Faulty{Store: storage.Open(t.TempDir()), Plan: m.plan}
	r := startAnew(t, store, 1)
	r.train(1)
	m.during(func() {
		if r.Store(t.Context(), progress, []byte{9}) == nil {
			t.Error("no error")
		}
	})
	r.wantTrained(1)
	start(t, store, *r.cluster).wantTrained(1)
}

func edit(t *testing.T, store storage.Store, name string, change func([]byte) []byte) {
	t.Helper()
	data, err := storage.Read(t.Context(), store, name)
	testkit.NoError(t, err)
	if data = change(data); data == nil {
		testkit.NoError(t, store.Delete(t.Context(), name))
	} else {
		testkit.NoError(t, storage.Write(t.Context(), store, name, data))
	}
}

func flip(data []byte) []byte {
	data[len(data)-3] ^= 1
	return data
}

func TestADamagedCheckpointIsNamedAndTheOneBeforeIsUsed(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"flipped": flip,
		"halved":  func(data []byte) []byte { return data[:len(data)/2] },
		"emptied": func(data []byte) []byte { return data[:0] },
		"deleted": func([]byte) []byte { return nil },
	} {
		for _, file := range []string{"/manifest", "/server-1"} {
			t.Run(name+file, func(t *testing.T) {
				store := &storagetest.Memory{}
				old, names := twoCheckpoints(t, store)
				// Only an adoption can show that a manifest is missing.
				start(t, store, *old.cluster)
				edit(t, store, names[1]+file, damage)
				r := startAnew(t, store, 3)
				if r.Origin.Checkpoint != names[0] || len(r.Origin.Damage) != 1 || !strings.Contains(r.Origin.Damage[0], names[1]+file) {
					t.Errorf("origin %+v", r.Origin)
				}
				r.wantTrained(1)
				// The good one outlasts the damaged one, though it is older.
				next := r.checkpoint()
				if got, _ := committed(t, store); !slices.Equal(got, []string{names[0], next}) {
					t.Errorf("kept %v", got)
				}
			})
		}
	}
}

func TestAJobWhoseCheckpointsAreAllDamagedFailsUntilOneIsMended(t *testing.T) {
	store := &storagetest.Memory{}
	_, names := twoCheckpoints(t, store)
	edit(t, store, names[0]+"/manifest", flip)
	edit(t, store, names[1]+"/server-0", flip)
	cluster := shardtest.NewCluster(2, store)
	for range 2 {
		_, err := recoverJob(t, store, cluster)
		if !fault.HasReason(err, fault.CheckpointsDamaged) || !strings.Contains(err.Error(), names[0]) ||
			!strings.Contains(err.Error(), names[1]) {
			t.Fatalf("got %v", err)
		}
	}
	edit(t, store, names[1]+"/server-0", flip)
	start(t, store, cluster).wantTrained(2)
}

func TestAnUnknownVersionIsRefusedAndNotPassedOver(t *testing.T) {
	store := &storagetest.Memory{}
	_, names := twoCheckpoints(t, store)
	for _, name := range []string{names[1] + "/manifest", "records/job", "records/adoption-00000001", "records/state-00000001"} {
		copied := store.Clone()
		edit(t, copied, name, func(data []byte) []byte { return bytes.Replace(data, []byte("record 1"), []byte("record 2"), 1) })
		if _, err := recoverJob(t, copied, shardtest.NewCluster(1, copied)); !fault.HasReason(err, fault.UnknownVersion) ||
			!strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPruningNeverRemovesTheLastGoodCheckpoint(t *testing.T) {
	for _, keep := range []int{0, 1} {
		full := false
		store := storagetest.Faulty{Store: storage.Open(t.TempDir()), Plan: func(op storagetest.Op) storagetest.Fault {
			if full && strings.HasSuffix(op.Name, "server-1") && op.Kind == "Put" {
				return storagetest.Interrupt
			}
			return storagetest.None
		}}
		r, _ := twoCheckpoints(t, store)
		r.Keep = keep
		good := r.checkpoint()
		r.train(4)
		full = true
		for range 3 {
			if _, err := r.Checkpoint(t.Context(), false); err == nil {
				t.Fatal("no error")
			}
		}
		if got, files := committed(t, store); !slices.Equal(got, []string{good}) || files != 3 {
			t.Errorf("%d files in %v", files, got)
		}
		startAnew(t, store, 2).wantTrained(3)
	}
}

// A successor may have adopted it by the time that a slow pruner gets there.
func TestACheckpointThatMayHaveCommittedStaysUntilAnotherHas(t *testing.T) {
	for fault, want := range map[storagetest.Fault]int{storagetest.Unconfirm: 3, storagetest.Refuse: 0} {
		failing := "manifest"
		store := storagetest.Faulty{Store: &storagetest.Memory{}, Plan: func(op storagetest.Op) storagetest.Fault {
			if op.Kind == "Put" && strings.HasSuffix(op.Name, failing) {
				return fault
			}
			return storagetest.None
		}}
		r := startAnew(t, store, 2)
		for _, failing = range []string{"manifest", "server-1"} {
			_, err := r.Checkpoint(t.Context(), false)
			if _, files := committed(t, store); err == nil || files != want {
				t.Errorf("%v of %s: %d files, %v", fault, failing, files, err)
			}
		}
		failing = "nothing"
		name := r.checkpoint()
		if got, _ := committed(t, store); !slices.Equal(got, []string{name}) {
			t.Errorf("%v: kept %v", fault, got)
		}
	}
}

// Kept values have no other copy, and a program relies on them to refuse other data.
func TestADamagedRecordIsNamedAndNotGuessedAt(t *testing.T) {
	store := &storagetest.Memory{}
	twoCheckpoints(t, store)
	for _, name := range []string{"records/job", "records/adoption-00000001", "records/state-00000001"} {
		edit(t, store, name, flip)
		if _, err := recoverJob(t, store, shardtest.NewCluster(1, store)); !fault.HasReason(err, fault.CheckpointsDamaged) ||
			!strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
		edit(t, store, name, flip)
	}
	startAnew(t, store, 1).wantTrained(2)
}
