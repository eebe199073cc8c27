package train_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

func TestAModelRemembersItsDecimalMark(t *testing.T) {
	t.Parallel()
	text := "shop;price;y\n"
	for i := range 400 {
		text += fmt.Sprintf("s%d;%d,5;%d\n", i%3, i*7%2000, i*7%2000)
	}
	r := newTrial(t, write(t, "german.csv", text))
	r.Config.Model.Type, r.Config.Train.Epochs = "linear", 2
	r.run(t)
	p := r.predictor(t)
	got := must(p.Predict([]string{"shop", "price"}, [][]string{{"s1", "1,382"}, {"s1", "1,3820"}, {"s1", "1.382"}, {"s1", "1382"}}))(t)
	if got[0].Value != got[1].Value || got[2].Value != got[3].Value || got[0].Value == got[2].Value {
		t.Errorf("rows: %v", got)
	}
	// The last file shows a mark of its own.
	for rows, want := range map[string]float64{"s1;1.382\n": got[3].Value, "s1;1,382\n": got[1].Value, "s1;1.382\ns1;2.5\n": got[1].Value} {
		cell := predictions(t, p, write(t, "new.csv", "shop;price\n"+rows))[1][0]
		if x := must(strconv.ParseFloat(cell, 64))(t); math.Abs(x-want) > 0.01 {
			t.Errorf("%q scored %v, want %v", rows, x, want)
		}
	}
}

func TestASavedModelReadsFiles(t *testing.T) {
	t.Parallel()
	old := trained(t, "binary")
	p := old.predictor(t)
	if got := p.Classes(); !slices.Equal(got, []string{"false", "true"}) {
		t.Errorf("the classes are %q", got)
	}
	t.Run("a row of empty cells keeps its place", func(t *testing.T) {
		got := predictions(t, p, write(t, "new.csv", "shop,item,price\ns1,i1,0.5\n,,\n\ns2,i2,1.5\n"), "shop")
		if len(got) != 4 || got[2][0] != "" || got[3][0] != "s2" {
			t.Errorf("got %q", got)
		}
	})
	in := train.Input{Paths: []string{write(t, "odd.csv", "shop,item,price,y\ns1,i1,0.5,true\ns2,i2,unknown,false\n")}}
	t.Run("with more words for missing", func(t *testing.T) {
		in.Options = train.DataOptions{Missing: []string{"unknown"}, Label: "Y", Positive: "1"}
		must(p.Evaluate(t.Context(), in, ""))(t)
		r := newTrial(t, in.Paths[0])
		r.Config.Data.DataOptions, r.Config.Train.InitFrom, r.Config.Train.Epochs = in.Options, old.Out, 1
		r.run(t)
		if _, err := p.Predict(nil, [][]string{{"s1", "i1", "unknown"}}); err == nil {
			t.Error("the word has stayed with the model")
		}
	})
	t.Run("but for no other target", func(t *testing.T) {
		for key, options := range map[string]train.DataOptions{"data.label": {Label: "shop"}, "data.positive": {Positive: "false"}} {
			in.Options = options
			_, err := p.Evaluate(t.Context(), in, "")
			wantFailure(t, err, fault.BadConfig, key)
			r := newTrial(t, in.Paths[0])
			r.Config.Data.DataOptions, r.Config.Train.InitFrom = options, old.Out
			wantFailure(t, r.try(t.Context()), fault.BadConfig, key)
		}
	})
}

func TestAWarmStartResumesAfterItsModelHasMoved(t *testing.T) {
	t.Parallel()
	old, moved := trained(t, "binary"), filepath.Join(t.TempDir(), "moved")
	r := newTrial(t, table(t, "binary", 100, 2))
	r.Config.Train.InitFrom, r.Config.Train.Epochs = old.Out, 1
	r.run(t)
	if err := os.Rename(old.Out, moved); err != nil {
		t.Fatal(err)
	}
	r.Config.Train.InitFrom = r.Out
	wantFailure(t, r.try(t.Context()), fault.Incompatible, "holds another model")
	r.Config.Train.InitFrom, r.Config.Train.Epochs = moved, 2
	r.run(t)
	if len(r.epochs) != 1 {
		t.Errorf("the epochs were %v", r.epochs)
	}
}
