package train_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/testing/testkit"
)

// python runs the interpreter that MUSTER_PYTHON names, and returns the numbers that it prints. Without one, the test skips from here.
func python(t *testing.T, input string, args ...string) [][]float64 {
	t.Helper()
	needPython(t)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), os.Getenv("MUSTER_PYTHON"), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	var rows [][]float64
	for _, cells := range must(csv.NewReader(bytes.NewReader(out)).ReadAll())(t) {
		var row []float64
		for _, cell := range cells {
			row = append(row, must(strconv.ParseFloat(cell, 64))(t))
		}
		rows = append(rows, row)
	}
	return rows
}

func needPython(t *testing.T) {
	if os.Getenv("MUSTER_PYTHON") == "" {
		testkit.SkipOrFail(t, "set MUSTER_PYTHON to a Python that has numpy, safetensors and scikit-learn")
	}
}

// everyKind writes a column for each kind of field, with gaps. Another seed brings new categories.
func everyKind(t *testing.T, classes int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 3))
	text := "City Name,user_id,Spend,fee,tags,seen,member,y\n"
	for range 400 {
		y := random.IntN(classes)
		cells := []string{
			[]string{"Zürich", "San Francisco", " Oslo", fmt.Sprint("town", seed)}[random.IntN(2+y%3)],
			fmt.Sprint(1000+random.IntN(30), []string{"", ".0"}[random.IntN(2)]),
			fmt.Sprintf("%.2f", math.Exp(2*random.NormFloat64())*float64(random.IntN(2+y))),
			fmt.Sprintf("$%.2f", 9*random.Float64()),
			strings.Join([]string{"red", "green", "blue", "TRUE"}[random.IntN(2):2+random.IntN(3)], "|"),
			time.Unix(1.7e9+random.Int64N(1e7), 0).UTC().Format(time.RFC3339),
			[]string{"True", "false"}[random.IntN(2)],
		}
		if gap := random.IntN(30); gap < len(cells) {
			cells[gap] = []string{"", "NA", "?"}[random.IntN(3)]
		}
		text += fmt.Sprintf("%s,%d\n", strings.Join(cells, ","), y)
	}
	return write(t, "rows.csv", text)
}

func TestPythonReproducesPredictions(t *testing.T) {
	t.Parallel()
	needPython(t)
	for _, c := range []struct{ kind, task, data string }{
		{"linear", "multiclass", ""}, {"fm", "binary", ""}, {"mf", "regression", ""}, {"mlp", "regression", ""},
		{"deepfm", "binary", ""}, {"deepfm", "multiclass", ""}, {"deepfm", "binary", "libsvm"},
	} {
		t.Run(c.kind+"/"+c.task+"/"+cmp.Or(c.data, "csv"), func(t *testing.T) {
			classes := map[string]int{"binary": 2, "multiclass": 3, "regression": 40}[c.task]
			data, test := everyKind(t, classes, 1), everyKind(t, classes, 2)
			if c.data != "" {
				data, test = documents(t, 100, 1), documents(t, 100, 2)
			}
			r := newTrial(t, data)
			r.Config.Model.Type, r.Config.Train.Epochs = c.kind, 5
			r.run(t)
			ours := predictions(t, r.predictor(t), test)[1:]
			theirs := python(t, "", "../examples/python/predict.py", filepath.Join(r.Out, "model"), test)
			if len(ours) != len(theirs) || len(theirs[0]) != map[bool]int{true: classes, false: 1}[c.task == "multiclass"] {
				t.Fatalf("%d rows here and %d there, the first %v", len(ours), len(theirs), theirs[0])
			}
			for i, row := range theirs {
				for k, cell := range ours[i][len(ours[i])-len(row):] {
					if value := must(strconv.ParseFloat(cell, 64))(t); !(math.Abs(value-row[k]) <= 1e-5) {
						t.Fatalf("row %d: %v here and %v there", i, ours[i], row)
					}
				}
			}
		})
	}
}

func TestPythonReadsOtherSpellingsAlike(t *testing.T) {
	t.Parallel()
	needPython(t)
	type row struct {
		Article string             `parquet:"article"`
		Town    string             `parquet:"town"`
		Member  bool               `parquet:"member"`
		Flag    int                `parquet:"flag"`
		Device  string             `parquet:"device"`
		Region  *string            `parquet:"region,optional"`
		Scores  map[string]float64 `parquet:"scores"`
		Y       int                `parquet:"y"`
	}
	const device = "123e4567-e89b-12d3-a456-42661417400"
	rows := make([]row, 400)
	for i := range rows {
		y := i % 2
		rows[i] = row{
			fmt.Sprint("0103", y), []string{"Zürich", "Straße"}[y], y == 1, y, fmt.Sprint(device, y), []*string{nil, new("NA")}[y],
			map[string]float64{"a": 20 * float64(y), "b": 2}, y,
		}
	}
	data := filepath.Join(t.TempDir(), "rows.parquet")
	testkit.NoError(t, parquet.WriteFile(data, rows))
	r := newTrial(t, data)
	r.Config.Data.Label, r.Config.Train.Epochs = "y", 1
	r.run(t)
	test := write(t, "new.csv", "Article,town,member,flag,device,region,scores\n"+
		"01031,Straße,true,1,"+device+"1,NA,\"[('a', 20), ('b', 2)]\"\n"+
		"1031.0,STRASSE,Y,yes,{"+strings.ToUpper(device)+"1},na,\"{a=20.0, 'b': 2}\"\n"+
		"01030,Zürich,false,0,"+device+"0,,\n"+
		"+1030,ZÜRICH,0,F,"+strings.ReplaceAll(device, "-", "")+"0,null,a:0\n")
	ours := predictions(t, r.predictor(t), test)[1:]
	if ours[0][0] != ours[1][0] || ours[2][0] != ours[3][0] || ours[0][0] == ours[2][0] {
		t.Errorf("the scores are %v, want two pairs", ours)
	}
	theirs := python(t, "", "../examples/python/predict.py", filepath.Join(r.Out, "model"), test)
	for i, row := range ours {
		if value := must(strconv.ParseFloat(row[0], 64))(t); !(math.Abs(value-theirs[i][0]) <= 1e-5) {
			t.Errorf("row %d: %v here and %v there", i, value, theirs[i])
		}
	}
}

func TestScikitLearnAgreesWithTheMetrics(t *testing.T) {
	t.Parallel()
	needPython(t)
	random, text := rand.New(rand.NewPCG(7, 8)), "shop,w,y\n"
	for range 3000 {
		shop := random.IntN(40) // so there are ties
		text += fmt.Sprintf("s%d,%.3f,%d\n", shop, random.Float64(), min(random.IntN(shop+20)/20, 1))
	}
	data := write(t, "rows.csv", text)
	r := newTrial(t, data)
	r.Config.Data.Weight, r.Config.Data.Test, r.Config.Train.Epochs = "w", []string{data}, 2
	ours, input := r.run(t).Test, ""
	for _, row := range predictions(t, r.predictor(t), data, "y", "w")[1:] {
		input += strings.Join(row, " ") + "\n"
	}
	theirs := python(t, input, "-c", `
import sys, numpy, sklearn.metrics as m
y, w, p = numpy.loadtxt(sys.stdin).T
print(m.roc_auc_score(y, p, sample_weight=w), m.log_loss(y, p, sample_weight=w),
      m.accuracy_score(y, p > 0.5, sample_weight=w), sep=",")`)[0]
	for i, name := range []string{"auc", "log_loss", "accuracy"} {
		if !(math.Abs(ours[name]-theirs[i]) <= 1e-6) {
			t.Errorf("%s is %v here and %v there", name, ours[name], theirs[i])
		}
	}
}
