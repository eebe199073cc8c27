package publish_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/coord/publish"
	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/placement"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/internal/testing/testkit"
)

const (
	width = 30
	// denseSize spreads a dense variable over both partitions.
	denseSize = 10_000
	// allKeys bounds the keys that the tests use.
	allKeys = 40_000
)

var shapes = []versions.Variable{{Table: true, Size: width}, {Size: denseSize}, {Size: 1}}

// rig is two servers with a table, a dense variable and a constant one, and their publisher.
type rig struct {
	testing.TB
	*publish.Publisher
	memory  *storagetest.Memory
	cluster shardtest.Cluster
	manager *recovery.Manager
	vars    []*pb.Variable
	pushes  uint64
	now     time.Time
	// writing, if set, is called for each write of a server to a file.
	writing func() error
}

// hooked is the store of a rig's servers.
type hooked struct {
	storage.Store
	rig *rig
}

type hookedWriter struct {
	io.Writer
	rig *rig
}

func (s hooked) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	return s.Store.Put(ctx, name, func(w io.Writer) error { return write(hookedWriter{w, s.rig}) })
}

func (w hookedWriter) Write(b []byte) (int, error) {
	if hook := w.rig.writing; hook != nil {
		// The hook may have the servers write too.
		w.rig.writing = nil
		err := hook()
		w.rig.writing = hook
		if err != nil {
			return 0, err
		}
	}
	return w.Writer.Write(b)
}

func newRig(t testing.TB, maxAge uint32) *rig {
	ctx := t.Context()
	r := &rig{TB: t, memory: &storagetest.Memory{}, now: time.Unix(1e9, 0)}
	folder := testkit.Must(records.Claim(ctx, r.memory, &pb.Job{Seed: 1, Partitions: 2}))
	r.cluster = shardtest.NewCluster(2, hooked{r.memory, r})
	r.cluster.Generation = folder.Generation
	r.manager = testkit.Must(recovery.Recover(ctx, recovery.Config{
		Folder: folder, Servers: r.cluster, Lock: semaphore.NewWeighted(1), Keep: 1, Replicas: 1, Log: zap.NewNop(),
	}))
	var ids []uint64
	for _, v := range []*pb.Variable{
		{Name: "table", Kind: pb.Variable_TABLE, Size: width, MaxAge: maxAge},
		{Name: "dense", Kind: pb.Variable_DENSE, Size: denseSize},
		{Name: "constant", Kind: pb.Variable_DENSE, Size: 1, Init: &pb.Init{Kind: pb.Init_CONSTANT, Scale: 7}},
	} {
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}
		v = testkit.Must(r.manager.Declare(ctx, v))
		r.vars, ids = append(r.vars, v), append(ids, v.Id)
	}
	r.Publisher = publish.New(publish.Config{
		Folder: folder, Store: r.memory, Servers: r.cluster, Map: r.manager.Map, Variables: ids, Constant: ids[2:],
		Chains: publish.Chains{Shortest: 3},
		Stat: func(ctx context.Context, name string) (storage.Info, error) {
			content, err := storage.Read(ctx, r.memory, name)
			return storage.Info{Size: int64(len(content))}, err
		},
	})
	return r
}

func span(first, end uint64) (keys []uint64) {
	for key := first; key < end; key++ {
		keys = append(keys, key)
	}
	return keys
}

func (r *rig) do(ops ...shardtest.Op) {
	r.Helper()
	r.pushes++
	if err := r.cluster.Do(frame.Header{Seq: r.pushes, Rate: 1}, r.manager.Owners(), ops...); err != nil {
		r.Fatal(err)
	}
}

// push adds to the rows of some keys, and to the dense variable.
func (r *rig) push(keys []uint64) {
	r.Helper()
	gradient := func(n int) []float32 { return slices.Repeat([]float32{-float32(r.pushes + 1)}, n) }
	r.do(shardtest.Floats(frame.Push, r.vars[0], keys, gradient(len(keys)*width)),
		shardtest.Floats(frame.Push, r.vars[1], nil, gradient(denseSize)))
}

// publish cuts a version, a second after the last.
func (r *rig) publish() (*versions.Manifest, error) {
	r.now = r.now.Add(time.Second)
	return r.Publish(r.Context(), r.now, 0)
}

// state is the first weight of each row, and the dense variables.
type state struct {
	rows  map[uint64]float32
	dense [denseSize + 1]float32
}

func (r *rig) held() (s state) {
	keys, rows := span(0, allKeys), make([]float32, allKeys*width)
	r.do(shardtest.Floats(frame.Lookup, r.vars[0], keys, rows), shardtest.Floats(frame.Lookup, r.vars[1], nil, s.dense[:denseSize]),
		shardtest.Floats(frame.Lookup, r.vars[2], nil, s.dense[denseSize:]))
	s.rows = map[uint64]float32{}
	for _, key := range keys {
		if first := rows[key*width]; first != 0 {
			s.rows[key] = first
		}
	}
	return s
}

func (r *rig) fold(m *versions.Manifest) (s state) {
	r.Helper()
	s.rows = map[uint64]float32{}
	chain, err := versions.Chain(r.Context(), r.memory, m)
	if err == nil {
		err = versions.Fold(r.Context(), r.memory, m, chain, shapes, func(b versions.Block) error {
			if b.Variable > 0 {
				copy(s.dense[(b.Variable-1)*denseSize+b.First:], b.Values)
			}
			for i, key := range b.Keys {
				if _, twice := s.rows[key]; twice {
					r.Fatalf("version %d has key %d twice", m.Number, key)
				}
				s.rows[key] = b.Values[i*width]
			}
			return nil
		})
	}
	if err != nil {
		r.Fatal(err)
	}
	return s
}

// wantExact publishes a version, and requires it to be what the servers hold.
func (r *rig) wantExact() *versions.Manifest {
	r.Helper()
	m, err := r.publish()
	if err != nil || m == nil {
		r.Fatalf("got the version %v and the error %v", m, err)
	}
	if got, want := r.fold(m), r.held(); !maps.Equal(got.rows, want.rows) || got.dense != want.dense {
		r.Fatalf("version %d differs from the servers: it has %d rows, and they %d", m.Number, len(got.rows), len(want.rows))
	}
	return m
}

func rowsIn(files []versions.File) (rows int64) {
	for _, f := range files {
		rows += f.RowsOf(0)
	}
	return rows
}

func TestAVersionHasOnlyWhatChangedWhateverCheckpointsDo(t *testing.T) {
	r := newRig(t, 0)
	r.push(span(0, 20_000))
	if first := r.wantExact(); first.Number != 1 || len(first.Full) != 2 || rowsIn(first.Full) != 20_000 {
		t.Errorf("the first version is %+v", first)
	}
	if m, err := r.publish(); m != nil || err != nil {
		t.Errorf("with no change there is %+v, %v", m, err)
	}
	r.push(span(0, 10))
	testkit.Must(r.manager.Checkpoint(t.Context(), false))
	r.push(span(5, 15))
	// A checkpoint is taken while the version is half written, so neither can be waiting for the other.
	r.writing = func() error {
		_, err := r.manager.Checkpoint(t.Context(), false)
		return err
	}
	m := r.wantExact()
	if most := int64(15*(8+4*width) + 4*denseSize + 200); rowsIn(m.Changes) != 15 || versions.Bytes(m.Changes) > most {
		t.Errorf("15 rows changed, and the changes are %+v", m.Changes)
	}
	r.writing = func() error {
		_, err := r.publish()
		return err
	}
	r.push(span(0, 1))
	testkit.Must(r.manager.Checkpoint(t.Context(), false))
	r.writing = nil
	if numbers := testkit.Must(versions.List(t.Context(), r.memory)); len(numbers) != 3 {
		t.Errorf("no version was published during a checkpoint: there are %v", numbers)
	}
	if m := testkit.Must(r.Publish(t.Context(), r.now, 99)); m == nil || m.Examples != 99 {
		t.Errorf("a count that came after its weights gives %+v", m)
	}
}

func TestRowsThatChangeAndGoWhileTheyAreWrittenComeRightInTheNextVersion(t *testing.T) {
	r := newRig(t, 8)
	next := uint64(0)
	churn := func() error {
		r.push(slices.Concat(span(next%30_000, next%30_000+1500), span(35_000, 35_100)))
		next += 1100
		return nil
	}
	for range 12 {
		_ = churn()
	}
	// Only a few pages of each file are disturbed, or else no row of its start would be left.
	sometimes := func() func() error {
		writes := 0
		return func() error {
			writes++
			if writes%4 != 1 {
				return nil
			}
			return churn()
		}
	}
	copies := 0
	for range 5 {
		r.writing = sometimes()
		r.fold(testkit.Must(r.publish()))
		r.writing = sometimes()
		if err := r.Copy(t.Context()); err != nil {
			t.Fatal(err)
		}
		r.writing = nil
		m := r.wantExact()
		if m.Chain != 1 {
			t.Fatalf("version %d begins a chain", m.Number)
		}
		if m.Since == m.Number-1 && m.Since > 1 {
			copies++
		}
		_ = churn()
	}
	if copies == 0 {
		t.Error("no full copy was made")
	}
}

func TestAFailedAttemptLosesNothingAndLeavesNothing(t *testing.T) {
	r := newRig(t, 0)
	r.push(span(0, 100))
	r.wantExact()
	for attempt := range uint64(3) {
		r.push(span(100*attempt, 100*attempt+10))
		writes := 0
		r.writing = func() error {
			writes++
			if writes > 1 {
				return storagetest.ErrInjected
			}
			return nil
		}
		if _, err := r.publish(); !fault.HasReason(err, fault.OutputUnwritable) {
			t.Fatalf("a full disk gives %v", err)
		}
	}
	r.writing = nil
	if m := r.wantExact(); m.Number != 2 || m.Chain != 1 || rowsIn(m.Changes) != 30 {
		t.Errorf("after the failures there is %+v", m)
	}

	r.do(shardtest.Floats(frame.Set, r.vars[0], []uint64{3}, slices.Repeat([]float32{float32(math.NaN())}, width)))
	for range 2 {
		if _, err := r.publish(); !fault.HasReason(err, fault.Diverged) || !strings.Contains(err.Error(), "table has a weight") {
			t.Fatalf("a NaN gives %v", err)
		}
	}
	r.do(shardtest.Floats(frame.Set, r.vars[0], []uint64{3}, slices.Repeat([]float32{1}, width)))
	if m := r.wantExact(); m.Number != 3 {
		t.Errorf("the version after the NaN is number %d", m.Number)
	}

	if damage, err := r.Tend(t.Context(), time.Time{}); damage != nil || err != nil {
		t.Fatal(damage, err)
	}
	if names := testkit.Must(r.memory.List(t.Context(), versions.Folder)); len(names) != 3*3 {
		t.Errorf("three versions of two servers leave %v", names)
	}
}

// place gives one server a map.
func (r *rig) place(server int, m *pb.Map) {
	r.Helper()
	request := &pb.ControlRequest{Server: r.cluster.IDs[server], Generation: r.cluster.Generation, Op: &pb.ControlRequest_Place{Place: m}}
	if err := fault.Decode(r.cluster.Shards[server].Control(r.Context(), request).Failure); err != nil {
		r.Fatal(err)
	}
}

func TestAVersionThatIsBeingWrittenOutlastsAMove(t *testing.T) {
	for name, copies := range map[string][]uint32{"a new copy": {0, 1}, "a new primary": {1, 0}, "a new home": {1}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			r.push(span(0, 20_000))
			want, before := r.held(), r.manager.Map()
			moved := placement.Draft(before, before.Version+1)
			moved.Partitions[slices.Index(r.manager.Owners(), 0)].Copies = copies
			// The rig asks one server after the other, so only the first must hear of the move while it writes.
			r.writing = func() error {
				r.place(0, moved)
				return nil
			}
			m, err := r.publish()
			if err != nil {
				t.Fatal(err)
			}
			r.writing = nil
			if got := r.fold(m); !maps.Equal(got.rows, want.rows) || got.dense != want.dense {
				t.Fatalf("the version has %d rows, and the servers had %d", len(got.rows), len(want.rows))
			}
			if len(copies) == 1 {
				return
			}

			// The move is undone. A copy that followed in between has given up its journal.
			undone := placement.Draft(before, before.Version+2)
			r.place(0, undone)
			r.place(1, undone)
			r.Map = func() *pb.Map { return undone }
			r.push(span(0, 10))
			if m := r.wantExact(); (m.Chain == 1) != (copies[0] == 0) {
				t.Errorf("the next version is %+v", m)
			}
		})
	}
}

func TestEvictionsThatPileUpBeginAChain(t *testing.T) {
	r := newRig(t, 1)
	r.push(span(0, 100))
	r.wantExact()
	for first := uint64(0); first < 30_000; first += 1000 {
		r.push(span(first, first+1000))
	}
	if m := r.wantExact(); m.Chain != 2 {
		t.Errorf("got %+v", m)
	}
}

func TestTheFolderStaysLevelAndKeepsRecentVersions(t *testing.T) {
	const keep = 5
	r := newRig(t, 0)
	most := 0
	for i := range uint64(60) {
		r.push(span(i, i+1))
		m := testkit.Must(r.publish())
		if err := r.Copy(t.Context()); err != nil {
			t.Fatal(err)
		}
		if damage, err := r.Tend(t.Context(), r.now.Add(-keep*time.Second)); damage != nil || err != nil {
			t.Fatal(damage, err)
		}
		oldest := testkit.Must(versions.Read(t.Context(), r.memory, max(m.Number-keep, 1)))
		if got := len(r.fold(oldest).rows); got != int(oldest.Number) {
			t.Fatalf("version %d has %d rows", oldest.Number, got)
		}
		files := len(testkit.Must(r.memory.List(t.Context(), versions.Folder)))
		if i < 20 {
			most = max(most, files)
		} else if files > most {
			t.Fatalf("version %d leaves %d files, and the first twenty left %d at most", m.Number, files, most)
		}
	}

	// A day later the job is idle. The latest full copy is then damaged, and an earlier version must still be there.
	if damage, err := r.Tend(t.Context(), r.now.Add(24*time.Hour)); damage != nil || err != nil {
		t.Fatal(damage, err)
	}
	latest := testkit.Must(versions.Read(t.Context(), r.memory, 60))
	if err := r.memory.Delete(t.Context(), latest.Full[0].Path()); err != nil {
		t.Fatal(err)
	}
	r.fold(testkit.Must(versions.Read(t.Context(), r.memory, latest.Since)))
	if damage, _ := r.Tend(t.Context(), time.Time{}); !versions.Unsound(damage) {
		t.Errorf("a missing file gives %v", damage)
	}
	if m := r.wantExact(); m.Number != 61 || m.Chain != 61 {
		t.Errorf("after the damage there is %+v", m)
	}
}

func TestAReplacedCoordinatorNeitherCommitsNorPrunes(t *testing.T) {
	r := newRig(t, 0)
	r.push(span(0, 1))
	r.wantExact()
	// Its servers have not heard of the successor.
	testkit.Must(records.Claim(t.Context(), r.memory, &pb.Job{Seed: 1, Partitions: 2}))
	r.push(span(0, 1))
	_, err := r.publish()
	_, unpruned := r.Tend(t.Context(), r.now)
	if !fault.HasReason(err, fault.Fenced) || !fault.HasReason(unpruned, fault.Fenced) {
		t.Errorf("got %v and %v", err, unpruned)
	}
	if numbers := testkit.Must(versions.List(t.Context(), r.memory)); len(numbers) != 1 {
		t.Errorf("the versions are %v", numbers)
	}
}

// BenchmarkVersion pushes to 5,000 rows of tables of two sizes, with and without a version after each push.
func BenchmarkVersion(b *testing.B) {
	for _, rows := range []uint64{20_000, 2_000_000} {
		for _, publishes := range []bool{false, true} {
			b.Run(fmt.Sprintf("rows=%d/publishes=%t", rows, publishes), func(b *testing.B) {
				r := newRig(b, 0)
				for keys := range slices.Chunk(span(0, rows), 100_000) {
					r.push(keys)
				}
				if publishes {
					testkit.Must(r.publish())
				}
				for first := uint64(0); b.Loop(); first = (first + 5000) % rows {
					r.push(span(first, first+5000))
					if publishes {
						testkit.Must(r.publish())
					}
				}
			})
		}
	}
}
