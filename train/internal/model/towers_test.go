package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// pairEncoding has an id, a list and a number on each side. The user's fields come first.
func pairEncoding() *feature.Encoding {
	enc := &feature.Encoding{Task: feature.Retrieval, Columns: []feature.Column{
		{Entity: feature.EntityUser}, {}, {}, {Entity: feature.EntityItem}, {OfItem: true}, {OfItem: true},
	}}
	for i, name := range []string{"user", "history", "age", "item", "tags", "price"} {
		kind := []feature.Kind{feature.Categorical, feature.List, feature.Numeric}[i%3]
		enc.Fields = append(enc.Fields, feature.Field{Name: name, Kind: kind, Column: i})
	}
	enc.Fields[1].Space = "item"
	return enc
}

// The keys of pairRows are below firstItem, but for those of the items.
const firstItem = 10

// pairRows returns a row for each of the given items. Its user is made up.
func pairRows(items ...int) *feature.Rows {
	rows := &feature.Rows{Offsets: []uint32{0}}
	for i, item := range items {
		for field, keys := range [][]int{{i % 3}, {firstItem + i%4, firstItem}, {3}, {firstItem + item}, {4 + item%2, 6}, {7 + item%3}} {
			for _, key := range keys {
				rows.Keys = append(rows.Keys, uint64(key))
				rows.Values = append(rows.Values, 1/float32(len(keys)))
				rows.Fields = append(rows.Fields, uint16(field))
			}
		}
		rows.Offsets = append(rows.Offsets, uint32(len(rows.Keys)))
		rows.Dense = append(rows.Dense, float32(i%5)/4, float32(item%7)/6)
	}
	return rows
}

func itemsWith(counts []uint64) *catalog.Values {
	items := &catalog.Values{Counts: counts, Features: pairRows(AllFields(len(counts))...)}
	for i := range counts {
		items.Keys = append(items.Keys, uint64(firstItem+i))
	}
	return items
}

// loadTowers returns a model with random weights, in which key k has row k. Its weights do not depend on the rows.
func loadTowers(t *testing.T, hidden []int, rows *feature.Rows, keys int) *Model {
	spec := Spec{Type: "towers", Dim: 4, Hidden: hidden, Temperature: 0.5, OrderedLists: true, BucketScale: 0.5, ValueScale: 1}
	m, err := New(spec, pairEncoding())
	testkit.NoError(t, err)
	var index []int32
	for _, key := range rows.Keys {
		index = append(index, int32(key))
	}
	m.Load(rows, index, keys)
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range m.Parameters {
		for i := range p.Value {
			p.Value[i] = random.Float32() - 0.5
		}
	}
	return m
}

func TestTheTowersGradientsAgreeWithFiniteDifferences(t *testing.T) {
	for _, hidden := range [][]int{nil, {5}} {
		examples := pairRows(0, 3, 3, 1, 500, 0)
		examples.Weights = []float32{1, 2, 0.5, 0, 1, 3}
		counts := slices.Repeat([]uint64{1}, 2*evenDraws)
		counts[0], counts[3] = 300, 40
		draw := NewDraw(pairEncoding(), itemsWith(counts))
		testkit.NoError(t, draw.Take(examples, 1, 1))
		m := loadTowers(t, hidden, &draw.Rows, firstItem+len(counts))
		loss := func() float64 {
			loss, _ := m.SampledGradient(Objective{WeightScale: 0.5, L2: new(float32(0))}, draw)
			return loss
		}
		loss()
		testkit.NoError(t, nn.CheckLoss(m.Parameters, loss))

		shape := Spec{Dim: 4, OrderedLists: true}.shape(pairEncoding())
		testkit.NoError(t, nn.CheckGradients(m.Network, shape))
	}
}

// fullLoss returns the log loss of a softmax over all items, from the vectors that a model gives out.
func fullLoss(t *testing.T, examples *feature.Rows, wanted []int, items *catalog.Values) (loss float64) {
	keys := firstItem + items.Len()
	users, all := loadTowers(t, nil, examples, keys), loadTowers(t, nil, items.Features, keys)
	width, userVectors, itemVectors := all.Network.(*towers).vectorWidth(), users.UserVectors(), all.ItemVectors()
	pairScores := users.Scores()
	for i, item := range wanted {
		var scores []float32
		for vector := range slices.Chunk(itemVectors, width) {
			scores = append(scores, kernel.Dot(rowOf(userVectors, i, width), vector))
		}
		if own := pairScores[i]; math.Abs(float64(own-scores[item])) > 1e-5 {
			t.Errorf("pair %d has the score %v, and its vectors give %v", i, own, scores[item])
		}
		loss += nn.Softmax(make([]float32, len(scores)), scores, []float32{float32(item)}, nil)
	}
	return loss
}

func sampledLoss(t *testing.T, examples *feature.Rows, items *catalog.Values, seed uint64) float64 {
	draw := NewDraw(pairEncoding(), items)
	draw.user.dropout, draw.item.dropout = 0, 0
	testkit.NoError(t, draw.Take(examples, seed, 0))
	loss, _ := loadTowers(t, nil, &draw.Rows, firstItem+items.Len()).SampledGradient(Objective{}, draw)
	return loss
}

func TestWithFewItemsTheSoftmaxIsExactHoweverTheyRepeat(t *testing.T) {
	wanted, items := []int{2, 2, 2, 0, 2}, itemsWith([]uint64{10, 1, 80, 0, 3})
	got, want := sampledLoss(t, pairRows(wanted...), items, 1), fullLoss(t, pairRows(wanted...), wanted, items)
	if math.Abs(got-want) > 1e-3 {
		t.Errorf("the loss is %v, want %v", got, want)
	}
}

func TestTheSampledLossEstimatesTheFullOne(t *testing.T) {
	var counts []uint64
	var pairs []int
	for item := range 2000 {
		counts = append(counts, uint64(1+2000/(item+1)))
		pairs = append(pairs, slices.Repeat([]int{item}, int(counts[item]))...)
	}
	const batches, size = 4, 300
	random, items := rand.New(rand.NewPCG(3, 4)), itemsWith(counts)
	var excess float64
	for seed := range uint64(batches) {
		wanted := make([]int, size)
		for i := range wanted {
			wanted[i] = pairs[random.IntN(len(pairs))]
		}
		excess += sampledLoss(t, pairRows(wanted...), items, seed) - fullLoss(t, pairRows(wanted...), wanted, items)
	}
	if mean := excess / batches / size; math.Abs(mean) > 0.05 {
		t.Errorf("the sampled loss of an example is off by %v", mean)
	}
}

func TestADrawDependsOnlyOnItsExamplesAndSeeds(t *testing.T) {
	items := itemsWith(slices.Repeat([]uint64{1}, 10*evenDraws))
	keysOf := func(d *Draw, batch uint64) []uint64 {
		testkit.NoError(t, d.Take(pairRows(5, 9, 700), 7, batch))
		return slices.Clone(d.Rows.Keys)
	}
	used := NewDraw(pairEncoding(), items)
	first, second := keysOf(used, 1), keysOf(used, 2)
	if slices.Equal(first, second) || !slices.Equal(second, keysOf(NewDraw(pairEncoding(), items), 2)) {
		t.Error("two batches have the same keys, or a batch's keys depend on the one before it")
	}
}
