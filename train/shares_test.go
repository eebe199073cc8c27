package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestMatrixFactorisationPairsTheUserAndNotTheTitle(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	text.WriteString("user,item,title,y\n")
	for i := range 8 {
		user, item := i/4, i%4
		fmt.Fprintf(&text, "u%d,i%d,t%d,%d\n", user, item, item, (user+item)%2)
	}
	r := newTrial(t, write(t, "rows.csv", text.String()))
	r.Config.Data.Test, r.Config.Model.Type, r.Config.Train.Epochs = r.Config.Data.Train, "mf", 30
	if auc := r.run(t).Test["auc"]; auc != 1 {
		t.Errorf("the AUC is %v: %q", auc, r.notes)
	}
}

func TestPythonReproducesSharedValues(t *testing.T) {
	t.Parallel()
	needPython(t)
	random := rand.New(rand.NewPCG(1, 9))
	text := "item,last,history,y\n"
	for range 400 {
		item := func(format string) string {
			return strings.Repeat(fmt.Sprintf(format, random.IntN(20)), min(random.IntN(6), 1))
		}
		text += fmt.Sprintf("%s,%s,%s|%s,%d\n", item("%03d"), item("%d.0"), item("%d"), item("%d"), random.IntN(2))
	}
	data := write(t, "rows.csv", text)
	r := newTrial(t, data)
	r.Config.Data.Shares, r.Config.Train.Epochs = []string{"history=item", "last=item"}, 3
	r.run(t)
	theirs := python(t, "", "../examples/python/predict.py", filepath.Join(r.Out, "model"), data)
	for i, row := range predictions(t, r.predictor(t), data)[1:] {
		if ours := must(strconv.ParseFloat(row[0], 64))(t); !(math.Abs(ours-theirs[i][0]) <= 1e-5) {
			t.Fatalf("row %d: %v here and %v there", i, ours, theirs[i])
		}
	}
}
