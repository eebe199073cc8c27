package train_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

const (
	carried    = "the optimizer's state is carried over"
	notCarried = "the optimizer's state is not carried over, as "
)

// fullSteps returns a job whose every epoch is one step on all the rows, so that the order of the rows does not matter.
func fullSteps(t *testing.T, data, optimizer string, epochs int) *trial {
	r := newTrial(t, data)
	r.Config.Model.Type = "fm"
	c := &r.Config.Train
	c.Optimizer, c.Epochs, c.Schedule, c.BatchSize, c.LearningRate = optimizer, epochs, "constant", new(1000), 0.05
	c.Mode, c.Round = "sync", 64
	// The default penalties follow the number of rows that a chain of jobs has seen, so they would differ from one job's.
	c.L2 = new(0.0)
	return r
}

// steadyRows is so few that fm's default rates are the same for twice as many, and so for a job and its warm start.
const steadyRows = 60

// probabilitiesOf returns all that a model predicts for a file.
func probabilitiesOf(t *testing.T, model, path string) (scores []float64) {
	t.Helper()
	p := must(train.Load(t.Context(), model))(t)
	defer p.Close()
	var rows [][]string
	for line := range strings.Lines(testkit.ReadText(path)) {
		rows = append(rows, strings.Split(strings.TrimSpace(line), ","))
	}
	for _, prediction := range must(p.Predict(rows[0], rows[1:]))(t) {
		scores = append(scores, prediction.Probabilities...)
	}
	return scores
}

// scoreGap returns the most by which two models' probabilities differ on a file.
func scoreGap(t *testing.T, a, b, path string) (most float64) {
	t.Helper()
	others := probabilitiesOf(t, b, path)
	for i, score := range probabilitiesOf(t, a, path) {
		most = max(most, math.Abs(score-others[i]))
	}
	return most
}

func TestAWarmStartGoesOnAsTheEarlierJobWouldHave(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", steadyRows, 1)
	for _, optimizer := range []string{"adagrad", "rowwise_adagrad", "adam", "ftrl", "momentum"} {
		whole, first := fullSteps(t, data, optimizer, 5), fullSteps(t, data, optimizer, 3)
		whole.run(t)
		if optimizer == "adam" {
			first.Config.Model.ShardAbove = 1
		}
		first.run(t)
		rest := fullSteps(t, data, optimizer, 2)
		rest.Config.Train.InitFrom, rest.cluster.Cluster.Servers, rest.cluster.Cluster.Partitions = first.Out, 3, 16
		rest.run(t)
		rest.wantNote(t, carried)
		bare := fullSteps(t, data, optimizer, 2)
		bare.Config.Train.InitFrom = first.result.Model
		bare.run(t)
		bare.wantNote(t, notCarried+"the folder has no checkpoint")
		if with, without := scoreGap(t, whole.Out, rest.Out, data), scoreGap(t, whole.Out, bare.Out, data); with > 1e-5 || without < 1e-3 {
			t.Errorf("%s: the model is off by %g with the state, and by %g without", optimizer, with, without)
		}
	}
}

func TestTheStateThatIsCarriedIsThatOfTheBestEpoch(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", steadyRows, 1)
	first := fullSteps(t, data, "adam", 0)
	opposite := strings.NewReplacer("true", "false", "false", "true").Replace(testkit.ReadText(data))
	first.Config.Data.Validation, first.Config.Train.Patience = []string{write(t, "opposite.csv", opposite)}, 3
	if result := first.run(t); result.BestEpoch != 1 || result.Epochs < 4 {
		t.Fatalf("got %+v", result)
	}
	whole, rest := fullSteps(t, data, "adam", 3), fullSteps(t, data, "adam", 2)
	whole.run(t)
	rest.Config.Train.InitFrom = first.Out
	rest.run(t)
	if off := scoreGap(t, whole.Out, rest.Out, data); off > 1e-5 {
		t.Errorf("the model is off by %g, after %q", off, rest.notes)
	}
}

func TestAStateThatDoesNotSuitTheModelIsLeftAside(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 100, 1)
	first, longer, adam := fullSteps(t, data, "adagrad", 1), fullSteps(t, data, "adagrad", 2), fullSteps(t, data, "adam", 1)
	for _, r := range []*trial{first, longer, adam} {
		r.run(t)
	}
	bare := fullSteps(t, data, "adagrad", 1)
	bare.Config.Train.InitFrom = first.result.Model
	bare.run(t)
	for cause, c := range map[string]struct {
		checkpoints *trial
		damaged     string
	}{
		"the folder's checkpoint has other weights than its model": {longer, ""},
		"the earlier job used adam, and this one uses adagrad":     {adam, ""},
		"the checksum does not match":                              {first, "server-0"},
		"manifest is damaged":                                      {first, "manifest"},
	} {
		folder := t.TempDir()
		testkit.NoError(t, os.CopyFS(folder+"/model", os.DirFS(first.result.Model)))
		testkit.NoError(t, os.CopyFS(folder+"/checkpoints", os.DirFS(c.checkpoints.Out+"/checkpoints")))
		for _, path := range must(filepath.Glob(folder + "/checkpoints/*/*"))(t) {
			if filepath.Base(path) == c.damaged {
				content := must(os.ReadFile(path))(t)
				content[len(content)-5]++
				testkit.NoError(t, os.WriteFile(path, content, 0o666))
			}
		}
		r := fullSteps(t, data, "adagrad", 1)
		r.Config.Train.InitFrom = folder
		r.run(t)
		r.wantNote(t, notCarried, cause)
		if off := scoreGap(t, bare.Out, r.Out, data); off != 0 {
			t.Errorf("%s: the model is off by %g from one that had only the weights", cause, off)
		}
	}
}

func TestWithoutTheStateOnlyTrainedWeightsAreSoftened(t *testing.T) {
	t.Parallel()
	linear := func(rows string) *trial {
		r := fullSteps(t, write(t, "rows.svm", rows), "adagrad", 1)
		r.Config.Model.Type = "linear"
		return r
	}
	first, next := linear("1 1:1\n0 1:1\n"), linear("1 1:1 2:1\n")
	first.run(t)
	next.Config.Train.InitFrom, next.Config.Data.Check = first.result.Model, new(false)
	next.run(t)
	trained := first.linearRows(t)
	for key, weight := range next.linearRows(t) {
		// The gradient is -0.5, and the sum of squares starts at 10 or at 0.1.
		want := 0.05 * 0.5 / math.Sqrt(0.35)
		if _, isOld := trained[key]; isOld {
			want = 0.05 * 0.5 / math.Sqrt(10.25)
		}
		if math.Abs(float64(weight)-want) > 1e-6 {
			t.Errorf("a weight is %v, want %v", weight, want)
		}
	}
}
