package recovery_test

import (
	"os"
	"path"
	"slices"
	"testing"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

// startLarge is startAnew with deltas from any size, and with rows that training leaves alone.
func startLarge(t *testing.T, store storage.Store, servers int) *run {
	t.Helper()
	r := startAnew(t, store, servers)
	r.Deltas.From = 1
	if r.Origin.Checkpoint == "" {
		r.touch(0, 12_000)
	}
	return r
}

// touch pushes to that many of the rows that training leaves alone.
func (r *run) touch(seq uint64, rows int) {
	ids := make([]uint64, rows)
	for i := range ids {
		ids[i] = uint64(100 + i)
	}
	r.do(frame.Header{Seq: seq}, shardtest.Floats(frame.Push, r.table, ids, slices.Repeat([]float32{1}, rows)))
}

func (r *run) manifest(name string) *pb.Manifest {
	r.t.Helper()
	manifest, err := r.Folder.Manifest(r.t.Context(), name)
	testkit.NoError(r.t, err)
	return manifest
}

// trainTo takes a checkpoint after each piece, and returns their names and depths.
func (r *run) trainTo(last byte) (names []string, depths []uint32) {
	r.t.Helper()
	for piece := byte(r.counted()) + 1; piece <= last; piece++ {
		r.train(piece)
		names = append(names, r.checkpoint())
		depths = append(depths, r.manifest(names[len(names)-1]).Depth)
	}
	return names, depths
}

func (r *run) wantDepths(last byte, want ...uint32) []string {
	r.t.Helper()
	names, depths := r.trainTo(last)
	if !slices.Equal(depths, want) {
		r.t.Fatalf("depths %v, want %v", depths, want)
	}
	return names
}

func TestDeltasRestoreOntoOtherServersAndGoOn(t *testing.T) {
	store := &storagetest.Memory{}
	r := startLarge(t, store, 2)
	names := r.wantDepths(4, 0, 0, 1, 2)
	for _, section := range r.manifest(names[3]).Sections {
		if full := section.Base.Base; section.Length*20 > full.Length {
			t.Errorf("a delta of %d bytes on %d", section.Length, full.Length)
		}
	}
	r = startLarge(t, store, 3)
	r.wantTrained(4)
	r.wantDepths(5, 3)
	// A new coordinator on the same servers.
	r = start(t, store, *r.cluster)
	r.Deltas.From = 1
	r.wantDepths(6, 4)
	startLarge(t, store, 1).wantTrained(6)
}

func TestASmallJobHasNoDeltas(t *testing.T) {
	r := startLarge(t, &storagetest.Memory{}, 1)
	r.Deltas.From = 0
	r.wantDepths(3, 0, 0, 0)
}

func TestFullCheckpointsBoundTheChainAndPruningSparesIt(t *testing.T) {
	for keep := 1; keep <= 2; keep++ {
		store := &storagetest.Memory{}
		r := startLarge(t, store, 1)
		r.Keep = keep
		var deepest uint32
		for piece := byte(1); piece <= 22; piece++ {
			_, depths := r.trainTo(piece)
			deepest = max(deepest, depths[0])
			kept, files := committed(t, store)
			needed := map[string]bool{}
			for _, name := range kept {
				for _, section := range r.manifest(name).Sections {
					for ; section != nil; section = section.Base {
						needed[section.File] = true
						testkit.NoError(t, r.Folder.CheckLength(t.Context(), section.File, section.Offset+section.Length))
					}
				}
			}
			if len(kept) > 2*keep-1 || files != len(kept)+len(needed) {
				t.Fatalf("keeping %d: %d files for %v, which need %v", keep, files, kept, needed)
			}
		}
		if deepest != 16 {
			t.Errorf("the deepest was %d", deepest)
		}
		startLarge(t, store, 2).wantTrained(22)
	}
}

func TestWhatMakesACheckpointFull(t *testing.T) {
	extra := func(r *run, size uint64) (group uint64) {
		group, err := r.OpenGroup(t.Context(), 0, "trial")
		testkit.NoError(t, err)
		r.declare(&pb.Variable{Name: "extra", Group: group, Kind: pb.Variable_TABLE, Size: size, Optimizer: r.table.Optimizer})
		return group
	}
	for name, cause := range map[string]func(r *run, store storage.Store, base string){
		"most rows changed": func(r *run, _ storage.Store, _ string) { r.touch(1, 8000) },
		"deltas added up": func(r *run, _ storage.Store, _ string) {
			for seq := range uint64(2) {
				r.touch(1+seq, 4000)
				if r.manifest(r.checkpoint()).Depth == 0 {
					t.Error("a third of the rows is no delta")
				}
			}
		},
		"a variable was added": func(r *run, _ storage.Store, _ string) { extra(r, 1) },
		"a variable was freed": func(r *run, _ storage.Store, _ string) {
			group := extra(r, 1)
			r.checkpoint()
			testkit.NoError(t, r.CloseGroup(t.Context(), group))
		},
		"a variable was replaced": func(r *run, _ storage.Store, _ string) {
			group := extra(r, 1)
			r.checkpoint()
			testkit.NoError(t, r.CloseGroup(t.Context(), group))
			extra(r, 2)
		},
		"the base was deleted": func(_ *run, store storage.Store, base string) {
			testkit.NoError(t, store.Delete(t.Context(), base+"/server-0"))
		},
		"a checkpoint failed": func(r *run, _ storage.Store, _ string) {
			r.train(4)
			r.cluster.Down = func(server int, request *pb.ControlRequest) bool {
				// One server refuses, and none is lost.
				if server == 1 && request.GetSnapshot() != nil {
					request.Generation++
				}
				return false
			}
			if _, err := r.Checkpoint(t.Context(), false); err == nil {
				t.Error("no error")
			}
			r.cluster.Down = nil
		},
	} {
		store := &storagetest.Memory{}
		r := startLarge(t, store, 2)
		cause(r, store, r.wantDepths(3, 0, 0, 1)[1])
		r.train(5)
		if first := r.manifest(r.checkpoint()).Sections[0]; first.Base != nil {
			t.Errorf("%s: a delta was written on %s", name, first.Base.File)
		}
		startLarge(t, store, 1).wantTrained(5)
	}
}

func TestNoOneDamagedFileLosesEveryCheckpoint(t *testing.T) {
	for damaged, survivor := range []byte{5, 1, 1, 1, 4} {
		store := &storagetest.Memory{}
		file := startLarge(t, store, 1).wantDepths(5, 0, 0, 1, 2, 3)[damaged] + "/server-0"
		data, err := storage.Read(t.Context(), store, file)
		testkit.NoError(t, err)
		data[len(data)-1] ^= 1
		testkit.NoError(t, storage.Write(t.Context(), store, file, data))
		r := startLarge(t, store, 2)
		r.wantTrained(survivor)
		if r.Origin.Checkpoint == path.Dir(file) {
			t.Errorf("%s was restored", file)
		}
	}
}

// The folder is never written again. Two servers took a full checkpoint after two pieces and a delta
// after each of the next two. The twins were saved after the third. Of the table "brief", keys 1
// and 2 were evicted after the full one, 2 came back, and 3 is one push short of admission.
func TestAFolderWithDeltasAlwaysOpens(t *testing.T) {
	dir := t.TempDir()
	testkit.NoError(t, os.CopyFS(dir, os.DirFS("testdata/version-1-deltas")))
	r := startAnew(t, storage.Open(dir), 3)
	if depth := r.manifest(r.Origin.Checkpoint).Depth; depth != 2 || r.counted() != 4 {
		t.Errorf("depth %d, count %d", depth, r.counted())
	}
	weights, twins := r.model(false)[:6], r.model(true)[:6]
	if !slices.Equal(weights, []float32{-0.0770751, -0.2857693, 0.10204528, -0.036577187, 1.8867258, 0.14479813}) ||
		!slices.Equal(twins, []float32{-0.15695152, -0.35457554, 0.050716184, -0.11904703, 1.8031194, 0.063223965}) {
		t.Errorf("weights %v, twins %v", weights, twins)
	}
	brief, rows := r.declare(briefTable()), make([]float32, 4)
	r.do(frame.Header{Seq: 99}, shardtest.Floats(frame.Push, brief, []uint64{3}, []float32{-7, 1}))
	r.do(frame.Header{}, shardtest.Floats(frame.Lookup, brief, []uint64{1, 2, 3, 100}, rows))
	r.do(frame.Header{}, shardtest.Floats(frame.Lookup, r.table, []uint64{100}, rows[3:]))
	if !slices.Equal(rows, []float32{0, 5, 7, -0.78302884}) {
		t.Errorf("rows %v", rows)
	}
}

func briefTable() *pb.Variable {
	sgd := &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
	return &pb.Variable{Name: "brief", Kind: pb.Variable_TABLE, Size: 1, MinCount: 2, MaxAge: 3, Optimizer: sgd}
}
