package train_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/nn"
)

// census is a network that learns nothing. With plain SGD, a key's row counts how often it was applied.
type census struct {
	table  *nn.Parameter
	sum    *nn.Sum
	credit float32
}

func init() {
	for name, credit := range map[string]float32{"census": -1, "poisoned": float32(math.Inf(1))} {
		train.RegisterModel(name, func(nn.Shape) (nn.Network, error) {
			table := nn.NewTable("count", 1, 0)
			return census{table, nn.NewSum(table), credit}, nil
		})
	}
}

func (c census) Parameters() []*nn.Parameter   { return []*nn.Parameter{c.table} }
func (c census) Forward(b *nn.Batch) []float32 { return c.sum.Forward(b) }

func (c census) Backward(b *nn.Batch, grad []float32) {
	for i := range grad {
		grad[i] = c.credit
	}
	c.sum.Backward(b, grad)
}

// newCensus returns a trial in which each row has a key of its own, from the first given.
func newCensus(t *testing.T, first, rows, batch int) *trial {
	var text strings.Builder
	for i := range rows {
		fmt.Fprintf(&text, "%d %d:1\n", i%2, first+i)
	}
	r := newTrial(t, write(t, "rows.svm", text.String()))
	r.Config.Model.Type = "census"
	c := &r.Config.Train
	c.Optimizer, c.BatchSize, c.LearningRate, c.Epochs = "sgd", &batch, batchRows(rows, batch), 3
	c.Schedule = "constant"
	return r
}

// batchRows is what SGD divides its rate by, so at this rate each row counts 1.
func batchRows(rows, limit int) float64 {
	piece := math.Ceil(float64(rows) / float64(dataset.Plan{Total: int64(rows)}.Pieces(dataset.Training)))
	return math.Ceil(piece / math.Ceil(piece/float64(limit)))
}

func wantCounts(t *testing.T, r *trial, rows int) {
	t.Helper()
	epochs, counts := r.Config.Train.Epochs, r.linearRows(t)
	for key, count := range counts {
		if count != float32(epochs) {
			t.Fatalf("row %x was applied %v times, not %d", key, count, epochs)
		}
	}
	progress := must(job.ReadStatus(r.Out))(t).Progress
	if want := int64(rows * epochs); len(counts) != rows || progress.ExamplesApplied != want || progress.ExamplesTotal != want {
		t.Errorf("%d rows and %+v, want %d rows and %d examples", len(counts), progress, rows, want)
	}
}

func TestEveryRowAppliesOncePerEpoch(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"async", "sync"} {
		for _, size := range [][2]int{{3, 128}, {21, 1}, {3001, 64}} {
			t.Run(fmt.Sprint(mode, size), func(t *testing.T) {
				r := newCensus(t, 1, size[0], size[1])
				r.Config.Train.Mode, r.cluster.Cluster.Servers = mode, 2
				if mode == "sync" {
					r.Config.Train.Round = 5
				}
				r.run(t)
				wantCounts(t, r, size[0])
			})
		}
	}
}

func TestHeldOutRowsAreNeverTrainedOn(t *testing.T) {
	t.Parallel()
	r := newCensus(t, 1, 1000, 64)
	r.Config.Train.Epochs, r.Config.Train.HoldOut, r.Config.Train.Patience = 0, 0.25, 2
	result := r.run(t)
	progress := must(job.ReadStatus(r.Out))(t).Progress
	if rows := len(r.linearRows(t)); rows != 750 || result.Epochs != 3 ||
		progress.ExamplesApplied != 3*750 || progress.ExamplesTotal != 3*750 {
		t.Errorf("%d rows were trained on, with %+v and %+v", rows, result, progress)
	}
}

func TestStatusHasTestMetricsAndBadRows(t *testing.T) {
	t.Parallel()
	data := write(t, "rows.csv", string(must(os.ReadFile(table(t, "binary", 300, 1)))(t))+"s1,i1\ns1,i1,0.5,true\n")
	r := newTrial(t, data)
	r.Config.Data.Test, r.Config.Train.Epochs = []string{table(t, "binary", 100, 2)}, 1
	wantFailure(t, r.try(t.Context()), "bad_row", "rows.csv:302")
	r.Config.Data.MaxBadRows = 1
	result := r.run(t)
	status := must(job.ReadStatus(r.Out))(t)
	if status.Progress.BadRows != 1 || status.Progress.ExamplesApplied != 301 ||
		len(status.Metrics) != 5 || status.Metrics["auc"] != result.Test["auc"] {
		t.Errorf("status %+v and result %+v", status, result)
	}
}

func TestDivergenceFailsTheJob(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*train.Config){
		"infinite loss":     func(c *train.Config) { c.Train.LearningRate = 1e30 },
		"absurd loss":       func(c *train.Config) { c.Train.LearningRate, c.Model.Type = 1e30, "linear" },
		"in sync mode":      func(c *train.Config) { c.Train.LearningRate, c.Train.Mode = 1e30, "sync" },
		"infinite gradient": func(c *train.Config) { c.Model.Type = "poisoned" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrial(t, table(t, "binary", 2000, 1))
			change(&r.Config)
			wantFailure(t, r.try(t.Context()), fault.Diverged, "")
			if _, err := os.Stat(filepath.Join(r.Out, "model")); err == nil {
				t.Error("a model was written")
			}
		})
	}
}

func TestSettingsThatCannotWorkAreNamed(t *testing.T) {
	t.Parallel()
	numbers := write(t, "rows.csv", "a,b,y\n1.5,2.5,0\n2.5,0.5,1\n0.5,1.5,0\n")
	for text, change := range map[string]func(*train.Config){
		"--user and --item": func(c *train.Config) { c.Model.Type = "mf" },
		"model.type":        func(c *train.Config) { c.Model.Type = "forest" },
		"memory budget":     func(c *train.Config) { c.Model.MemoryBudget = 10 },
		"data.label":        func(c *train.Config) { c.Data.Label = "z" },
	} {
		r := newTrial(t, numbers)
		good := r.Config
		change(&r.Config)
		wantFailure(t, r.try(t.Context()), fault.BadConfig, text)
		// The mistake has not spoiled the folder.
		r.Config = good
		r.Config.Train.Epochs = 1
		r.run(t)
	}
}

func TestAdmissionAndEvictionBoundTheTables(t *testing.T) {
	t.Parallel()
	const rows = 8000
	for name, c := range map[string]struct {
		model       train.Model
		least, most int
	}{
		"seen too seldom": {train.Model{AdmitAfter: 3}, 0, 0},
		"seen enough":     {train.Model{AdmitAfter: 2}, rows, rows},
		"age":             {train.Model{EvictAfter: 8}, 1, rows / 4},
		"budget":          {train.Model{MemoryBudget: 50_000}, 1, 50_000 / 20},
	} {
		r := newCensus(t, 1, rows, 128)
		r.Config.Model, r.Config.Train.Epochs = c.model, 2
		r.Config.Model.Type = "census"
		examples := r.run(t).Examples
		if got := len(r.linearRows(t)); got < c.least || got > c.most || examples != 2*rows {
			t.Errorf("%s: %d rows after %d examples, want %d to %d", name, got, examples, c.least, c.most)
		}
	}
}

func TestAWarmStartKeepsEveryRow(t *testing.T) {
	t.Parallel()
	old := newCensus(t, 1, 5000, 128)
	old.run(t)
	r := newCensus(t, 4996, 10, 128)
	r.Config.Train.InitFrom, r.Config.Model.Type, r.cluster.Cluster.Servers = old.Out, "", 3
	r.run(t)
	before, grown := old.linearRows(t), map[float32]int{}
	for key, count := range r.linearRows(t) {
		grown[count-before[key]]++
	}
	if len(grown) != 2 || grown[0] != 4995 || grown[3] != 10 {
		t.Errorf("rows by how much they grew: %v", grown)
	}
}

func TestAWarmStartIntoASmallerBudgetKeepsRowsAsTheyWere(t *testing.T) {
	t.Parallel()
	old := newCensus(t, 1, 2000, 128)
	// Embeddings this wide are loaded in several pushes.
	old.Config.Model, old.Config.Train = train.Model{Type: "fm", Dim: 2048}, train.Defaults().Train
	old.Config.Train.Epochs = 1
	old.run(t)
	r := newCensus(t, 6000, 10, 128)
	r.Config.Model, r.Config.Train = train.Model{MemoryBudget: 8 << 20}, old.Config.Train
	r.Config.Train.InitFrom, r.Config.Train.LearningRate = old.Out, 1e-30
	r.run(t)
	before, after, kept := old.rowsBeforeLast(t, 1), r.rowsBeforeLast(t, 1), 0
	for key, weight := range after {
		if was, isOld := before[key]; isOld && weight == was {
			kept++
		}
	}
	// The ten new rows bring a few keys of their own.
	if kept == 0 || kept < len(after)-30 || len(after) >= len(before) {
		t.Errorf("of %d rows %d are left, and %d have their weight", len(before), len(after), kept)
	}
}

func TestAWarmStartCopiesATableOfManyPieces(t *testing.T) {
	t.Parallel()
	old := newCensus(t, 1, 700, 128)
	old.Config.Model, old.Config.Train = train.Model{Type: "fm", Dim: testkit.Size(4096, 128)}, train.Defaults().Train
	old.Config.Train.Epochs = 1
	old.run(t)
	r := newTrial(t, old.Config.Data.Train[0])
	// A rate so small that it moves no weight.
	r.Config.Train.InitFrom, r.Config.Train.Epochs, r.Config.Train.LearningRate = old.Out, 1, 1e-30
	r.run(t)
	if !bytes.Equal(old.weightsFile(t), r.weightsFile(t)) {
		t.Error("the weights differ")
	}
}

func TestAWarmStartKeepsTheEncodingAndTheQuality(t *testing.T) {
	t.Parallel()
	test := []string{table(t, "binary", 2000, 2)}
	old := newTrial(t, table(t, "binary", testkit.Size(8000, 2000), 1))
	old.Config.Data.Test, old.Config.Train.Epochs = test, 5
	before := old.run(t).Test

	r := newTrial(t, table(t, "binary", 60, 3))
	r.Config.Data.Test, r.Config.Train.Epochs, r.Config.Train.InitFrom, r.Config.Model.Type = test, 1, old.Out, "linear"
	wantFailure(t, r.try(t.Context()), fault.BadConfig, "is deepfm, not linear")
	r.Config.Model.Type, r.Config.Data.Label = "", "shop"
	wantFailure(t, r.try(t.Context()), fault.BadConfig, `predicts "y", not "shop"`)
	r.Config.Data.Label, r.Config.Data.Weight = "Y", "price"
	wantFailure(t, r.try(t.Context()), fault.BadConfig, "data.weight")
	r.Config.Data.Weight = ""
	if after := r.run(t).Test; after["auc"] < before["auc"]-testkit.Size(0.005, 0.02) {
		t.Errorf("%v before and %v after", before, after)
	}
	description := func(r *trial) string {
		text := string(must(os.ReadFile(filepath.Join(r.Out, "model", "model.json")))(t))
		withoutWeights, _, _ := strings.Cut(text, `"weights_sha256"`)
		// A warm start adds its rows to the evidence.
		withoutWeights = regexp.MustCompile(`"evidence": \{\s*"rows": \d+`).ReplaceAllString(withoutWeights, "")
		return withoutWeights
	}
	if description(old) != description(r) {
		t.Error("the description has changed")
	}
	// The job no longer needs the earlier model.
	if err := os.RemoveAll(filepath.Join(old.Out, "model")); err != nil {
		t.Fatal(err)
	}
	r.run(t)
}

func TestSGDTakesTheMeanOfTheRowsThatABatchHas(t *testing.T) {
	t.Parallel()
	// Eight pieces of ten rows.
	r := newCensus(t, 1, 80, 100_000)
	r.Config.Train.LearningRate = 10
	r.run(t)
	wantCounts(t, r, 80)
}

func TestTestDataThatIsTrainedOnGetsAWarning(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 100, 1)
	r := newTrial(t, filepath.Dir(data))
	r.Config.Data.Label, r.Config.Train.Epochs = "y", 1
	r.Config.Data.Test, r.Config.Data.Validation = []string{data}, []string{table(t, "binary", 100, 2)}
	r.run(t)
	notes := strings.Join(r.notes, "\n")
	if !strings.Contains(notes, data+" is both training and test data") || strings.Count(notes, "warning") != 1 {
		t.Error(notes)
	}
}
