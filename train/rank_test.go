package train_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// baskets writes pairs in which each of 60 users mostly buys from one genre of five. Some pairs repeat.
func baskets(t *testing.T, rows, items int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 11))
	text := "user,age,item,genre,step\n"
	for step := range rows {
		user, item := random.IntN(60), random.IntN(items)
		if random.IntN(5) > 0 {
			item += user%5 - item%5
		}
		text += fmt.Sprintf("u%d,a%d,%04d,g%d,%d\n", user, user%7, item, item%5, step)
	}
	return write(t, "pairs.csv", text)
}

func basketTrial(t *testing.T, data string) *trial {
	r := newTrial(t, data)
	r.Config.Data.Label, r.Config.Data.Task, r.Config.Data.User, r.Config.Data.Item = "", "retrieval", "user", "item"
	r.Config.Model.Dim, r.Config.Data.Ignore = 8, []string{"step"}
	return r
}

// numpyRanking computes recall and NDCG from exported vectors, and counts the users for whom recommend gives other items.
const numpyRanking = `
import csv, sys
import numpy as np

def read(path):
    return list(csv.reader(open(path)))[1:]

def pairs(path):
    found = {}
    for user, _, item, _, _ in read(path):
        found.setdefault(user, set()).add(item)
    return found

users, items, seen, wanted = read(sys.argv[1]), read(sys.argv[2]), pairs(sys.argv[3]), pairs(sys.argv[4])
users = {row[0]: np.array(row[1:], dtype=float) for row in users}
names, matrix = [row[0] for row in items], np.array([row[1:] for row in items], dtype=float)
listed = {}
for user, _, item, _ in read(sys.argv[5]):
    listed.setdefault(user, []).append(item)
recall, ndcg, differing = [], [], 0
gains = 1 / np.log2(np.arange(20) + 2)
for user, want in wanted.items():
    top = [names[i] for i in np.argsort(-matrix @ users[user], kind="stable") if names[i] not in seen.get(user, ())][:20]
    hits = np.array([item in want for item in top])
    recall.append(hits.sum() / len(want))
    ndcg.append(hits @ gains / gains[:len(want)].sum())
    differing += top != listed[user]
print(np.mean(recall), np.mean(ndcg), differing, sep=",")
`

func TestRetrievalMetricsAgreeWithNumpy(t *testing.T) {
	needPython(t)
	train.ShrinkRanking(t, 6000, 1000)
	t.Run("random held-out rows", func(t *testing.T) { compareWithNumpy(t, "") })
	t.Run("the latest rows held out", func(t *testing.T) { compareWithNumpy(t, "step") })
}

func compareWithNumpy(t *testing.T, time string) {
	// The test has items that training lacks, pairs that training has too, and a new user.
	data := baskets(t, 1200, 150, 1)
	test := write(t, "test.csv", testkit.ReadText(baskets(t, 500, 170, 2))+"new,a1,0001,g1,0\n")
	r := basketTrial(t, data)
	r.Config.Data.Test, r.Config.Train.MaxEpochs, r.Config.Train.Mode = []string{test}, 8, "sync"
	r.Config.Data.Time = time
	result := r.run(t)
	if byTime := strings.Contains(fmt.Sprint(r.notes), "held-out rows too"); byTime != (time != "") {
		t.Errorf("the notes are %q", r.notes)
	}
	counted := 0
	for word := range strings.FieldsSeq(keptValues(t, r.Out)["item"]) {
		_, count, _ := strings.Cut(word, "=")
		counted += must(strconv.Atoi(count))(t)
	}
	if counted != 1200 {
		t.Errorf("the items' counts add up to %d, and not to all the rows", counted)
	}

	p := r.predictor(t)
	in := train.Input{Paths: []string{test}, Exclude: []string{data}}
	recommender := must(p.Recommender(t.Context(), ""))(t)
	var users, items, lists bytes.Buffer
	testkit.NoError(t, must(recommender.UserVectors(t.Context(), in))(t).WriteCSV(&users))
	testkit.NoError(t, must(p.Vectors(t.Context(), "item"))(t).WriteCSV(&items))
	testkit.NoError(t, recommender.WriteCSV(t.Context(), &lists, in, 20))
	file := func(b *bytes.Buffer) string { return write(t, "out.csv", b.String()) }
	want := python(t, "", "-c", numpyRanking, file(&users), file(&items), data, test, file(&lists))[0]
	if want[0] < 0.2 || want[2] != 0 {
		t.Errorf("numpy gives the recall %v, and other items than recommend for %v users", want[0], want[2])
	}
	for name, got := range map[string]train.Metrics{"the job": result.Test, "eval": must(p.Evaluate(t.Context(), in, ""))(t).Metrics} {
		if !(math.Abs(got["recall_at_20"]-want[0]) < 1e-9 && math.Abs(got["ndcg_at_20"]-want[1]) < 1e-9) {
			t.Errorf("%s gives %v, and numpy %v", name, got, want[:2])
		}
	}
}

func TestAWarmStartOfRetrievalStillRanksTheEarlierItemsByTheirFeatures(t *testing.T) {
	t.Parallel()
	monday, tuesday := basketTrial(t, baskets(t, 900, 100, 1)), basketTrial(t, baskets(t, 300, 50, 2))
	monday.Config.Train.Epochs, tuesday.Config.Train.Epochs = 2, 1
	monday.run(t)
	// Without the age, the fields of the item have other numbers.
	tuesday.Config.Train.InitFrom, tuesday.Config.Data.Ignore = monday.Out, []string{"age", "step"}
	tuesday.run(t)
	p := tuesday.predictor(t)
	users, items := must(p.Vectors(t.Context(), "user"))(t), must(p.Vectors(t.Context(), "item"))(t)
	want := must(p.Predict([]string{"user", "item", "genre"}, [][]string{{"u3", "0098", "g3"}}))(t)[0].Value
	if got := innerProduct(t, users, items, "u3", "0098"); math.Abs(got-want) > 1e-4 {
		t.Errorf("the vectors give %v, and predict %v", got, want)
	}
}
