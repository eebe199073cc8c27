package train_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// tellingColumns names a column of each kind, each of which gives away the label y. The columns shop, item, price and tags are noise.
var tellingColumns = []string{"category", "amount", "date", "list", "pairs", "vector"}

// dayOf writes a table with the given columns. A name that ends in ? is left empty.
func dayOf(t *testing.T, columns ...string) string {
	random := rand.New(rand.NewPCG(1, 1))
	lines := []string{strings.ReplaceAll(strings.Join(columns, ","), "?", "")}
	for range 400 {
		y, n := random.IntN(2), random.IntN(1000)
		cells := map[string]string{
			"y": fmt.Sprint(y), "z": fmt.Sprint(n % 2), "shop": fmt.Sprint("s", n%7), "item": fmt.Sprint("i", n%11),
			"price": fmt.Sprintf("%d.5", n%100), "tags": fmt.Sprintf("t%d|t%d", n%3, n%5+3), "wide": fmt.Sprint("w", n%37),
			"category": fmt.Sprint("c", y+2*(n%3)), "amount": fmt.Sprintf("%d.%03d", y, n), "list": fmt.Sprintf("k%d|l%d", n%4, y),
			"date": fmt.Sprintf("202%d-03-%02dT%02d:00:00", y, 1+n%28, n%24), "vector": fmt.Sprintf("0.%03d|%d.5|0.25", n, y),
			"pairs": fmt.Sprintf("a:%d.5|b%d:1.5", n%3, y), "history": fmt.Sprintf("i%d|i%d", y, 2+n%9),
		}
		var line []string
		for _, column := range columns {
			line = append(line, cells[column])
		}
		lines = append(lines, strings.Join(line, ","))
	}
	return write(t, "day.csv", strings.Join(lines, "\n")+"\n")
}

// goOn returns a warm start.
func goOn(t *testing.T, from, data string, epochs int) *trial {
	r := newTrial(t, data)
	r.Config.Train.InitFrom, r.Config.Train.Epochs = from, epochs
	return r
}

// standStill returns a warm start whose model has the weights that it starts with.
func standStill(t *testing.T, from, data string) *trial {
	r := goOn(t, from, data, 1)
	// No new key gets a row, whose random start would count.
	r.Config.Train.LearningRate, r.Config.Model.AdmitAfter = 1e-30, 1e6
	return r
}

func firstDay(t *testing.T, kind string, columns ...string) *trial {
	r := newTrial(t, dayOf(t, columns...))
	r.Config.Model.Type, r.Config.Train.Epochs = kind, 2
	return r
}

func TestAddedColumnsChangeNothingAtTheStart(t *testing.T) {
	t.Parallel()
	data := dayOf(t, slices.Concat(tellingColumns, []string{"shop", "wide", "item", "price", "tags", "y"})...)
	for i, kind := range []string{"linear", "fm", "mf", "mlp", "deepfm", "deepfm"} {
		// The last model has no numbers and no list, so it gains whole parameters.
		old := firstDay(t, kind, []string{"y", "shop", "item", "price", "tags"}[:5-i/5*2]...)
		old.Config.Model.ShardAbove = int64(i % 2)
		old.run(t)
		r := standStill(t, old.Out, data)
		r.run(t)
		r.wantNote(t, "added to the earlier model: category, amount, date, list, pairs, vector", carried,
			"date: date", "map", "vector of 3")
		if off := scoreGap(t, old.Out, r.Out, data); off > 1e-6 {
			t.Errorf("%s is off by %g", kind, off)
		}
	}
}

func TestEveryKindOfColumnIsLearnedOnceAdded(t *testing.T) {
	t.Parallel()
	// It has nothing but the first layer to learn a column with, and the weights there start at 0.
	old := firstDay(t, "mlp", "shop", "price", "y")
	old.run(t)
	for _, column := range tellingColumns {
		r := goOn(t, old.Out, dayOf(t, column, "shop", "y"), 25)
		r.Config.Data.Ignore, r.Config.Data.Test = []string{"price"}, r.Config.Data.Train
		if auc := r.run(t).Test["auc"]; auc < 0.97 {
			t.Errorf("the AUC with %s is %v", column, auc)
		}
		r.wantNote(t, "added to the earlier model: "+column, "retired from the earlier model: price")
	}
}

func TestEarlyStoppingNeverDropsAnAddedColumn(t *testing.T) {
	t.Parallel()
	old := firstDay(t, "linear", "shop", "y")
	old.run(t)
	// Every epoch makes these rows worse.
	opposite := strings.NewReplacer(",0\n", ",1\n", ",1\n", ",0\n").Replace(testkit.ReadText(dayOf(t, "shop", "category", "y")))
	r := goOn(t, old.Out, dayOf(t, "shop", "category", "y"), 0)
	r.Config.Data.Validation, r.Config.Data.Test = []string{write(t, "opposite.csv", opposite)}, r.Config.Data.Train
	if result := r.run(t); result.BestEpoch != 1 || result.Test["auc"] != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestWhichIgnoredColumnsComeBack(t *testing.T) {
	t.Parallel()
	first := firstDay(t, "fm", "shop", "category", "amount?", "list", "y")
	first.Config.Data.Ignore = []string{"list"}
	first.run(t)
	data := dayOf(t, "shop", "category", "amount", "list", "item", "y")
	second := goOn(t, first.Out, data, 1)
	second.Config.Data.Ignore = []string{"category", "item"}
	second.run(t)
	second.wantNote(t, "added to the earlier model: amount\n", "retired from the earlier model: category")

	third := goOn(t, second.Out, data, 1)
	third.run(t)
	if notes := strings.Join(third.notes, "\n"); strings.Contains(notes, "added") {
		t.Errorf("a column that was left out on purpose is back:\n%s", notes)
	}
	fourth := standStill(t, third.Out, data)
	fourth.Config.Data.Categorical, fourth.Config.Data.Lists = []string{"category"}, []string{"list"}
	fourth.run(t)
	fourth.wantNote(t, "added to the earlier model: category, list")
	if off := scoreGap(t, third.Out, fourth.Out, data); off > 1e-6 {
		t.Errorf("the rows of a retired column have come back with it: off by %g", off)
	}
}

func TestAColumnThatHasVanishedIsNotRetiredUnasked(t *testing.T) {
	t.Parallel()
	old := firstDay(t, "fm", "shop", "item", "y")
	old.run(t)
	wantFailure(t, goOn(t, old.Out, dayOf(t, "shop", "category", "y"), 1).try(t.Context()), "bad_data", "retire it: --ignore item")
}

func TestAFileWithoutAHeaderIsReadInTheNewOrder(t *testing.T) {
	t.Parallel()
	old := firstDay(t, "fm", "shop", "item", "y")
	old.run(t)
	data := dayOf(t, "wide", "shop", "category", "item", "y")
	r := goOn(t, old.Out, data, 3)
	r.run(t)
	_, rows, _ := strings.Cut(testkit.ReadText(data), "\n")
	loss := func(path string) float64 {
		return must(r.predictor(t).Evaluate(t.Context(), train.Input{Paths: []string{path}}, ""))(t).Metrics["log_loss"]
	}
	if named, bare := loss(data), loss(write(t, "bare.csv", rows)); named != bare || named == 0 {
		t.Errorf("the loss is %v with a header, and %v without", named, bare)
	}
}

func TestAColumnIsAddedFromSomeFilesOrFromFolders(t *testing.T) {
	t.Parallel()
	old := firstDay(t, "fm", "shop", "item", "y")
	old.run(t)
	folder := t.TempDir()
	for name, path := range map[string]string{
		"land=de": dayOf(t, "shop", "item", "y"), "land=fr": dayOf(t, "shop", "item", "category", "y"),
	} {
		testkit.NoError(t, os.CopyFS(filepath.Join(folder, name), os.DirFS(filepath.Dir(path))))
	}
	r := goOn(t, old.Out, folder, 1)
	r.run(t)
	r.wantNote(t, "added to the earlier model: ", "land", "category")
}

func TestLibffmGainsAField(t *testing.T) {
	t.Parallel()
	old := newTrial(t, write(t, "a.ffm", strings.Repeat("0 0:1:1 1:2:1\n1 0:1:1 1:2:1\n", 50)))
	old.Config.Train.Epochs = 1
	old.run(t)
	r := goOn(t, old.Out, write(t, "b.ffm", strings.Repeat("0 0:1:1 1:2:1 2:3:1\n1 0:1:1 1:2:1 2:4:1\n", 50)), 2)
	r.Config.Data.Test = r.Config.Data.Train
	if auc := r.run(t).Test["auc"]; auc != 1 {
		t.Errorf("the AUC is %v", auc)
	}
}

func TestAnAddedHistorySharesTheEarlierItems(t *testing.T) {
	t.Parallel()
	old := firstDay(t, "linear", "shop", "item", "y")
	old.run(t)
	r := goOn(t, old.Out, dayOf(t, "history", "shop", "item", "y"), 1)
	r.Config.Data.Shares = []string{"history=item"}
	r.run(t)
	testkit.WantText(t, "the model", testkit.ReadText(r.Out+"/model/model.json"), `"space": "item"`)
	r.wantNote(t, "list (shares the values of item): history")

	wrong := goOn(t, old.Out, r.Config.Data.Train[0], 1)
	wrong.Config.Data.Shares = []string{"item=history"}
	wantFailure(t, wrong.try(t.Context()), fault.BadConfig, "data.shares")
}

func TestAModelOfTheReleaseGainsAColumnAndItsState(t *testing.T) {
	t.Parallel()
	const release = "../integration/testdata/releases/v0.1/"
	var text strings.Builder
	for line := range strings.Lines(testkit.ReadText(release + "train.csv")) {
		text.WriteString(map[byte]string{'c': "hint,", '0': "no,", '1': "yes,"}[line[0]] + line)
	}
	data := write(t, "more.csv", text.String())
	still, r := standStill(t, release+"finished", data), goOn(t, release+"finished", data, 5)
	still.Config.Data.Label, r.Config.Data.Label, r.Config.Data.Test = "", "", []string{data}
	still.run(t)
	still.wantNote(t, "added to the earlier model: hint", carried)
	if off := scoreGap(t, release+"finished", still.Out, data); off > 1e-6 {
		t.Errorf("off by %g", off)
	}
	if auc := r.run(t).Test["auc"]; auc < 0.97 {
		t.Errorf("the AUC is %v", auc)
	}
	// The release must refuse the new field, whose rules it does not know.
	testkit.WantText(t, "the model", testkit.ReadText(r.Out+"/model/model.json"), `"untyped": true`, "\"encoding\": {\n  \"version\": 2")
}

func TestOtherTasksGainAColumn(t *testing.T) {
	t.Parallel()
	for note, options := range map[string]train.DataOptions{
		"added to the earlier model: category, tags, price": {Labels: []string{"z", "y"}},
		"the item's has tags, wide":                         {Task: "retrieval", User: "shop", Item: "wide"},
	} {
		old := firstDay(t, "", "shop", "y", "wide", "z")
		old.Config.Data.DataOptions = options
		old.run(t)
		// The tags are now those of the item.
		var text strings.Builder
		for line := range strings.Lines(testkit.ReadText(dayOf(t, "category", "shop", "y", "wide", "price", "z"))) {
			cells := strings.Split(line, ",")
			tags := strings.Replace("of-"+cells[3], "of-wide", "tags", 1)
			text.WriteString(strings.Join(slices.Insert(cells, 3, tags), ","))
		}
		r := goOn(t, old.Out, write(t, "more.csv", text.String()), 1)
		r.Config.Data.DataOptions = train.DataOptions{}
		r.run(t)
		r.wantNote(t, note, carried)
	}
}
