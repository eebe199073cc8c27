package train_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

// visitorRows scatters each visitor's rows over the file. Visitors have from one row to hundreds, and some rows have none.
func visitorRows(t *testing.T, rows int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 9))
	var text strings.Builder
	text.WriteString("visitor,shop,w,y\n")
	for range rows {
		visitor := fmt.Sprint("v", int(math.Pow(300, random.Float64())))
		if random.IntN(50) == 0 {
			visitor = ""
		}
		// Few shops give many ties.
		shop := random.IntN(25)
		fmt.Fprintf(&text, "%s,s%d,%.2f,%d\n", visitor, shop, float64(random.IntN(12))/4, min(random.IntN(shop+20)/20, 1))
	}
	return write(t, "rows.csv", text.String())
}

// groupReference prints the metrics. It adds a last row with no gain to each group, as ndcg_score refuses a single row.
const groupReference = `
import sys, numpy as np, pandas as pd, sklearn.metrics as m
d = pd.read_csv(sys.stdin)
if sys.argv[1] == "": d["w"] = 1.0
rate = np.average(d.y, weights=d.w)
entropy = m.log_loss(d.y, d.probability, sample_weight=d.w) / m.log_loss(d.y, np.full(len(d), rate), sample_weight=d.w)
auc, top = [], []
for _, g in d[d.w > 0].groupby("visitor"):
    if g.y.nunique() == 2:
        auc.append((m.roc_auc_score(g.y, g.probability, sample_weight=g.w), g.w.sum()))
    if g.y.any():
        gain, score = [np.append(g.y * g.w, 0)], [np.append(g.probability, -1)]
        hits = sum(gain[0][i] * np.clip((20 - (score[0] > s).sum()) / (score[0] == s).sum(), 0, 1) for i, s in enumerate(score[0]))
        top.append((m.ndcg_score(gain, score, k=20), hits / gain[0].sum(), g.w[g.y == 1].mean()))
auc, top = np.array(auc), np.array(top)
print(np.average(d.probability, weights=d.w) / rate, entropy, np.average(auc[:, 0], weights=auc[:, 1]),
      *np.average(top[:, :2], weights=top[:, 2], axis=0), sep=",")`

func TestGroupMetricsAgreeWithScikitLearn(t *testing.T) {
	t.Parallel()
	needPython(t)
	for weight, ignored := range map[string][]string{"": {"w"}, "w": {"visitor"}} {
		test := visitorRows(t, 9000, 2)
		r := newTrial(t, visitorRows(t, 2000, 1))
		data := &r.Config.Data
		data.Group, data.Weight, data.Ignore, data.Test = "visitor", weight, ignored, []string{test}
		r.Config.Model.Type, r.Config.Train.Epochs = "linear", 2
		if weight != "" {
			// The test data is then read in several bundles.
			data.ShuffleBytes = 1 << 16
		}
		ours, p := r.run(t).Test, r.predictor(t)
		in := train.Input{Paths: []string{test}, Options: train.DataOptions{Group: "visitor"}}
		evaluated := must(p.Evaluate(t.Context(), in, ""))(t)
		var scores bytes.Buffer
		if err := p.WriteCSV(t.Context(), &scores, in, "visitor", "w", "y"); err != nil {
			t.Fatal(err)
		}
		theirs := python(t, scores.String(), "-c", groupReference, weight)[0]
		for i, name := range []string{"calibration", "normalized_entropy", "group_auc", "ndcg_at_20", "recall_at_20"} {
			if !(math.Abs(ours[name]-theirs[i]) <= 1e-6 && math.Abs(evaluated.Metrics[name]-theirs[i]) <= 1e-6) {
				t.Errorf("weight %q: %s is %v in the job, %v in an evaluation and %v in Python",
					weight, name, ours[name], evaluated.Metrics[name], theirs[i])
			}
		}
		if len(evaluated.Notes) != 1 || !slices.Equal(r.result.TestNotes, evaluated.Notes) {
			t.Errorf("the notes are %q in the job and %q in an evaluation", r.result.TestNotes, evaluated.Notes)
		}
	}
}

func TestAGroupChangesNeitherTheModelNorItsMetricsWithTheCluster(t *testing.T) {
	t.Parallel()
	data, test := visitorRows(t, 1500, 1), visitorRows(t, 5000, 2)
	run := func(group string, workers int) *trial {
		r := newTrial(t, data)
		r.Config.Data.Group, r.Config.Data.Test, r.cluster.Cluster.Workers = group, []string{test}, workers
		r.Config.Train.Mode, r.Config.Train.MaxEpochs = "sync", 2
		r.run(t)
		return r
	}
	plain, one, three := run("", 1), run("visitor", 1), run("1", 3)
	if !bytes.Equal(plain.weightsFile(t), one.weightsFile(t)) {
		t.Error("the group changed the model")
	}
	want := everyDigit(one.result.HeldOut, one.result.Test)
	if one.result.HeldOut["group_auc"] == 0 || everyDigit(three.result.HeldOut, three.result.Test) != want {
		t.Errorf("one worker gives %+v, and three give %+v", one.result, three.result)
	}
	three.Config.Data.Group = "visitor"
	if got := three.run(t); everyDigit(got.HeldOut, got.Test) != want {
		t.Errorf("a finished job that is run again has %+v, want %+v", got, one.result)
	}
	one.Config.Data.Group = "shop"
	wantFailure(t, one.try(t.Context()), fault.Incompatible, "data.group")
}

// everyDigit shows metrics without rounding them.
func everyDigit(all ...train.Metrics) (text string) {
	for _, metrics := range all {
		text += fmt.Sprint(map[string]float64(metrics))
	}
	return text
}

func TestAGroupIsOneHoweverItIsSpelled(t *testing.T) {
	t.Parallel()
	r := newTrial(t, write(t, "rows.csv", "town,shop,y\n"+strings.Repeat("oslo,a,0\nbern,b,1\noslo,b,1\nbern,a,0\n", 20)))
	r.Config.Model.Type, r.Config.Train.Epochs = "linear", 2
	r.run(t)
	p := r.predictor(t)
	// Two rows of different classes have a group AUC only if they are one group.
	together := func(group string, paths ...string) bool {
		in := train.Input{Paths: paths, Options: train.DataOptions{Group: group}}
		_, defined := must(p.Evaluate(t.Context(), in, ""))(t).Metrics["group_auc"]
		return defined
	}
	if !together("town", write(t, "a.csv", "town,shop,y\nOslo,a,0\n oslo,b,1\n")) {
		t.Error("values that the model takes for one are two groups")
	}
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	for pair, same := range map[[2]string]bool{
		{"70", "70.0"}: true, {"True", "true"}: true, {uuid, strings.ToUpper(strings.ReplaceAll(uuid, "-", ""))}: true,
		{"7", "70"}: false, {"007", "7"}: false, {"1.1", "1.10"}: false, {"aB", "Ab"}: false,
		{"9007199254740993", "9007199254740992"}: false, {"", ""}: false, {"NA", "NA"}: false,
	} {
		path := write(t, "a.csv", fmt.Sprintf("town,shop,session,y\noslo,a,%s,0\noslo,b,%s,1\n", pair[0], pair[1]))
		if together("Session", path) != same {
			t.Errorf("%q are one group: %t", pair, !same)
		}
	}
	type typed struct {
		Town    string `parquet:"town"`
		Shop    string `parquet:"shop"`
		Region  string `parquet:"region"`
		Session int64  `parquet:"session"`
		Y       int32  `parquet:"y"`
	}
	path := write(t, "b.parquet", "")
	if err := parquet.WriteFile(path, []typed{{"oslo", "a", "NA", 7, 0}, {"oslo", "b", "NA", 8, 1}}); err != nil {
		t.Fatal(err)
	}
	if !together("region", path) || together("session", path) {
		t.Error("the string NA is no group, or two integers are one")
	}
	if !together("session", path, write(t, "a.csv", "town,shop,session,y\noslo,b,7.0,1\n")) {
		t.Error("an integer and its export as a float are two groups")
	}
}

func TestEachBinaryLabelHasItsOwnGroupMetrics(t *testing.T) {
	t.Parallel()
	// Label b is missing from one visitor's rows, and has one class in each other visitor's.
	rows := strings.Repeat("v1,s1,0,,1.5\nv1,s2,1,,2.5\nv2,s1,0,1,0.5\nv3,s2,1,0,7.5\n", 30)
	data := write(t, "rows.csv", "visitor,shop,a,b,spend\n"+rows)
	r := newTrial(t, data)
	r.Config.Data.Label, r.Config.Data.Labels = "", []string{"a", "b", "spend"}
	r.Config.Data.Group, r.Config.Data.Test, r.Config.Train.Epochs = "visitor", []string{data}, 5
	result := r.run(t)
	want := []string{"label b: no group AUC, because no group has both classes"}
	if result.Test["group_auc:a"] != 1 || result.Test["recall_at_20:b"] != 20.0/30 || !slices.Equal(result.TestNotes, want) {
		t.Errorf("got %v and %q", result.Test, result.TestNotes)
	}
}

func TestTheQueriesOfLibSVMAreGroups(t *testing.T) {
	t.Parallel()
	// Feature 1 marks the positive of query 1, and the negative of query 2, which has fewer rows.
	rows := strings.Repeat("1 qid:1 1:1\n0 qid:1 2:1\n", 30) + strings.Repeat("0 qid:2 1:1\n1 qid:2 2:1\n", 10)
	data := write(t, "rows.svm", rows+"1 1:1\n")
	r := newTrial(t, data)
	r.Config.Data.Group, r.Config.Data.Test, r.Config.Train.Epochs = "qid", []string{data}, 3
	result := r.run(t)
	if result.Test["group_auc"] != 0.75 || !strings.HasSuffix(strings.Join(result.TestNotes, ""), "no group: 1 of 81") {
		t.Errorf("got %v and %q", result.Test, result.TestNotes)
	}
}

func TestAGroupThatCannotBeUsedIsRefusedBeforeTraining(t *testing.T) {
	t.Parallel()
	binary, lacking := visitorRows(t, 100, 1), write(t, "test.csv", "shop,w,y\ns1,1,0\n")
	for says, change := range map[string]func(*train.Data){
		`no column "guest"`:   func(d *train.Data) { d.Group = "guest" },
		"is a label":          func(d *train.Data) { d.Group = "y" },
		"need a binary label": func(d *train.Data) { d.Group, d.Task = "visitor", "regression" },
		"test.csv: there is no column": func(d *train.Data) {
			d.Group, d.Ignore, d.Test = "visitor", []string{"visitor"}, []string{lacking}
		},
	} {
		r := newTrial(t, binary)
		change(&r.Config.Data)
		wantFailure(t, r.try(t.Context()), fault.BadConfig, says)
		if len(r.epochs) > 0 {
			t.Errorf("%s: it trained first", says)
		}
	}
	r := newTrial(t, binary)
	r.Config.Data.Group, r.Config.Train.Epochs = "visitor", 1
	wantFailure(t, r.try(t.Context()), fault.BadConfig, "scores no rows")
}
