package recovery_test

import (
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

// changes is a cursor that holds every change, in order.
type changes []byte

func (c *changes) Apply(change []byte) error {
	*c = append(*c, change...)
	return nil
}

func (c *changes) Snapshot() ([]byte, error) { return slices.Clone(*c), nil }

func (c *changes) Restore(snapshot []byte) error { return c.Apply(snapshot) }

// follower is a run whose feed has one piece, and one change, for each byte from 0 on.
type follower struct {
	*run
	feed   *recovery.Feed
	cursor changes
}

func (r *run) follow() *follower {
	r.t.Helper()
	f := &follower{run: r}
	var err error
	f.feed, err = r.OpenFeed(r.t.Context(), pass, &f.cursor)
	testkit.NoError(r.t, err)
	return f
}

func (f *follower) append() error {
	next := []byte{byte(len(f.cursor))}
	return f.feed.Append(f.t.Context(), next, [][]byte{next})
}

// take appends some pieces, runs all that are unfinished, and requires that each has counted once.
func (f *follower) take(count int) {
	f.t.Helper()
	for range count {
		testkit.NoError(f.t, f.append())
	}
	for n, stored := f.feed.Next(0); stored; n, stored = f.feed.Next(n) {
		f.do(frame.Header{Stream: pass, Seq: n}, shardtest.Add(f.count, 1+int64(f.feed.Piece(n)[0])))
		testkit.NoError(f.t, f.Tidy(f.t.Context(), &pb.Tidy{Finished: []*pb.Stream{{Id: pass.ID, Finished: ledger.Ranges{n, n + 1}}}}))
		f.feed.Finish(n, n+1)
	}
	f.SweepFeeds(f.t.Context())
	if n := int64(len(f.cursor)); f.counted() != n*(n+1)/2 {
		f.t.Fatalf("%d pieces add up to %d", n, f.counted())
	}
}

func entries(t *testing.T, store storage.Store) []string {
	names := testkit.Must(store.List(t.Context(), "records"))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "records/feed-") })
}

func TestAFeedStaysSmallThroughRestarts(t *testing.T) {
	store := &storagetest.Memory{}
	cluster := shardtest.NewCluster(2, store)
	for generation := range 12 {
		if generation%3 == 0 {
			cluster = shardtest.NewCluster(2, store)
		}
		r := start(t, store, cluster)
		r.Journal.Entries = 4
		f := r.follow()
		byHand := ledger.QueueOf(0, r.Folder.Generation, 1)
		r.do(frame.Header{Stream: byHand}, shardtest.Add(r.count, 0))
		f.take(10)
		r.checkpoint()
		f.take(10)
		survey := r.cluster.Each(t.Context(), func(int) *pb.ControlRequest { return &pb.ControlRequest{Op: &pb.ControlRequest_Survey{}} })
		streams, files := survey[0].Summary.Streams, testkit.Must(store.List(t.Context(), "records"))
		if uncovered := len(f.feed.State().Uncovered); uncovered > 30 || len(entries(t, store)) > 4 || len(files) > 21 || len(streams) > 2 {
			t.Fatalf("generation %d holds %d pieces, the streams %v and the files %v", generation, uncovered, streams, files)
		}
	}
}

func TestAFeedsLargeEntriesDoNotPileUp(t *testing.T) {
	store := &storagetest.Memory{}
	f := startAnew(t, store, 1).follow()
	testkit.NoError(t, f.feed.Append(t.Context(), nil, [][]byte{make([]byte, 1<<20)}))
	testkit.NoError(t, f.feed.Append(t.Context(), nil, nil))
	f.SweepFeeds(t.Context())
	if names := entries(t, store); len(names) != 1 {
		t.Errorf("the entries are %v", names)
	}
}

func TestAFeedRunsAgainFromTheOldestKeptCheckpointOrFromTheSeed(t *testing.T) {
	store := &storagetest.Memory{}
	startAnew(t, store, 1).follow().take(3)
	r := startAnew(t, store, 2)
	r.Journal.Entries = 1
	f := r.follow()
	var newest string
	for range 3 {
		f.take(2)
		newest = r.checkpoint()
	}
	f.take(1)
	testkit.NoError(t, storage.Write(t.Context(), store, newest+"/server-0", nil))
	f = startAnew(t, store, 1).follow()
	if state := f.feed.State(); len(f.Origin.Damage) != 1 || state.First != 7 || state.Unfinished() != 3 {
		t.Errorf("from %+v it has %+v", f.Origin, state)
	}
	f.take(1)
}

func TestADamagedJournalIsNamed(t *testing.T) {
	whole := &storagetest.Memory{}
	f := startAnew(t, whole, 1).follow()
	f.take(3)
	f.checkpoint()
	names := entries(t, whole)
	for i, name := range names {
		for _, how := range []string{"torn", "deleted"} {
			store, want := whole.Clone(), name
			data := testkit.Must(storage.Read(t.Context(), store, name))
			testkit.NoError(t, storage.Write(t.Context(), store, name, data[:len(data)-1]))
			if how == "deleted" {
				testkit.NoError(t, store.Delete(t.Context(), name))
				if i == len(names)-1 {
					want = "the parameters have piece 2"
				}
			}
			_, err := startAnew(t, store, 1).OpenFeed(t.Context(), pass, &changes{})
			if !fault.HasReason(err, fault.CheckpointsDamaged) || !strings.Contains(err.Error(), want) {
				t.Errorf("with %s %s, the feed gave %v", name, how, err)
			}
			if after := entries(t, store); len(after) > len(names) {
				t.Errorf("a feed that was refused stored %v", after)
			}
		}
	}
}

func TestAFeedStoresNothingAfterAWriteInDoubt(t *testing.T) {
	for failure, stored := range map[storagetest.Fault]int{storagetest.Refuse: 2, storagetest.Unconfirm: 3} {
		store, next := &storagetest.Memory{}, storagetest.None
		f := startAnew(t, storagetest.Faulty{Store: store, Plan: func(storagetest.Op) storagetest.Fault { return next }}, 1).follow()
		f.take(2)
		next = failure
		first := f.append()
		next = storagetest.None
		if second := f.append(); first == nil || second == nil || len(f.cursor) != 2 || f.feed.State().Stored() != 2 {
			t.Errorf("%v: the appends gave %v and %v, and the cursor is %v", failure, first, second, f.cursor)
		}
		if f = startAnew(t, store, 1).follow(); len(f.cursor) != stored {
			t.Errorf("%v: the next generation's cursor is %v", failure, f.cursor)
		}
		f.take(1)
	}
}

func TestTheJournalOfAGroupGoesWithItsLastCheckpoint(t *testing.T) {
	store := &storagetest.Memory{}
	r := startAnew(t, store, 1)
	for i, want := range []int{1, 2, 3, 3, 3} {
		group := testkit.Must(r.OpenGroup(t.Context(), 0, "trial"))
		testkit.Must(r.OpenFeed(t.Context(), ledger.Stream{Group: group, ID: 1}, &changes{}))
		if got := entries(t, store); len(got) != want {
			t.Errorf("with group %d the journals are %v", i, got)
		}
		r.checkpoint()
		testkit.NoError(t, r.CloseGroup(t.Context(), group))
	}
}
