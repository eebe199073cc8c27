package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/train"
)

var threeLabels = []string{"spend", "click", "size"}

// orders writes rows with a binary, a multiclass and a regression label, each of which is missing in a share of them.
func orders(t testing.TB, rows int, missing float64, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 4))
	var text strings.Builder
	text.WriteString("click,shop,item,size,price,spend\n")
	for range rows {
		shop, item, price := random.IntN(4), random.IntN(12), random.NormFloat64()
		labels := []string{
			fmt.Sprint(float64(shop)-1.5+0.5*random.NormFloat64() > 0),
			[]string{"small", "=medium", "large"}[item%3],
			fmt.Sprintf("%.1f", 5000+1000*price+100*random.NormFloat64()),
		}
		for i := range labels {
			if random.Float64() < missing {
				labels[i] = []string{"", "NA"}[random.IntN(2)]
			}
		}
		fmt.Fprintf(&text, "%s,s%d,i%d,%s,%.4f,%s\n", labels[0], shop, item, labels[1], price, labels[2])
	}
	return write(t, "rows.csv", text.String())
}

func newLabelsTrial(t testing.TB, data string, labels ...string) *trial {
	r := newTrial(t, data)
	r.Config.Data.Label, r.Config.Data.Labels = "", labels
	return r
}

func TestEachLabelHasItsOwnTaskMetricsAndPrediction(t *testing.T) {
	test := orders(t, 600, 0.2, 2)
	r := newLabelsTrial(t, orders(t, 6000, 0.4, 1), threeLabels...)
	r.Config.Data.Test, r.Config.Train.MaxEpochs = []string{test}, 10
	result := r.run(t)
	// If a missing label were taken for a 0 or a first class, the estimates would be far too low and the log losses above 0.4.
	for _, m := range []train.Metrics{result.HeldOut, result.Test} {
		if !(m["rmse:spend"] < 180 && m["auc:click"] > 0.94 && m["log_loss:click"] < 0.35 && m["log_loss:size"] < 0.1 && m["loss"] < 0.25) {
			t.Errorf("the metrics are %v", map[string]float64(m))
		}
	}
	if text := result.Test.String(); !strings.Contains(text, "label click: AUC 0.9") || !strings.Contains(text, "; label spend: RMSE 1") {
		t.Errorf("the metrics read %q", text)
	}
	p := r.predictor(t)
	wantLabels := []train.Label{
		{Name: "spend", Task: "regression"},
		{Name: "click", Task: "binary", Classes: []string{"false", "true"}},
		{Name: "size", Task: "multiclass", Classes: []string{"=medium", "large", "small"}},
	}
	if got := p.Labels(); !reflect.DeepEqual(got, wantLabels) {
		t.Errorf("the labels are %v", got)
	}

	table := predictions(t, p, test, "spend")
	const header = "spend spend_prediction click_probability " +
		"size_class size_probability_=medium size_probability_large size_probability_small"
	if got := strings.Join(table[0], " "); got != header {
		t.Errorf("the header is %q", got)
	}
	var squares, labelled float64
	for _, row := range table[1:] {
		if spend, err := strconv.ParseFloat(row[0], 64); err == nil {
			squares += math.Pow(spend-must(strconv.ParseFloat(row[1], 64))(t), 2)
			labelled++
		}
	}
	evaluated := must(p.Evaluate(t.Context(), train.Input{Paths: []string{test}}, ""))(t)
	for _, m := range []train.Metrics{result.Test, evaluated.Metrics} {
		if want := math.Sqrt(squares / labelled); math.Abs(m["rmse:spend"]-want) > 0.01 || evaluated.Rows != 600 {
			t.Errorf("%d rows give %v, and the predictions an RMSE of %v", evaluated.Rows, m, want)
		}
	}

	// No label is a feature of another, so a row scores alike with any labels, with none, and by position.
	bare := must(p.Predict([]string{"shop", "item", "price"}, [][]string{{"s3", "i2", "1"}}))(t)
	for _, row := range [][]string{{"false", "s3", "i2", "small", "1", "7"}, {"s3", "i2", "1"}} {
		if got := must(p.Predict(nil, [][]string{row}))(t); !reflect.DeepEqual(got, bare) {
			t.Errorf("%v gives %v, not %v", row, got, bare)
		}
	}
	if l := bare[0].Labels; math.Abs(l[0].Value-6000) > 250 || l[1].Value < 0.9 || l[2].Class != "large" {
		t.Errorf("the predictions are %v", l)
	}
}

// wantSameInPython compares the Python example's numbers with those of a job's model. The example prints no class.
func wantSameInPython(t *testing.T, r *trial, data string) {
	t.Helper()
	ours := predictions(t, r.predictor(t), data)[1:]
	theirs := python(t, "", "../examples/python/predict.py", r.Out+"/model", data)
	for i, cells := range ours {
		var numbers []float64
		for _, cell := range cells {
			if x, err := strconv.ParseFloat(cell, 64); err == nil {
				numbers = append(numbers, x)
			}
		}
		if !slices.EqualFunc(numbers, theirs[i], func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*max(math.Abs(a), 1) }) {
			t.Fatalf("row %d: %v here and %v there", i, cells, theirs[i])
		}
	}
}

func TestPythonPredictsSeveralLabels(t *testing.T) {
	needPython(t)
	r := newLabelsTrial(t, orders(t, 1000, 0.2, 1), "click", "size", "spend")
	r.Config.Train.Epochs = 2
	r.run(t)
	wantSameInPython(t, r, orders(t, 100, 0.2, 2))
}

func TestASweepRanksSeveralLabelsByTheirJointLoss(t *testing.T) {
	s := newSearch(t, 10, setting("linear", 0.0001), setting("linear", 0.3))
	data := &s.Job.Config.Data
	data.Train, data.Label, data.Labels = []string{orders(t, 3000, 0.2, 1)}, "", threeLabels
	if err := s.try(t.Context()); err != nil {
		t.Fatal(err)
	}
	// A model that has learned nothing is about as good as a constant guess, whatever the labels' units.
	best, idle := s.ranking[0], s.ranking[1]
	if best.Index != 1 || best.Loss != best.HeldOut["loss"] || best.HeldOut["auc:click"] < 0.9 || math.Abs(idle.Loss-1) > 0.1 {
		t.Errorf("the ranking is %+v", s.ranking)
	}
}

func TestOneOfLabelsIsALabel(t *testing.T) {
	data := table(t, "binary", 500, 1)
	var models []string
	for _, r := range []*trial{newTrial(t, data), newLabelsTrial(t, data, "y")} {
		r.Config.Train.Epochs, r.Config.Train.Mode = 1, "sync"
		r.run(t)
		models = append(models, string(must(os.ReadFile(r.Out+"/model/model.json"))(t)))
	}
	if models[0] != models[1] {
		t.Errorf("data.label gives\n%s\nand data.labels\n%s", models[0], models[1])
	}
}

func TestWhatIsStatedOfSeveralLabels(t *testing.T) {
	text := "x,state,income,stars,kind\n"
	for i := range 120 {
		state := []string{"Never married", "Divorced", `"Married, apart"`}[i%3]
		income := []string{"<=50K", "<=50K", ">50K"}[i%4%3]
		text += fmt.Sprintf("v%d,%s,%s,%d,%s\n", i%7, state, income, i%5, []string{"a", "b", "Divorced"}[i%3])
	}
	data := write(t, "rows.csv", text)
	for _, c := range []struct{ labels, positive, want string }{
		{"state,income", "", "multiclass, binary >50K"},
		{"state,income", "never married", "binary Never married, binary >50K"},
		{"2,3", "2=Never married", "binary Never married, binary >50K"},
		{"state,income", "Married, apart", "binary Married, apart, binary >50K"},
		{"state,income", "<=50K", "multiclass, binary <=50K"},
		{"income,state", "state=Divorced, income=<=50K", "binary <=50K, binary Divorced"},
		{"stars=multiclass,income", "", "multiclass, binary >50K"},
		{"stars,income", "", "regression, binary >50K"},
		{"state,kind", "Divorced", "data.positive: the columns state, kind all hold"},
		{"state,income", "Widowed", "data.positive: no column of data.labels holds"},
		{"state,income", "income=Divorced", "data.positive: \"Divorced\" must be one of several labels, and column income"},
		{"state,income", "state=Divorced,Never married", "two positive labels"},
		{"stars=regression,income", "stars=1", "data.positive: applies only to a binary task"},
		{"state,2", "", "data.labels: two of them are called"},
		{"state,wage", "", "data.labels: there is no column"},
	} {
		in := train.Input{Paths: []string{data}}
		in.Options.Labels, in.Options.Positive = strings.Split(c.labels, ","), c.positive
		found, err := train.Inspect(t.Context(), in)
		got := fmt.Sprint(err)
		if err == nil {
			var tasks []string
			for _, label := range found.Labels {
				switch label.Task {
				case "binary":
					tasks = append(tasks, "binary "+label.Classes[1])
				default:
					tasks = append(tasks, label.Task)
				}
			}
			got = strings.Join(tasks, ", ")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %q: got %q, want %q", c.labels, c.positive, got, c.want)
		}
	}
}

func TestAStrayLabelAmongSeveralIsABadRow(t *testing.T) {
	rows := string(must(os.ReadFile(orders(t, 400, 0.1, 1)))(t))
	for row, want := range map[string]string{"maybe,s1,i1,small,1,5": "in column click", "true,s1,i1,small,1,much": "column spend holds"} {
		r := newLabelsTrial(t, write(t, "rows.csv", rows+row+"\n"), threeLabels...)
		wantFailure(t, r.try(t.Context()), "bad_row", want)
	}
}

func TestAColumnThatGivesOneOfSeveralLabelsAwayIsNamed(t *testing.T) {
	in := train.Input{Paths: []string{orders(t, 600, 0.3, 1)}}
	in.Options.Labels, in.Options.Ignore = []string{"click", "size"}, []string{"spend"}
	for _, c := range must(train.Inspect(t.Context(), in))(t).Columns {
		if leaks := strings.Contains(fmt.Sprint(c.Notes), "likely leak"); leaks != (c.Name == "item") {
			t.Errorf("column %s has the notes %q", c.Name, c.Notes)
		}
	}
}

func TestSeveralLabelsResumeAndWarmStartInBundles(t *testing.T) {
	data := orders(t, 12_000, 0.3, 1)
	newJob := func() *trial {
		r := newLabelsTrial(t, data, threeLabels...)
		r.Config.Data.ShuffleBytes, r.Config.Data.Test, r.Config.Data.Positive = 128<<10, []string{data}, "click=false"
		r.Config.Train.Epochs, r.Config.Train.Mode = 1, "sync"
		return r
	}
	first := newJob()
	before := first.run(t).Test
	if before["auc:click"] < 0.94 || before["accuracy:size"] < 0.99 {
		t.Errorf("the metrics are %v", before)
	}
	first.Config.Data.Labels = []string{"click", "spend", "size"}
	wantFailure(t, first.try(t.Context()), "incompatible_resume", "data.labels")

	for want, change := range map[string]func(*train.Data){
		"cannot gain or lose a label":        func(d *train.Data) { d.Labels = d.Labels[1:] },
		"in that order":                      func(d *train.Data) { d.Labels = []string{"click", "spend", "size"} },
		"give data.labels or neither":        func(d *train.Data) { d.Label, d.Labels = "click", nil },
		"not the saved model's positive":     func(d *train.Data) { d.Positive = "true" },
		"task for size is multiclass":        func(d *train.Data) { d.Labels = []string{"spend", "click", "size=binary"} },
		"has column shop as categorical":     func(d *train.Data) { d.Labels = []string{"spend", "2", "size"} },
		"column size is the model's label":   func(d *train.Data) { d.Labels, d.Ignore = nil, []string{"size"} },
		"give either it or data.label":       func(d *train.Data) { d.Label = "click" },
		"data.labels: at most 64 columns":    func(d *train.Data) { d.Labels = slices.Repeat([]string{"click"}, 65) },
		"task for spend is regression, not ": func(d *train.Data) { d.Task = "binary" },
	} {
		r := newJob()
		r.Config.Train.InitFrom = first.Out
		change(&r.Config.Data)
		wantFailure(t, r.try(t.Context()), "bad_config", want)
	}
	next := newJob()
	next.Config.Train.InitFrom = first.Out
	if after := next.run(t).Test; !(after["loss"] < before["loss"]) {
		t.Errorf("a warm start took the loss from %v to %v", before["loss"], after["loss"])
	}
}
