package catalog

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

func priced(key uint64, price float32) feature.Example {
	return feature.Example{Entries: []feature.Entry{{Key: key, Value: 1}}, Dense: []float32{price}}
}

func twoSplits(order ...int) *Values {
	var splits [2]Collector
	splits[0].Observe(0, 7, []byte("007"), priced(7, 1))
	splits[0].Observe(0, 9, []byte("9"), priced(9, 2))
	splits[1].Observe(1, 7, []byte("7"), priced(7, 3))
	splits[1].Observe(1, 7, []byte("7.0"), priced(7, 4))
	var all Collector
	for _, split := range order {
		for _, v := range splits[split].Found() {
			all.Merge(v)
		}
	}
	return all.Values(true)
}

func TestAValueHasItsFirstTextAndItsLastFeaturesInAnyOrderOfMerging(t *testing.T) {
	for _, v := range []*Values{twoSplits(0, 1), twoSplits(1, 0)} {
		if v.Text(0) != "007" || v.Text(1) != "9" ||
			!slices.Equal(v.Counts, []uint64{3, 1}) || !slices.Equal(v.Features.Dense, []float32{4, 2}) {
			t.Errorf("got %+v with %+v", v, v.Features)
		}
	}
}

func FuzzDecode(f *testing.F) {
	values := twoSplits(0, 1)
	content, err := values.Encode()
	testkit.NoError(f, err)
	if decoded, err := Decode(content); err != nil || !reflect.DeepEqual(decoded, values) {
		f.Fatalf("got %+v and %v", decoded, err)
	}
	f.Add(content)
	enc := &feature.Encoding{Fields: []feature.Field{{Kind: feature.Numeric}}}
	f.Fuzz(func(_ *testing.T, content []byte) {
		v, err := Decode(content)
		if err != nil || v.Check(enc) != nil {
			return
		}
		var rows feature.Rows
		for i := range v.Len() {
			v.Text(i)
			v.Rows(&rows, enc, 0, i, i+1)
		}
	})
}

func TestRankAgreesWithSortingAllTheScores(t *testing.T) {
	// Small whole numbers make the scores exact, and many of them equal. The counts are no multiples of a tile's.
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(rows int) Vectors {
		v := Vectors{Width: 5, Numbers: make([]float32, 5*rows)}
		for i := range v.Numbers {
			v.Numbers[i] = float32(random.IntN(7) - 3)
		}
		return v
	}
	users, items := matrix(260), matrix(1100)
	best, want := make([]Best, users.Len()), make([][]Pick, users.Len())
	for user := range best {
		var excluded []int32
		for item := range items.Len() {
			if random.IntN(4) == 0 {
				excluded = append(excluded, int32(item))
				continue
			}
			pick := Pick{Item: int32(item)}
			for k, x := range users.Rows(user, user+1) {
				pick.Score += x * items.Rows(item, item+1)[k]
			}
			want[user] = append(want[user], pick)
		}
		top := []int{1, 20, 2000}[user%3]
		slices.SortStableFunc(want[user], func(a, b Pick) int { return int(b.Score - a.Score) })
		best[user], want[user] = NewBest(top, excluded), want[user][:min(top, len(want[user]))]
	}
	testkit.NoError(t, Rank(t.Context(), best, users, items))
	for user := range best {
		if got := best[user].Picks(); !slices.Equal(got, want[user]) {
			t.Fatalf("user %d gets %v, want %v", user, got, want[user])
		}
	}
}

func TestAUserCountsOnceWithAllTheirItems(t *testing.T) {
	const anonymous, unknown = 99, 1234
	test := NewTest(anonymous)
	// User 1 wants item 7 in one state, and 9 and an unknown one in another. Item 7 has the place 0, and 9 the place 1.
	for _, item := range []uint64{9, unknown, 9} {
		test.Add(1, priced(1, 2), item)
	}
	test.Add(1, priced(1, 1), 7)
	test.Add(2, priced(2, 1), unknown)
	trial := test.Trial(twoSplits(0, 1))
	var outcomes []Outcome
	for _, q := range trial.Queries {
		outcomes = append(outcomes, q.Judge([]Pick{{Item: 0}, {Item: 1}}))
	}
	var mean Mean
	trial.EachUser(outcomes, mean.Add)
	second := 1 / math.Log2(3)
	got, wantNDCG := mean.Metrics(), (1+2*second/(1+second))/3/2
	if math.Abs(got["recall_at_20"]-2.0/3/2) > 1e-12 || math.Abs(got["ndcg_at_20"]-wantNDCG) > 1e-12 {
		t.Errorf("got %v, want a third and %v", got, wantNDCG)
	}
}
