package train_test

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/saved"
)

// quickModel trains a linear model for a few epochs.
func quickModel(t *testing.T, data string, change func(*train.DataOptions)) *train.Predictor {
	r := newTrial(t, data)
	r.Config.Model.Type, r.Config.Train.Epochs, r.cluster.Cluster.Workers = "linear", 3, 1
	if change != nil {
		change(&r.Config.Data.DataOptions)
	}
	r.run(t)
	return r.predictor(t)
}

func ignoring(column string) func(*train.DataOptions) {
	return func(o *train.DataOptions) { o.Ignore = []string{column} }
}

func evaluated(t *testing.T, p *train.Predictor, path string, options train.EvalOptions) *train.Evaluation {
	t.Helper()
	return must(p.EvaluateWith(t.Context(), train.Input{Paths: []string{path}}, options))(t)
}

func cellsOf(t *testing.T, path string) [][]string {
	return must(csv.NewReader(strings.NewReader(testkit.ReadText(path))).ReadAll())(t)
}

func writeCells(t testing.TB, rows [][]string) string {
	var text strings.Builder
	testkit.NoError(t, csv.NewWriter(&text).WriteAll(rows))
	return write(t, "rows.csv", text.String())
}

// withColumn copies a file with one more column.
func withColumn(t *testing.T, path, name string, cell func(i int, row []string) string) string {
	rows := cellsOf(t, path)
	rows[0] = append(rows[0], name)
	for i, row := range rows[1:] {
		rows[i+1] = append(row, cell(i, row))
	}
	return writeCells(t, rows)
}

func TestEachColumnHasItsOwnSlicesAndRangesHoldTheirRows(t *testing.T) {
	t.Parallel()
	p := quickModel(t, table(t, "binary", 1000, 1), nil)
	data := withColumn(t, table(t, "binary", 1000, 2), "user", func(i int, _ []string) string { return fmt.Sprint(i / 10) })
	data = withColumn(t, data, "day, local", func(i int, _ []string) string { return fmt.Sprintf("%02d/%02d/2024", 1+i%28, 1+i/100) })
	data = withColumn(t, data, "size", func(i int, _ []string) string {
		return cmp.Or(map[int]string{0: "NA", 1: " ", 2: "huge"}[i], fmt.Sprintf("%d.5", i))
	})
	data = withColumn(t, data, "age", func(i int, _ []string) string { return fmt.Sprint(i / 10) })
	by := []string{"shop,price", "user", "day, local", "size", "shop"}
	e := evaluated(t, p, data, train.EvalOptions{By: by, Ranges: []string{"age"}})
	var got []string
	for _, column := range e.SlicesByColumn() {
		var rows int64
		for _, s := range column {
			rows += s.Rows
		}
		got = append(got, fmt.Sprintf("%s %d %d", column[0].Column, len(column), rows))
	}
	want := []string{"shop 4 1000", "price 10 1000", "user 100 1000", "day, local 10 1000", "size 12 1000", "age 10 1000"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	months, sizes := e.SlicesByColumn()[3], e.SlicesByColumn()[4]
	if months[1].Value != "2024-02" || sizes[1].Value != "100 to under 200" || sizes[10].Rows != 2 || sizes[11].Value != "huge" {
		t.Errorf("the months are %v, and the sizes %v", months, sizes)
	}
	rows := cellsOf(t, data)
	alone := evaluated(t, p, writeCells(t, append(rows[:1:1], rows[101:201]...)), train.EvalOptions{})
	if !reflect.DeepEqual(months[1].Metrics, alone.Metrics) || !reflect.DeepEqual(sizes[1].Metrics, alone.Metrics) {
		t.Errorf("the slices have %v and %v, and their rows alone %v", months[1].Metrics, sizes[1].Metrics, alone.Metrics)
	}
	if each := must(p.Evaluate(t.Context(), train.Input{Paths: []string{data}}, "size"))(t); len(each.Slices) != 1000 {
		t.Errorf("Evaluate gave %d slices, and not one for each value", len(each.Slices))
	}
}

func TestIDsHaveASliceEachWhateverTheirColumnIsCalled(t *testing.T) {
	t.Parallel()
	// The model has a key for each value of a and b, and never sees c.
	add := func(path string, each int) string {
		path = withColumn(t, path, "a", func(i int, _ []string) string { return fmt.Sprint(i / each) })
		return withColumn(t, path, "b", func(i int, _ []string) string { return fmt.Sprintf("%d.5", i/each) })
	}
	p := quickModel(t, add(table(t, "binary", 1000, 1), 10), func(o *train.DataOptions) { o.Categorical = []string{"b"} })
	data := withColumn(t, add(table(t, "binary", 100, 2), 1), "c", func(i int, _ []string) string { return fmt.Sprint(i / 2) })
	e := evaluated(t, p, data, train.EvalOptions{By: []string{"a,b,c"}})
	for i, column := range []string{"a", "b", "c"} {
		want := must(p.Evaluate(t.Context(), train.Input{Paths: []string{data}}, column))(t).Slices
		if got := e.SlicesByColumn()[i]; len(got) < 50 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s has %d slices, and %d values", column, len(got), len(want))
		}
	}
	e = evaluated(t, p, data, train.EvalOptions{Ranges: []string{"a,b,c"}, EachValue: true})
	if len(e.Slices) != 30 || e.Slices[1].Value != "10 to under 20" || e.Slices[1].Rows != 10 {
		t.Errorf("the ranges are %v", e.Slices)
	}
	_, err := p.EvaluateWith(t.Context(), train.Input{Paths: []string{data}}, train.EvalOptions{Ranges: []string{"shop"}})
	wantFailure(t, err, "bad_config", "holds no numbers or dates")
}

func TestSwappingAColumnIsTheSameAsSwappingItsCells(t *testing.T) {
	t.Parallel()
	vector := func(i int, _ []string) string { return fmt.Sprintf("[%d.25, 0.%d, -1.5]", i%7, i) }
	data := withColumn(t, everyKind(t, 2, 1), "vector", vector)
	r := newTrial(t, data)
	r.Config.Train.Epochs = 1
	r.run(t)
	model := must(saved.Open(t.Context(), r.Out))(t)
	defer model.Close()
	enc, rows := model.Encoding, cellsOf(t, data)
	if len(enc.Inputs()) != len(rows[0])-1 || len(enc.Vectors) != 1 {
		t.Fatalf("the inputs are %v, and the vectors %v", enc.Inputs(), enc.Vectors)
	}
	for _, input := range enc.Inputs() {
		column := slices.Index(rows[0], input.Name)
		got := enc.NewRows(0)
		var swapped [][]string
		for i := 1; i < 50; i++ {
			row, donor := must(dataset.Encode(enc, rows[0], rows[i:i+1]))(t), must(dataset.Encode(enc, rows[0], rows[i+1:i+2]))(t)
			got.AppendSwapped(row, donor, input)
			swapped = append(swapped, slices.Concat(rows[i][:column], rows[i+1][column:column+1], rows[i][column+1:]))
		}
		if want := must(dataset.Encode(enc, rows[0], swapped))(t); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", input.Name, got, want)
		}
	}
}

func TestImportanceIsWhatAShuffledFileLosesEvenIfTheFileIsSorted(t *testing.T) {
	t.Parallel()
	p := quickModel(t, table(t, "binary", 2000, 1), nil)
	// The file is larger than the sample, and sorted by its label and then by shop.
	rows := cellsOf(t, table(t, "binary", 80_000, 2))
	slices.SortStableFunc(rows[1:], func(a, b []string) int { return cmp.Or(cmp.Compare(a[3], b[3]), cmp.Compare(a[0], b[0])) })
	e := evaluated(t, p, writeCells(t, rows), train.EvalOptions{Importance: true})
	if got := e.Importance; got.Rows != 50_000 || len(got.Columns) != 3 || got.Columns[2].Name != "item" {
		t.Fatalf("%+v", got)
	}
	for _, c := range e.Importance.Columns[:2] {
		column := slices.Index(rows[0], c.Name)
		shuffled := [][]string{rows[0]}
		for i, donor := range rand.New(rand.NewPCG(1, 1)).Perm(len(rows) - 1) {
			shuffled = append(shuffled, slices.Clone(rows[i+1]))
			shuffled[i+1][column] = rows[donor+1][column]
		}
		after := evaluated(t, p, writeCells(t, shuffled), train.EvalOptions{}).Metrics
		wanted := map[string]float64{"auc": e.Metrics["auc"] - after["auc"], "log_loss": after["log_loss"] - e.Metrics["log_loss"]}
		for name, want := range wanted {
			got := c.Worsening[name]
			if width := *got.High - *got.Low; math.Abs(got.Value-want) > width || width > want/8 {
				t.Errorf("%s worsens %s by %g (%g to %g), want %g", c.Name, name, got.Value, *got.Low, *got.High, want)
			}
		}
	}
}

func TestAReportWorksForEveryTaskAndAnyNumberOfRows(t *testing.T) {
	t.Parallel()
	for task, curves := range map[string]int{"binary": 4, "multiclass": 8, "regression": 2} {
		data := table(t, task, 300, 1)
		p := quickModel(t, data, nil)
		for _, rows := range []int{1, 2, 7, 300} {
			path := writeCells(t, cellsOf(t, data)[:rows+1])
			var page, again strings.Builder
			e := evaluated(t, p, path, train.EvalOptions{By: []string{"price"}, Compare: p, Report: &page})
			evaluated(t, p, path, train.EvalOptions{By: []string{"price"}, Compare: p, Report: &again})
			if text := page.String(); text != again.String() || strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
				t.Errorf("%s, %d rows: the page varies, or has a figure that is not finite:\n%s", task, rows, text)
			}
			if rows == 300 && len(e.Curves) != curves || len(e.Importance.Columns) != 3 || e.Comparison.Better != "" {
				t.Errorf("%s, %d rows: %d curves, %+v, %+v", task, rows, len(e.Curves), e.Importance, e.Comparison)
			}
		}
	}
}

func TestLibsvmHasAReportButNoImportance(t *testing.T) {
	t.Parallel()
	data := documents(t, 200, 1)
	p := quickModel(t, data, nil)
	_, err := p.EvaluateWith(t.Context(), train.Input{Paths: []string{data}}, train.EvalOptions{Importance: true, Report: io.Discard})
	wantFailure(t, err, "bad_config", "libsvm data has no columns to shuffle")
	var page strings.Builder
	evaluated(t, p, data, train.EvalOptions{Report: &page})
	testkit.WantText(t, "the page", page.String(), "libsvm data has no columns to shuffle", "ROC")
}
