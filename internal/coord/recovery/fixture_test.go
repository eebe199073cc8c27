package recovery_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/testing/testkit"
)

// The folder is never written again: it stands for those that users have. Two
// servers trained two pieces, saved the twins, and trained a third. Key 5 of
// the table "rare" was pushed once, which is one short of admission.
func TestAVersion1FolderAlwaysOpens(t *testing.T) {
	dir := t.TempDir()
	testkit.NoError(t, os.CopyFS(dir, os.DirFS("testdata/version-1")))
	r := startAnew(t, storage.Open(dir), 3)
	stored, _ := r.Load(progress)
	kept, _ := r.Load(recovery.Key{Name: "trial", Kept: true})
	if r.counted() != 3 || !slices.Equal(stored, []byte{3}) || string(kept) != "done" || !slices.Equal(r.Finished(pass), []uint64{0, 2}) {
		t.Errorf("count %d, stored %v, kept %q, finished %v", r.counted(), stored, kept, r.Finished(pass))
	}
	wantStart := func(what string, got []float32, tolerance float64, want ...float32) {
		if !slices.EqualFunc(got[:len(want)], want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance }) {
			t.Errorf("%s: %v, want it to start %v", what, got, want)
		}
	}
	wantStart("weights", r.model(false), 0,
		-0.15695152, -0.35457554, 0.050716184, -0.11904703, 1.8031194, 0.063223965, -1.1748886, 1.7015165)
	wantStart("twins", r.model(true), 0,
		-0.22656868, -0.40019065, 0.042129487, -0.21018235, 1.7160393, -0.007291116, -1.2184286, 1.6832894)
	r.train(4)
	wantStart("a piece later", r.model(false), 1e-6,
		-0.0770751, -0.2857693, 0.10204528, -0.036577187, 1.8867258, 0.14479813, -1.1012477, 1.7604293)

	rare, row := r.declare(&pb.Variable{
		Name: "rare", Kind: pb.Variable_TABLE, Size: 1, MinCount: 2, Init: &pb.Init{Kind: pb.Init_NORMAL, Scale: 1},
		Optimizer: &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1},
	}), []float32{0}
	r.do(frame.Header{Seq: 1}, shardtest.Floats(frame.Push, rare, []uint64{5}, []float32{0, 1}),
		shardtest.Floats(frame.Lookup, rare, []uint64{5}, row))
	wantStart("a new row", row, 0, 0.30562496)
}
