package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// independentMargins prints half the width of four intervals: DeLong's for AUC and the paired t for log loss, both over rows, and a
// bootstrap of whole groups for group AUC and log loss.
const independentMargins = `
import sys, numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score
group, y, a, b = np.loadtxt(sys.stdin, delimiter=",").T
def wins(p): return (np.sign(p[y == 1][:, None] - p[y == 0]) + 1) / 2
def loss(p): return -np.log(np.where(y == 1, p, 1 - p))
w, d = wins(a) - wins(b), loss(a) - loss(b)
print(1.96 * np.sqrt(w.mean(1).var(ddof=1) / w.shape[0] + w.mean(0).var(ddof=1) / w.shape[1]))
print(stats.t.ppf(0.975, len(d) - 1) * stats.sem(d))
sums = []
for rows in (group == g for g in np.unique(group)):
    n = rows.sum() * (0 < y[rows].mean() < 1)
    gain = roc_auc_score(y[rows], a[rows]) - roc_auc_score(y[rows], b[rows]) if n else 0
    sums.append([n * gain, n, d[rows].sum(), rows.sum()])
drawn = np.array(sums)[np.random.default_rng(0).integers(len(sums), size=(20000, len(sums)))].sum(1)
print(1.96 * (drawn[:, 0] / drawn[:, 1]).std())
print(1.96 * (drawn[:, 2] / drawn[:, 3]).std())
`

func TestIntervalsAgreeWithDeLongStudentAndABootstrapOfGroups(t *testing.T) {
	t.Parallel()
	needPython(t)
	data := table(t, "binary", 2000, 1)
	this, other := quickModel(t, data, nil), quickModel(t, data, ignoring("shop"))
	// A user's prices are alike, so the rows of a group are far from independent.
	test := table(t, "binary", 200, 2)
	rows := cellsOf(t, test)
	slices.SortStableFunc(rows[1:], func(a, b []string) int { return strings.Compare(a[2], b[2]) })
	test = withColumn(t, writeCells(t, rows), "user", func(i int, _ []string) string { return fmt.Sprint(i / 3) })
	var table strings.Builder
	others := predictions(t, other, test)
	for i, row := range predictions(t, this, test, "user", "y")[1:] {
		fmt.Fprintf(&table, "%s,%d,%s,%s\n", row[0], map[string]int{"true": 1}[row[1]], row[2], others[i+1][0])
	}
	want := python(t, table.String(), "-c", independentMargins)
	for i, c := range []struct {
		group, metric string
		tolerance     float64
	}{{"", "auc", 0.02}, {"", "log_loss", 0.0001}, {"user", "group_auc", 0.06}, {"user", "log_loss", 0.06}} {
		in := train.Input{Paths: []string{test}, Options: train.DataOptions{Group: c.group}}
		d := must(this.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: other}))(t).Comparison.Differences[c.metric]
		t.Logf("%+v: %g against %g", c, *d.High-d.Value, want[i][0])
		if got := *d.High - d.Value; math.Abs(got/want[i][0]-1) > c.tolerance {
			t.Errorf("%+v: the margin is %g, want %g", c, got, want[i][0])
		}
	}
}

func TestAComparisonNamesTheBetterModelFromEitherSide(t *testing.T) {
	t.Parallel()
	for _, task := range []string{"binary", "multiclass", "regression"} {
		data, test := table(t, task, 1500, 1), table(t, task, 600, 2)
		full, blind := quickModel(t, data, nil), quickModel(t, data, ignoring("price"))
		e := evaluated(t, full, test, train.EvalOptions{Compare: blind, By: []string{"shop"}})
		back := evaluated(t, blind, test, train.EvalOptions{Compare: full, By: []string{"shop"}})
		if !reflect.DeepEqual(e.Comparison.Other, back.Metrics) || !reflect.DeepEqual(e.Slices[0].Other, back.Slices[0].Metrics) {
			t.Errorf("%s: the other model has %v, and by itself %v", task, e.Comparison.Other, back.Metrics)
		}
		if e.Comparison.Better != train.ThisModel || back.Comparison.Better != train.OtherModel {
			t.Errorf("%s: %s %s", task, e.Comparison.Verdict, back.Comparison.Verdict)
		}
		testkit.WantText(t, task, e.Comparison.Verdict+back.Comparison.Verdict, " is better than ", " is worse than ")
		in := train.Input{Paths: []string{test}, Options: train.DataOptions{Group: "item"}}
		grouped := must(full.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: blind, By: []string{"shop"}}))(t)
		testkit.WantText(t, task, grouped.Comparison.Notes[0], "resample 12 whole groups of item")
		testkit.WantText(t, task, evaluated(t, full, test, train.EvalOptions{Compare: full}).Comparison.Verdict, "no clear difference")
	}
}

func TestARowThatIsBadForEitherModelIsLeftOutForBoth(t *testing.T) {
	t.Parallel()
	addSize := func(path string) string {
		return withColumn(t, path, "size", func(i int, _ []string) string { return fmt.Sprintf("%d.5", i%97) })
	}
	data := addSize(table(t, "binary", 1000, 1))
	this, other := quickModel(t, data, ignoring("size")), quickModel(t, data, ignoring("price"))
	rows := cellsOf(t, addSize(table(t, "binary", 1200, 2)))
	for row, column := range map[int]int{1: 2, 2: 4, 512: 4, 513: 2, 700: 3, 1200: 4} {
		rows[row][column] = "bad"
	}
	in := train.Input{Paths: []string{writeCells(t, rows)}, Options: train.DataOptions{MaxBadRows: 10}}
	got := must(this.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: other}))(t)
	clean := writeCells(t, slices.DeleteFunc(rows, func(row []string) bool { return slices.Contains(row, "bad") }))
	want := evaluated(t, this, clean, train.EvalOptions{Compare: other})
	if got.Rows != 1194 || got.BadRows != 6 || !reflect.DeepEqual(got.Comparison, want.Comparison) {
		t.Errorf("%d rows and %d bad ones: got %+v, want %+v", got.Rows, got.BadRows, got.Comparison, want.Comparison)
	}

	_, err := this.EvaluateWith(t.Context(), train.Input{Paths: []string{table(t, "binary", 50, 3)}}, train.EvalOptions{Compare: other})
	wantFailure(t, err, "bad_data", "with the model ")
}

func TestOnlyModelsThatPredictTheSameAreCompared(t *testing.T) {
	t.Parallel()
	data := withColumn(t, table(t, "binary", 400, 1), "cheap", func(_ int, row []string) string { return fmt.Sprint(row[2][0] == '-') })
	in := train.Input{Paths: []string{data}}
	this := quickModel(t, data, nil)
	both := quickModel(t, data, func(o *train.DataOptions) { o.Label, o.Labels = "", []string{"cheap", "y"} })
	for text, other := range map[string]*train.Predictor{
		"does not have the label y":     quickModel(t, data, func(o *train.DataOptions) { o.Label = "cheap" }),
		"are binary and regression":     quickModel(t, table(t, "regression", 400, 1), nil),
		`tell "true" from "false", and`: quickModel(t, data, func(o *train.DataOptions) { o.Positive = "false" }),
	} {
		_, err := this.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: other})
		wantFailure(t, err, "bad_config", text)
	}
	_, err := both.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: this, Label: "cheap"})
	wantFailure(t, err, "bad_config", "does not have the label cheap")

	var page strings.Builder
	want := evaluated(t, both, data, train.EvalOptions{Compare: both, By: []string{"shop"}, Report: &page}).Metrics.Of("y")
	if got := evaluated(t, this, data, train.EvalOptions{Compare: both}).Comparison.Other; !reflect.DeepEqual(got, want) {
		t.Errorf("one of two labels has %v, want %v", got, want)
	}
	testkit.WantText(t, "the page", page.String(), "Label cheap", "By shop, for the label y", "AUC of y")
}

func TestSomeLabelsAreEvaluatedWithoutTheOthers(t *testing.T) {
	t.Parallel()
	plain := table(t, "binary", 400, 1)
	data := withColumn(t, plain, "size", func(i int, _ []string) string { return fmt.Sprint("s", i%3) })
	data = withColumn(t, data, "cheap", func(_ int, row []string) string { return fmt.Sprint(row[2][0] == '-') })
	model := func(ignore []string, labels ...string) *train.Predictor {
		return quickModel(t, data, func(o *train.DataOptions) { o.Label, o.Labels, o.Ignore = "", labels, ignore })
	}
	three, two := model(nil, "size", "y", "cheap"), model([]string{"size"}, "cheap", "y")
	ofThree, ofTwo := evaluated(t, three, data, train.EvalOptions{}).Metrics, evaluated(t, two, data, train.EvalOptions{}).Metrics

	one := evaluated(t, three, plain, train.EvalOptions{Label: "y", Compare: two, By: []string{"shop"}, Report: new(strings.Builder)})
	if !reflect.DeepEqual(one.Metrics, ofThree.Of("y")) || !reflect.DeepEqual(one.Comparison.Other, ofTwo.Of("y")) {
		t.Errorf("y alone has %v and %v, want %v and %v", one.Metrics, one.Comparison.Other, ofThree.Of("y"), ofTwo.Of("y"))
	}
	shared := evaluated(t, three, data, train.EvalOptions{Compare: two})
	for _, label := range []string{"y", "cheap"} {
		these, others := shared.Metrics.Of(label), shared.Comparison.Other.Of(label)
		if !reflect.DeepEqual(these, ofThree.Of(label)) || !reflect.DeepEqual(others, ofTwo.Of(label)) {
			t.Errorf("%s has %v and %v, want %v and %v", label, these, others, ofThree.Of(label), ofTwo.Of(label))
		}
	}
	testkit.WantText(t, "the note", shared.Notes[0], "of y and cheap alone")
	testkit.WantText(t, "the order", strings.Join(shared.MetricNames(), " "), "loss auc:y ", "entropy:y auc:cheap ")
	_, err := three.EvaluateWith(t.Context(), train.Input{Paths: []string{data}}, train.EvalOptions{Label: "shop"})
	wantFailure(t, err, "bad_config", "predicts size, y and cheap, not shop")
}

func TestTheVerdictMentionsAClearlyWorseCalibration(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 3000, 1)
	var skewed [][]string
	for i, row := range cellsOf(t, data) {
		if row[3] != "false" || i%4 == 0 {
			skewed = append(skewed, row)
		}
	}
	right, high := quickModel(t, data, nil), quickModel(t, writeCells(t, skewed), nil)
	_, sentence, _ := strings.Cut(evaluated(t, high, data, train.EvalOptions{Compare: right}).Comparison.Verdict, ". ")
	testkit.WantText(t, "the verdict", sentence, "The calibration is clearly worse in ")
	testkit.WantText(t, "the opposite verdict", evaluated(t, right, data, train.EvalOptions{Compare: high}).Comparison.Verdict, sentence)
	if verdict := evaluated(
		t,
		right,
		data,
		train.EvalOptions{Compare: right},
	).Comparison.Verdict; strings.Contains(
		verdict,
		"calibration",
	) {
		t.Error(verdict)
	}
}

func TestRetrievalModelsAreComparedUserByUser(t *testing.T) {
	t.Parallel()
	// User u meets only the items that are u modulo 8, which a model must train to find out.
	pairs := func(users, each int, seed uint64) string {
		random, text := rand.New(rand.NewPCG(seed, 9)), "user,item\n"
		for i := range users * each {
			text += fmt.Sprintf("u%d,i%d\n", i%users, i%users%8+8*random.IntN(15))
		}
		return write(t, "pairs.csv", text)
	}
	data, test := pairs(200, 10, 1), pairs(10, 4, 2)
	retrieval := func(epochs int, rate float64) *train.Predictor {
		r := newTrial(t, data)
		r.Config.Data.DataOptions = train.DataOptions{Task: "retrieval", User: "user", Item: "item"}
		r.Config.Train.Epochs, r.Config.Train.LearningRate, r.cluster.Cluster.Workers = epochs, rate, 1
		r.run(t)
		return r.predictor(t)
	}
	this, other := retrieval(15, 0.1), retrieval(1, 1e-6)
	recall := func(p *train.Predictor, path string) float64 {
		return must(p.Evaluate(t.Context(), train.Input{Paths: []string{path}, Exclude: []string{data}}, ""))(t).Metrics["recall_at_20"]
	}
	rows := cellsOf(t, test)
	var sum, squares float64
	for user := range 10 {
		path := writeCells(t, [][]string{rows[0], rows[1+user], rows[11+user], rows[21+user], rows[31+user]})
		difference := recall(this, path) - recall(other, path)
		sum += difference
		squares += difference * difference
	}
	const student9 = 2.2622
	margin := student9 * math.Sqrt((squares-sum*sum/10)/9/10)
	var page strings.Builder
	in := train.Input{Paths: []string{test}, Exclude: []string{data}}
	c := must(this.EvaluateWith(t.Context(), in, train.EvalOptions{Compare: other, Report: &page}))(t).Comparison
	if d := c.Differences["recall_at_20"]; margin == 0 || math.Abs(d.Value-sum/10) > 1e-9 || math.Abs(*d.High-d.Value-margin) > 1e-4 {
		t.Errorf("the difference is %g, up to %g, want %g ± %g", d.Value, *d.High, sum/10, margin)
	}
	testkit.WantText(t, "the page", page.String(), "recall@20", "Pairs left out", c.Verdict)

	ranker := quickModel(t, table(t, "binary", 200, 1), nil)
	for text, options := range map[string]train.EvalOptions{
		"no slices": {By: []string{"user"}}, "no importance": {Importance: true}, "predict different things": {Compare: ranker},
	} {
		_, err := this.EvaluateWith(t.Context(), in, options)
		wantFailure(t, err, "bad_config", text)
	}
	_, err := ranker.Evaluate(t.Context(), in, "")
	wantFailure(t, err, "bad_config", "--exclude is for a retrieval model")
}
