package recovery_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

// run is one generation of a job that has a counter, a dense variable and a table.
type run struct {
	*recovery.Manager
	t                     *testing.T
	cluster               *shardtest.Cluster
	count, weights, table *pb.Variable
}

var (
	pass     = ledger.Stream{ID: 1}
	progress = recovery.Key{Name: "progress"}
	keys     = []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, math.MaxUint64}
)

func recoverJob(t *testing.T, store storage.Store, cluster shardtest.Cluster) (*run, error) {
	f, err := records.Claim(t.Context(), store, &pb.Job{Id: 1, Seed: 7, Partitions: 6})
	if err != nil {
		return nil, err
	}
	cluster.Generation, cluster.Down = f.Generation, nil
	r := &run{t: t, cluster: &cluster}
	r.Manager, err = recovery.Recover(t.Context(), recovery.Config{
		Folder: f, Servers: r.cluster, Lock: semaphore.NewWeighted(1), Keep: 2, Log: zap.NewNop(),
	})
	return r, err
}

// start recovers the job on some servers, and declares its variables.
func start(t *testing.T, store storage.Store, cluster shardtest.Cluster) *run {
	t.Helper()
	r, err := recoverJob(t, store, cluster)
	testkit.NoError(t, err)
	r.count = r.declare(&pb.Variable{Name: "count", Kind: pb.Variable_COUNTER})
	r.weights = r.declare(&pb.Variable{
		Name: "weights", Kind: pb.Variable_DENSE, Size: 3, Init: &pb.Init{Kind: pb.Init_UNIFORM, Scale: 1},
		Optimizer: &pb.Optimizer{Kind: pb.Optimizer_ADAM, Rate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-6},
	})
	r.table = r.declare(&pb.Variable{
		Name: "rows", Kind: pb.Variable_TABLE, Size: 1, Init: &pb.Init{Kind: pb.Init_NORMAL, Scale: 1},
		Optimizer: &pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 0.1, Start: 0.1},
	})
	return r
}

// startAnew is start on empty servers.
func startAnew(t *testing.T, store storage.Store, servers int) *run {
	t.Helper()
	return start(t, store, shardtest.NewCluster(servers, store))
}

func (r *run) declare(v *pb.Variable) *pb.Variable {
	r.t.Helper()
	v, err := r.Declare(r.t.Context(), v)
	testkit.NoError(r.t, err)
	return v
}

func (r *run) do(h frame.Header, ops ...shardtest.Op) {
	r.t.Helper()
	h.Rate = 1
	testkit.NoError(r.t, r.cluster.Do(h, r.Owners(), ops...))
}

func (r *run) step(h frame.Header) {
	r.t.Helper()
	gradient := make([]float32, len(keys))
	for i := range gradient {
		gradient[i] = float32(i+1) - 3*float32(h.Seq)
	}
	r.do(h, shardtest.Add(r.count, 1),
		shardtest.Floats(frame.Push, r.weights, nil, gradient[:3]), shardtest.Floats(frame.Push, r.table, keys, gradient))
}

// train runs the pass from its start up to a piece, and stores that number.
func (r *run) train(pieces byte) {
	r.t.Helper()
	for seq := range uint64(pieces) {
		if !r.Finished(pass).Has(seq) {
			r.step(frame.Header{Stream: pass, Seq: seq})
		}
	}
	// The last piece stays in the ledgers untrimmed.
	finished := &pb.Stream{Id: pass.ID, Finished: ledger.Ranges{0, uint64(pieces) - 1}}
	testkit.NoError(r.t, r.Tidy(r.t.Context(), &pb.Tidy{Finished: []*pb.Stream{finished}}))
	testkit.NoError(r.t, r.Store(r.t.Context(), progress, []byte{pieces}))
}

func (r *run) checkpoint() string {
	r.t.Helper()
	name, err := r.Checkpoint(r.t.Context(), false)
	testkit.NoError(r.t, err)
	return name
}

func (r *run) counted() int64 {
	r.t.Helper()
	count := []int64{0}
	r.do(frame.Header{}, shardtest.Count(r.count, count))
	return count[0]
}

func (r *run) model(saved bool) []float32 {
	r.t.Helper()
	all := make([]float32, 3+len(keys))
	ops := []shardtest.Op{shardtest.Floats(frame.Pull, r.weights, nil, all[:3]), shardtest.Floats(frame.Pull, r.table, keys, all[3:])}
	ops[0].Saved, ops[1].Saved = saved, saved
	r.do(frame.Header{}, ops...)
	return all
}

// wantTrained compares the job, to the bit, with one that trained that far undisturbed.
func (r *run) wantTrained(pieces byte) {
	r.t.Helper()
	calm := startAnew(r.t, &storagetest.Memory{}, 1)
	calm.train(pieces)
	if stored, _ := r.Load(progress); r.counted() != int64(pieces) || !slices.Equal(stored, []byte{pieces}) ||
		!slices.Equal(r.model(false), calm.model(false)) {
		r.t.Fatalf("count %d, stored %v, model %v; want %d and %v", r.counted(), stored, r.model(false), pieces, calm.model(false))
	}
}

func committed(t *testing.T, store storage.Store) (checkpoints []string, files int) {
	names, err := store.List(t.Context(), "checkpoints")
	testkit.NoError(t, err)
	for _, name := range names {
		if checkpoint, ok := strings.CutSuffix(name, "/manifest"); ok {
			checkpoints = append(checkpoints, checkpoint)
		}
	}
	return checkpoints, len(names)
}
