package train_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/train"
)

// rareClicks writes rows of which about one in fifty is positive, and keeps a share of the negatives.
// A row is positive when the sum of the chances passes a whole number, so the base rate of a file has next to no noise.
func rareClicks(t testing.TB, rows int, kept float64, seed uint64) string {
	return rareClicksOfItems(t, rows, 60, kept, seed)
}

func rareClicksOfItems(t testing.TB, rows, items int, kept float64, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 3))
	var text strings.Builder
	text.WriteString("shop,item,price,y\n")
	var positives, negatives float64
	for range rows {
		shop, item, price := random.IntN(5), random.IntN(items), random.NormFloat64()
		logit := -4.2 + 0.3*float64(shop-2) + 0.6*math.Sin(float64(item)) + 0.5*price
		label := 0
		positives += 1 / (1 + math.Exp(-logit))
		if positives >= 1 {
			label = 1
			positives--
		} else {
			negatives += kept
			if negatives < 1 {
				continue
			}
			negatives--
		}
		fmt.Fprintf(&text, "s%d,i%d,%.2f,%d\n", shop, item, price, label)
	}
	return write(t, "rows.csv", text.String())
}

func wantCalibrated(t *testing.T, where string, ratio float64) {
	t.Helper()
	t.Logf("%s: %.4f", where, ratio)
	if !(math.Abs(ratio-1) <= 0.03) {
		t.Errorf("%s: %.4f times as many positives are predicted as there are", where, ratio)
	}
}

// checkCalibration checks the test metrics, an evaluation and the predictions of a finished job.
func checkCalibration(t *testing.T, r *trial) {
	t.Helper()
	p, test := r.predictor(t), r.Config.Data.Test
	wantCalibrated(t, "the test metrics", r.result.Test["calibration"])
	wantCalibrated(t, "the evaluation", must(p.Evaluate(t.Context(), train.Input{Paths: test}, ""))(t).Metrics["calibration"])
	var predicted, observed float64
	for _, row := range predictions(t, p, test[0], "y")[1:] {
		observed += must(strconv.ParseFloat(row[0], 64))(t)
		predicted += must(strconv.ParseFloat(row[1], 64))(t)
	}
	wantCalibrated(t, "the predictions", predicted/observed)
	if auc := r.result.Test["auc"]; auc < 0.66 {
		t.Errorf("the AUC is %.4f", auc)
	}
}

func TestAModelOfSampledNegativesIsCalibrated(t *testing.T) {
	test := rareClicks(t, 40_000, 1, 99)
	for i, c := range []struct {
		rows        int
		kept, drawn float64
	}{{200_000, 0.1, 0}, {2_000_000, 0.01, 0}, {80_000, 0, 0.1}, {80_000, 0, 0.01}, {200_000, 0.2, 0.2}} {
		for _, epochs := range []int{0, 1} {
			t.Run(fmt.Sprintf("kept=%v/drawn=%v/epochs=%d", c.kept, c.drawn, epochs), func(t *testing.T) {
				seed, kept := uint64(2*i+epochs+1), c.kept
				if kept == 0 {
					kept = 1
				}
				r := newTrial(t, rareClicks(t, c.rows, kept, seed))
				r.Config.Data.Test, r.Config.Data.NegativesKept, r.Config.Data.SampleNegatives = []string{test}, c.kept, c.drawn
				r.Config.Train.Epochs, r.Config.Train.Mode = epochs, "sync"
				if epochs == 0 {
					r.Config.Train.MaxEpochs = 4
				}
				result := r.run(t)
				checkCalibration(t, r)
				if epochs > 0 {
					return
				}
				// Held-out rows stand for data that was not sampled, or their loss would be many times the test's.
				if ratio := result.HeldOut["log_loss"] / result.Test["log_loss"]; ratio < 0.7 || ratio > 1.3 {
					t.Errorf("held out: %v; test: %v", result.HeldOut, result.Test)
				}
			})
		}
	}
}

func TestFewNegativesLeaveNoBias(t *testing.T) {
	// One job's 3,000 negatives have a noise of over 1%, so a bias shows only in the mean of several.
	const jobs = 6
	test := rareClicks(t, 20_000, 1, 99)
	var mean float64
	for seed := range uint64(jobs) {
		r := newTrial(t, rareClicks(t, 300_000, 0.01, seed))
		r.Config.Data.Test, r.Config.Data.NegativesKept = []string{test}, 0.01
		r.Config.Train.Epochs, r.Config.Train.Mode = 1, "sync"
		mean += r.run(t).Test["calibration"] / jobs
	}
	t.Logf("%.4f", mean)
	if !(math.Abs(mean-1) <= 0.02) {
		t.Errorf("on average %.4f times as many positives are predicted as there are", mean)
	}
}

func TestMemorisedNegativesDoNotSwayTheCalibration(t *testing.T) {
	// The held-out negatives must be so many that their noise, here about 1.2%, lies well within the bound.
	const items = 16_000
	test := rareClicksOfItems(t, 40_000, items, 1, 99)
	for _, epochs := range []int{0, 1} {
		r := newTrial(t, rareClicksOfItems(t, 2_500_000, items, 0.01, 1))
		r.Config.Data.Test, r.Config.Data.NegativesKept = []string{test}, 0.01
		r.Config.Train.Epochs, r.Config.Train.Mode = epochs, "sync"
		if epochs == 0 {
			r.Config.Train.MaxEpochs = 4
		}
		wantCalibrated(t, fmt.Sprintf("with train.epochs %d", epochs), r.run(t).Test["calibration"])
	}
}

func TestPythonFollowsTheOffset(t *testing.T) {
	needPython(t)
	r := newTrial(t, rareClicks(t, 20_000, 0.1, 1))
	r.Config.Data.NegativesKept, r.Config.Train.Epochs = 0.1, 1
	r.run(t)
	wantSameInPython(t, r, rareClicks(t, 100, 1, 2))
}

func TestAWarmStartMayHaveAnotherRateOfNegatives(t *testing.T) {
	test := rareClicks(t, 40_000, 1, 99)
	var earlier string
	for day, c := range []struct {
		rows int
		kept float64
	}{{200_000, 0.1}, {1_000_000, 0.01}, {200_000, 0.3}} {
		r := newTrial(t, rareClicks(t, c.rows, c.kept, uint64(day)))
		r.Config.Data.Test, r.Config.Data.NegativesKept = []string{test}, c.kept
		r.Config.Train.Epochs, r.Config.Train.InitFrom = 1, earlier
		r.run(t)
		checkCalibration(t, r)
		earlier = r.Out
	}
}

func TestAWarmStartMustStateARateIfTheEarlierJobHadOne(t *testing.T) {
	from := func(earlier string, kept float64) *trial {
		r := newTrial(t, rareClicks(t, 5000, 0.1, 1))
		r.Config.Model.Type, r.cluster.Cluster.Workers = "linear", 1
		r.Config.Train.Epochs, r.Config.Train.InitFrom, r.Config.Data.NegativesKept = 1, earlier, kept
		return r
	}
	sampled := from("", 0.1)
	sampled.run(t)
	for _, dir := range []string{sampled.Out, sampled.Out + "/model"} {
		wantFailure(t, from(dir, 0).try(t.Context()), "bad_config", "--set data.negatives_kept=0.1 if it was sampled alike, or 1")
	}
	whole := from(sampled.Out, 1)
	whole.run(t)
	from(whole.Out, 0).run(t)
}

func TestValidationDataKeepsAllItsNegatives(t *testing.T) {
	whole := []string{rareClicks(t, 10_000, 1, 2)}
	r := newTrial(t, rareClicks(t, 50_000, 0.1, 1))
	r.Config.Data.Validation, r.Config.Data.Test, r.Config.Data.NegativesKept, r.Config.Train.Epochs = whole, whole, 0.1, 2
	if result := r.run(t); result.HeldOut.String() != result.Test.String() {
		t.Errorf("the same rows give %v for validation and %v as a test", result.HeldOut, result.Test)
	}
}

func TestSamplingNegativesCountsEveryRowAndRepeatsItself(t *testing.T) {
	const rows, epochs = 9000, 2
	data := rareClicks(t, rows, 1, 1)
	// At the lower rate, with so few positives, batches of two rows are often empty.
	for _, batch := range []*int{nil, new(2)} {
		var models [][]byte
		for workers := 1; workers <= 2; workers++ {
			r := newTrial(t, data)
			r.cluster.Cluster.Workers = workers
			r.Config.Data.SampleNegatives = 0.01
			r.Config.Train.Epochs, r.Config.Train.Mode, r.Config.Train.BatchSize = epochs, "sync", batch
			if result := r.run(t); result.Examples != rows*epochs {
				t.Errorf("%d examples were counted", result.Examples)
			}
			// The training loss is that of the drawn rows, where the classes are about even.
			if loss := r.epochs[0].Loss; loss < 0.4 {
				t.Errorf("the training loss is %.4f, as if no row had been left out", loss)
			}
			models = append(models, append(r.weightsFile(t), fmt.Sprint(predictions(t, r.predictor(t), data)[1])...))
			r.run(t)
			models = append(models, append(r.weightsFile(t), fmt.Sprint(predictions(t, r.predictor(t), data)[1])...))
			r.Config.Data.SampleNegatives = 0.02
			wantFailure(t, r.try(t.Context()), "incompatible_resume", "data.sample_negatives was 0.01, not 0.02")
		}
		for _, model := range models {
			if !bytes.Equal(model, models[0]) {
				t.Error("a rerun or another cluster gave another model")
			}
		}
	}
}

func TestRatesOfNegativesAreRefusedWhereTheyMeanNothing(t *testing.T) {
	for _, c := range []struct {
		task, want string
		change     func(*train.Data)
	}{
		{"regression", "data.negatives_kept: only a binary task", func(d *train.Data) { d.NegativesKept = 0.1 }},
		{"multiclass", "data.sample_negatives: only a binary task", func(d *train.Data) { d.SampleNegatives = 0.1 }},
		{"binary", "data.negatives_kept: must be a share", func(d *train.Data) { d.NegativesKept = 10 }},
		{"binary", "data.sample_negatives: must be a share", func(d *train.Data) { d.SampleNegatives = math.NaN() }},
		{"binary", "with one label", func(d *train.Data) { d.Label, d.Labels, d.NegativesKept = "", []string{"y", "shop"}, 0.1 }},
	} {
		r := newTrial(t, table(t, c.task, 300, 1))
		c.change(&r.Config.Data)
		wantFailure(t, r.try(t.Context()), "bad_config", c.want)
	}
}
