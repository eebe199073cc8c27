package metric

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

func wantMetrics(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if have, ok := got[name]; !ok || math.Abs(have-value) > 1e-6 || len(got) != len(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestWorkedExamples(t *testing.T) {
	var binary, classes, regression, oneClass Tally
	ln3 := float32(math.Log(3))
	binary.Add(feature.Binary, []float32{ln3}, 1, 2)
	binary.Add(feature.Binary, []float32{ln3}, 0, 1)
	binary.Add(feature.Binary, []float32{-ln3}, 0, 1)
	loss := -(3*math.Log(0.75) + math.Log(0.25)) / 4
	wantMetrics(t, binary.Metrics(feature.Binary), map[string]float64{
		"auc": 0.75, "accuracy": 0.75, "log_loss": loss, "calibration": (3*0.75 + 0.25) / 2, "normalized_entropy": loss / math.Ln2,
	})

	classes.Add(feature.Multiclass, []float32{0, ln3, 0}, 1, 1)
	classes.Add(feature.Multiclass, []float32{0, ln3, 0}, 2, 1)
	wantMetrics(t, classes.Metrics(feature.Multiclass), map[string]float64{"accuracy": 0.5, "log_loss": -math.Log(0.6*0.2) / 2})

	regression.Add(feature.Regression, []float32{1}, 4, 1)
	regression.Add(feature.Regression, []float32{1}, 0, 3)
	wantMetrics(t, regression.Metrics(feature.Regression), map[string]float64{"rmse": math.Sqrt(3)})

	oneClass.Add(feature.Binary, []float32{-1000}, 1, 1)
	wantMetrics(t, oneClass.Metrics(feature.Binary), map[string]float64{"accuracy": 0, "log_loss": 1000, "calibration": 0})
}

func TestMergedAUCCountsEveryPair(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type row struct {
		score, label float32
		weight       float64
	}
	rows, parts := make([]row, 600), make([]Tally, 7)
	for i := range rows {
		// Rounding gives ties, and both zeros.
		label := float32(random.IntN(2))
		rows[i] = row{float32(math.Round(3*random.NormFloat64() + float64(label))), label, random.Float64()}
		parts[random.IntN(len(parts))].Add(feature.Binary, []float32{rows[i].score}, label, rows[i].weight)
	}
	var won, pairs float64
	for _, a := range rows {
		for _, b := range rows {
			if a.label > b.label {
				pairs += a.weight * b.weight
				won += a.weight * b.weight * float64(min(max(a.score-b.score, -1), 1)+1) / 2
			}
		}
	}
	var all Tally
	for i := range parts {
		all.Merge(&parts[i])
	}
	if got := all.Metrics(feature.Binary)["auc"]; math.Abs(got-won/pairs) > 1e-12 {
		t.Fatalf("AUC %v, want %v", got, won/pairs)
	}
}

func TestManyScoresStayBoundedAndClose(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var tally Tally
	var scores [2][]float32
	for range 3 * maxBins {
		label := random.IntN(2)
		score := float32(random.NormFloat64() + float64(label))
		scores[label] = append(scores[label], score)
		tally.Add(feature.Binary, []float32{score}, float32(label), 1)
		if len(tally.Ranking.Bins) > 2*maxBins {
			t.Fatalf("%d bins", len(tally.Ranking.Bins))
		}
	}
	slices.Sort(scores[0])
	var want float64
	for _, score := range scores[1] {
		below, _ := slices.BinarySearch(scores[0], score)
		want += float64(below) / float64(len(scores[0])) / float64(len(scores[1]))
	}
	if got := tally.Metrics(feature.Binary)["auc"]; math.Abs(got-want) > 1e-6 {
		t.Fatalf("AUC %v, want %v", got, want)
	}
}
