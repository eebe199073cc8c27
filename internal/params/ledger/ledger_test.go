package ledger

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties(100)
	os.Exit(m.Run())
}

const span = 24

func drawRanges(t *rapid.T) (Ranges, [span]bool) {
	var ranges Ranges
	var model [span]bool
	for range rapid.IntRange(0, 8).Draw(t, "adds") {
		lo := rapid.Uint64Range(0, span).Draw(t, "lo")
		hi := min(lo+rapid.Uint64Range(0, 6).Draw(t, "length"), span)
		ranges.Add(lo, hi)
		for n := lo; n < hi; n++ {
			model[n] = true
		}
	}
	return ranges, model
}

func TestRangesAreASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, inA := drawRanges(t)
		b, inB := drawRanges(t)
		both, either := a.Intersect(b), slices.Clone(a)
		either.Merge(b)
		for n := range uint64(span) {
			if a.Has(n) != inA[n] || both.Has(n) != (inA[n] && inB[n]) || either.Has(n) != (inA[n] || inB[n]) {
				t.Fatalf("at %d: %v and %v give %v and %v", n, a, b, both, either)
			}
		}
		for _, r := range []Ranges{a, both, either} {
			if len(r)%2 != 0 || !slices.IsSorted(r) || len(slices.Compact(slices.Clone(r))) != len(r) {
				t.Fatalf("%v has ranges that are empty, touch or are out of order", r)
			}
		}
	})
}

func TestLedgerIsASetOfNames(t *testing.T) {
	stream := rapid.Custom(func(t *rapid.T) Stream {
		return Stream{rapid.Uint64Range(0, 1).Draw(t, "group"), rapid.Uint64Range(0, 1).Draw(t, "id")}
	})
	const closures, pushes = 4, 6
	rapid.Check(t, func(t *rapid.T) {
		var l Ledger
		seen := map[Name]bool{}
		add := func(t *rapid.T) {
			s, seq := stream.Draw(t, "stream"), rapid.Uint64Range(0, closures-1).Draw(t, "seq")
			for _, push := range rapid.SliceOfN(rapid.Uint32Range(0, pushes-1), 1, 8).Draw(t, "pushes") {
				name := Name{s, seq, push}
				if l.Add(name) == seen[name] {
					t.Fatalf("%v: seen before is %v, and Add disagrees", name, seen[name])
				}
				seen[name] = true
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add,
			"trim": func(t *rapid.T) {
				s, seq := stream.Draw(t, "stream"), rapid.Uint64Range(0, closures-1).Draw(t, "seq")
				l.Trim(s, Ranges{seq, seq + 1})
				for push := range uint32(pushes) {
					seen[Name{s, seq, push}] = true
				}
			},
			"reload": func(*rapid.T) { l = Import(l.Export()) },
			"end group 1": func(*rapid.T) {
				l.KeepGroups(func(group uint64) bool { return group == 0 })
				for name := range seen {
					seen[name] = seen[name] && name.Stream.Group == 0
				}
			},
		})
	})
}

func TestLedgerStaysSmall(t *testing.T) {
	var l Ledger
	for seq := range uint64(1000) {
		for _, push := range []uint32{2, 1, 0} {
			l.Add(Name{Seq: seq, Push: push})
		}
		if seq > 0 {
			l.Trim(Stream{}, Ranges{seq - 1, seq})
		}
	}
	got := l.Export()[0]
	if !slices.Equal(got.Finished, []uint64{0, 999}) || len(got.Unfinished) != 1 ||
		got.Unfinished[0].Next != 3 || len(got.Unfinished[0].Later) != 0 {
		t.Errorf("the ledger holds %v", got)
	}
}

func TestCommitTrimsItsRound(t *testing.T) {
	var l Ledger
	l.Commit(Stream{}, &pb.Commit{Round: 2, End: 8})
	l = Import(l.Export())
	if l.Round(Stream{}) != 2 || l.Round(Stream{ID: 1}) != 0 || l.Add(Name{Seq: 7}) || !l.Add(Name{Seq: 8}) {
		t.Errorf("the ledger holds %v", l.Export())
	}
}

func TestProgressIsWhatAllHaveTrimmedAndAnyHasCommitted(t *testing.T) {
	got := Progress([][]*pb.Stream{
		{{Id: 2, Finished: Ranges{0, 3}}, {Id: 1, Finished: Ranges{0, 9}, Commit: &pb.Commit{Round: 1}}},
		{{Id: 1, Finished: Ranges{0, 2, 5, 12}, Commit: &pb.Commit{Round: 2}}},
	})
	if len(got) != 2 || !slices.Equal(got[0].Finished, []uint64{0, 2, 5, 9}) || got[0].Commit.Round != 2 || got[1].Finished != nil {
		t.Errorf("got %v", got)
	}
}
