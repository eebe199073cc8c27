package metric

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/codec"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

type scored struct {
	group        uint64
	score, label float32
	weight       float64
}

func tallyOf(rows []scored, limit int) *Tally {
	tally := &Tally{Groups: Groups{Limit: limit}}
	for _, row := range rows {
		tally.Add(feature.Binary, []float32{row.score}, row.label, row.weight)
		tally.Groups.Add(row.group, row.score, row.label == 1, row.weight)
	}
	return tally
}

func withinGroups(tally *Tally) map[string]float64 {
	metrics := tally.Metrics(feature.Binary)
	maps.DeleteFunc(metrics, func(name string, _ float64) bool { return name != "group_auc" && !strings.HasSuffix(name, "_at_20") })
	return metrics
}

func TestGroupMetricsOfAWorkedExample(t *testing.T) {
	// Group 1 has a positive on top, and one tied with three negatives for the ranks 19 to 22.
	rows := []scored{{1, 9, 1, 1}, {1, 0, 1, 1}}
	rows = append(rows, slices.Repeat([]scored{{1, 5, 0, 1}}, 17)...)
	rows = append(rows, slices.Repeat([]scored{{1, 0, 0, 1}}, 3)...)
	// Group 2 has its positives below a negative, the heavier one last. Its row that weighs nothing takes no rank.
	rows = append(rows, scored{2, 4, 0, 0}, scored{2, 3, 0, 2}, scored{2, 2, 1, 1}, scored{2, 1, 1, 5})
	// Group 3 has no positive, group 4 no negative, and the last row no group.
	rows = append(rows, scored{3, 1, 0, 1}, scored{4, 1, 1, 1}, scored{feature.NoGroup, 1, 1, 1})

	worth := func(rank float64) float64 { return 1 / math.Log2(rank+1) }
	first := (1 + worth(19)/4 + worth(20)/4) / (1 + worth(2))
	second := (worth(2) + 5*worth(3)) / (5 + worth(2))
	wantMetrics(t, withinGroups(tallyOf(rows, 0)), map[string]float64{
		"group_auc":    (22*(20+1.5)/40 + 8*0) / (22 + 8),
		"ndcg_at_20":   (first + 3*second + 1) / (1 + 3 + 1),
		"recall_at_20": (0.75 + 3 + 1) / (1 + 3 + 1),
	})
}

// manyGroups has small groups, and a quarter of its rows in a few large ones. Its weights are whole, so that no sum is rounded.
func manyGroups(count int) []scored {
	random := rand.New(rand.NewPCG(5, 6))
	rows := make([]scored, count)
	for i := range rows {
		group := 1 + random.Uint64N(uint64(count/30))
		if i%4 == 0 {
			group = 1 + random.Uint64N(20)
		}
		label := float32(random.IntN(2))
		rows[i] = scored{group, float32(random.NormFloat64()) + label, label, float64(1 + random.IntN(3))}
	}
	return rows
}

func TestGroupMetricsDoNotDependOnHowTheRowsWereShared(t *testing.T) {
	rows, random := manyGroups(40_000), rand.New(rand.NewPCG(7, 8))
	for _, limit := range []int{0, 1 << 15, 1 << 12} {
		whole := tallyOf(rows, limit)
		want, wantNotes := withinGroups(whole), whole.Notes(feature.Binary)
		for _, size := range []int{100, 7000, 39_990} {
			random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			if size == 7000 {
				slices.SortStableFunc(rows, func(a, b scored) int { return int(a.group) - int(b.group) })
			}
			var merged Tally
			for piece := range slices.Chunk(rows, size) {
				tally := tallyOf(piece, limit)
				tally.compact()
				message, err := codec.Encode(tally)
				testkit.NoError(t, err)
				received, err := codec.Decode[Tally](message)
				testkit.NoError(t, err)
				merged.Merge(&received)
			}
			got, notes := withinGroups(&merged), merged.Notes(feature.Binary)
			if len(got) != 3 || !maps.Equal(got, want) || !slices.Equal(notes, wantNotes) {
				t.Errorf("limit %d, pieces of %d: got %v %q, want %v %q", limit, size, got, notes, want, wantNotes)
			}
		}
	}
}

func TestBeyondTheLimitWholeGroupsAreSampled(t *testing.T) {
	const limit = 1 << 14
	rows := manyGroups(200_000)
	tally := &Tally{Weight: 1, Rows: 1, Positive: 1, Negative: 1, Groups: Groups{Limit: limit}}
	for i, row := range rows {
		tally.Groups.Add(row.group, row.score, row.label == 1, row.weight)
		if i%100 > 0 {
			continue
		}
		held := len(tally.Groups.Rows)
		for _, large := range tally.Groups.Large {
			held += len(large.Ranking.Bins) + len(large.Top) + len(large.Gains)
		}
		if held > 2*limit {
			t.Fatalf("%d entries are held", held)
		}
	}
	got := withinGroups(tally)
	kept := slices.DeleteFunc(slices.Clone(rows), func(row scored) bool { return !tally.Groups.sampled(row.group) })
	if len(kept) < limit/2 || len(kept) > len(rows)/4 {
		t.Fatalf("%d rows were kept", len(kept))
	}
	exact, all := withinGroups(tallyOf(kept, 0)), withinGroups(tallyOf(rows, 0))
	for name, tolerance := range map[string]float64{"group_auc": 1e-4, "ndcg_at_20": 1e-12, "recall_at_20": 1e-12} {
		if math.Abs(got[name]-exact[name]) > tolerance || math.Abs(got[name]-all[name]) > 0.02 {
			t.Errorf("%s is %v, and %v in those groups and %v in all", name, got[name], exact[name], all[name])
		}
	}
	want := fmt.Sprintf("whole groups, with %d of the 200000 rows", len(kept))
	if notes := tally.Notes(feature.Binary); len(notes) == 0 || !strings.HasSuffix(notes[0], want) {
		t.Errorf("got %q, want %q", notes, want)
	}
}

func TestGroupsLargerThanTheLimitAreAllKept(t *testing.T) {
	rows := manyGroups(300_000)
	for i := range rows {
		rows[i].group = 1 + uint64(i%2)
	}
	tally := tallyOf(rows, 1<<17)
	got, want := withinGroups(tally), withinGroups(tallyOf(rows, 0))
	if got["ndcg_at_20"] != want["ndcg_at_20"] || got["recall_at_20"] != want["recall_at_20"] ||
		math.Abs(got["group_auc"]-want["group_auc"]) > 1e-5 {
		t.Errorf("got %v, want %v", got, want)
	}
	notes := tally.Notes(feature.Binary)
	if !slices.Equal(notes, []string{"group AUC rounds the scores of each large group to at most 2048 values"}) {
		t.Errorf("got %q", notes)
	}
}

func TestFullTalliesOfTheMostHeadsFitInAMessage(t *testing.T) {
	heads := make([]feature.Head, 64)
	for h := range heads {
		heads[h] = feature.Head{Task: feature.Binary, FirstScore: h}
	}
	row := &feature.Rows{Offsets: []uint32{0, 0}, Labels: make([]float32, len(heads))}
	var tallies Tallies
	for i := range GroupRows / len(heads) {
		row.Groups = []uint64{math.MaxUint64 - uint64(i)}
		tallies.Add(heads, row, slices.Repeat([]float32{float32(i) / 7}, len(heads)), 0)
	}
	tallies.Compact()
	_, err := codec.Encode(tallies)
	testkit.NoError(t, err)
	if kept := len(tallies.Heads[0].Groups.Rows); kept != GroupRows/len(heads) {
		t.Errorf("a head kept %d rows", kept)
	}
}

func TestNotesExplainEveryAbsentMetric(t *testing.T) {
	const groupMetrics = " group_auc ndcg_at_20 recall_at_20"
	for _, c := range []struct {
		rows         []scored
		absent, says string
	}{
		{[]scored{{1, 0, 0, 1}, {1, 1, 1, 1}}, "", ""},
		{nil, "auc log_loss accuracy calibration normalized_entropy" + groupMetrics, "no row has a label"},
		{[]scored{{1, 0, 1, 0}}, "auc log_loss accuracy calibration normalized_entropy" + groupMetrics, "every row has the weight 0"},
		{[]scored{{1, 0, 0, 1}}, "auc calibration normalized_entropy" + groupMetrics, "every row is negative|no group has a positive row"},
		{[]scored{{1, 0, 1, 1}, {1, 0, 1, 1}}, "auc normalized_entropy group_auc", "every row is positive|no group has both classes"},
		{[]scored{{1, 0, 1, 1}, {1, 0, 0, 0}}, "auc normalized_entropy group_auc", "weighs more than 0 is positive|a single row"},
		{[]scored{{1, 0, 1, 1}, {2, 0, 0, 1}}, "group_auc", "every group has a single row"},
		{[]scored{{0, 0, 1, 1}, {0, 0, 0, 1}}, groupMetrics, "no row has a value"},
		{[]scored{{1, 0, 0, 1}, {1, 1, 1, 1}, {0, 0, 0, 1}}, "", "rows with no group: 1 of 3"},
	} {
		tally := tallyOf(c.rows, 0)
		metrics, notes := tally.Metrics(feature.Binary), tally.Notes(feature.Binary)
		for _, name := range Names {
			_, present := metrics[name.Key]
			if name.Key != "rmse" && name.Key != "sampled_loss" && present == slices.Contains(strings.Fields(c.absent), name.Key) {
				t.Errorf("%v: %s is present: %t", c.rows, name.Key, present)
			}
		}
		if !slices.EqualFunc(notes, strings.FieldsFunc(c.says, func(r rune) bool { return r == '|' }), strings.Contains) {
			t.Errorf("%v: got %q, want %q", c.rows, notes, c.says)
		}
	}
}
