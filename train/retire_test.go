package train_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

// without copies a table, less one of its columns.
func without(t *testing.T, path string, column int) string {
	var text strings.Builder
	for line := range strings.Lines(string(must(os.ReadFile(path))(t))) {
		cells := strings.Split(line, ",")
		text.WriteString(strings.Join(append(cells[:column], cells[column+1:]...), ","))
	}
	return write(t, "fewer.csv", text.String())
}

func TestARetiredColumnLeavesTheOtherWeightsInPlace(t *testing.T) {
	t.Parallel()
	// Columns are ordered by name, so the first and the last field, the first number and the vector go.
	var text strings.Builder
	text.WriteString("a,b,c,d,e,v,y\n")
	for i := range 300 {
		fmt.Fprintf(&text, "a%d,%d,%d,d%d,e%d,%d.5|%d.5,%d\n", i%2, i%5, i%7, i%3, i%4, i%2, i%3, (i%5+i%7+i%3+i%2)%3)
	}
	data := write(t, "rows.csv", text.String())
	for _, kind := range []string{"linear", "fm", "mlp", "deepfm"} {
		old := newTrial(t, data)
		old.Config.Model.Type, old.Config.Train.Epochs = kind, 2
		old.run(t)
		r := newTrial(t, without(t, data, 0))
		r.Config.Train.InitFrom, r.Config.Train.Epochs, r.Config.Train.LearningRate = old.Out, 1, 1e-30
		// The new file lacks a, and its first column is b.
		r.Config.Data.Ignore = []string{"A", "1", "e", "v"}
		r.run(t)
		got := must(r.predictor(t).Predict([]string{"c", "d"}, [][]string{{"3", "d1"}}))(t)[0].Probabilities
		// An unseen category and a missing number add nothing to a score.
		row := []string{"new", "", "3", "d1", "new", ""}
		want := must(old.predictor(t).Predict(strings.Split("a,b,c,d,e,v", ","), [][]string{row}))(t)[0].Probabilities
		for class := range want {
			if math.Abs(got[class]-want[class]) > 1e-5 {
				t.Errorf("%s gives %v, and the earlier model without those columns %v", kind, got, want)
			}
		}
	}
}

func TestOneSetOfOptionsServesDayAfterDay(t *testing.T) {
	t.Parallel()
	options := train.DataOptions{
		Label: "4", Ignore: []string{"item"}, Categorical: []string{"shop"}, Numeric: []string{"3"}, Buckets: 8, Delimiter: ",",
	}
	earlier := ""
	for day := range uint64(3) {
		r := newTrial(t, table(t, "binary", 200, day))
		r.Config.Data.DataOptions, r.Config.Train.InitFrom, r.Config.Train.Epochs = options, earlier, 1
		if day == 0 {
			r.Config.Data.Ignore = nil
		}
		r.run(t)
		earlier = r.Out
		in := train.Input{Paths: r.Config.Data.Train, Options: r.Config.Data.DataOptions}
		must(r.predictor(t).Evaluate(t.Context(), in, ""))(t)
		if day == 1 {
			r.Config.Data.Ignore = nil
			wantFailure(t, r.try(t.Context()), fault.Incompatible, "data.ignore")
		}
	}
}

func TestAColumnThatCannotBeRetiredIsRefused(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 200, 1)
	old := newTrial(t, data)
	old.Config.Model.Type, old.Config.Train.Epochs = "mf", 1
	old.run(t)
	for columns, cause := range map[string]string{
		"shop": "mf cannot do without", "y": "the model's label", "shoq": `no column "shoq"`, "shop,item,price": "no column to learn from",
	} {
		r := newTrial(t, data)
		r.Config.Train.InitFrom, r.Config.Data.Ignore = old.Out, strings.Split(columns, ",")
		wantFailure(t, r.try(t.Context()), fault.BadConfig, cause)
	}
}

func TestBucketsAreCheckedAgainstAModelThatDoesNotRecordThem(t *testing.T) {
	t.Parallel()
	old := newTrial(t, table(t, "binary", 300, 1))
	old.Config.Train.Epochs = 1
	old.run(t)
	path := old.Out + "/model/model.json"
	text, older, recorded := strings.Cut(string(must(os.ReadFile(path))(t)), `"buckets": 16,`)
	if err := os.WriteFile(path, []byte(text+older), 0o666); err != nil || !recorded {
		t.Fatalf("got %v, and the number was recorded: %v", err, recorded)
	}
	for buckets, agrees := range map[int]bool{4: false, 15: false, 16: true, 32: false} {
		in := train.Input{Paths: old.Config.Data.Train, Options: train.DataOptions{Buckets: buckets}}
		if _, err := old.predictor(t).Evaluate(t.Context(), in, ""); (err == nil) != agrees {
			t.Errorf("%d buckets gave %v", buckets, err)
		}
	}
}
