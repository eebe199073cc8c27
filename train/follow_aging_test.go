package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/saved"
)

const (
	oneDay      = 24 * time.Hour
	visitHeader = "y,user,at\n"
)

var newYear = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// visitsOn returns a row for each of some users on a day. Their names begin with the prefix.
func visitsOn(day int, prefix string, users int) string {
	var text strings.Builder
	for user := range users {
		fmt.Fprintf(&text, "%d,%s%d,%d\n", user%2, prefix, user, newYear.AddDate(0, 0, day).Unix()+int64(user))
	}
	return text.String()
}

// publishedKeys counts the rows of a linear model's table in the latest version.
func (f *follower) publishedKeys() int { return len(f.linearRows(f.t)) }

func TestRowsExpireInABacklogAndLeaveTheVersions(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"async", "sync"} {
		earlier := newTrial(t, write(t, "rows.csv", visitHeader+strings.Repeat(visitsOn(-400, "old", 40), 3)))
		earlier.Config.Model.Type, earlier.Config.Train.Epochs, earlier.Config.Data.Ignore = "linear", 1, []string{"at"}
		earlier.run(t)

		f := newFollower(t)
		f.cluster.Cluster.Partitions, f.cluster.Cluster.Servers, f.cluster.Cluster.Replicas = 16, 2, 2
		f.Config.Data.Time, f.Config.Model.ExpireAfter, f.Config.Train.Mode = "at", 30*oneDay, mode
		examples := int64(0)
		feed := func(when, rows string, wantKeys int) {
			t.Helper()
			f.add(visitHeader + rows)
			examples += int64(strings.Count(rows, "\n"))
			f.awaitExamples(examples)
			if keys := f.publishedKeys(); keys != wantKeys {
				t.Fatalf("%s, %s: the version has %d keys, want %d", mode, when, keys, wantKeys)
			}
		}
		f.startFrom(earlier.Out)
		feed("on a warm start's first day", visitsOn(0, "a", 20), 60)
		feed("in its first month", visitsOn(25, "b", 20), 80)
		// The second time is in milliseconds, and the last rows have a placeholder.
		feed("after stray times", "1,b0,1900000000\n1,b0,1580000000000\n"+visitsOn(26, "b", 20)+strings.Repeat("1,b0,4070908800\n", 40), 80)
		f.stop()

		f.start()
		feed("after a restart and a month", visitsOn(40, "b", 20), 20)
		// A year comes at once, in ranges that each span months. In sync mode each batch is a closure, so there it has fewer rows.
		users := map[string]int{"async": 300, "sync": 16}[mode]
		var year strings.Builder
		for week := range 52 {
			year.WriteString(visitsOn(47+7*week, fmt.Sprintf("w%d-", week), users))
		}
		f.add(visitHeader + year.String())
		examples += int64(52 * users)
		f.awaitExamples(examples)
		// A batch's rows all count as of its middle, and in sync mode a round's as of its last batch.
		most := map[string]float64{"async": 6, "sync": 12}[mode]
		if weeks := float64(f.publishedKeys()) / float64(users); weeks < 4 || weeks > most {
			t.Errorf("%s: after a year the version has the keys of %.1f weeks", mode, weeks)
		}
		// Most partitions get no key from these rows.
		feed("after a gap", strings.Repeat(visitsOn(600, "z", 1), 8), 1)
		f.stop()

		f.Config.Model.ExpireAfter = oneDay
		wantFailure(t, f.start().failure(), fault.Incompatible, "model.expire_after was 720h")
	}
}

func TestRowsExpireByArrivalWithoutATimeColumn(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	f.Config.Model.Type, f.Config.Model.ExpireAfter = "linear", time.Second
	f.add(visitHeader + visitsOn(0, "a", 30))
	f.start().awaitExamples(30)
	// The rows' own times stand still, so only the arrival of further files lets the first users' rows expire.
	for files := int64(1); f.publishedKeys() != 10; files++ {
		if files > 100 {
			t.Fatalf("the version still has %d keys", f.publishedKeys())
		}
		f.add(visitHeader + visitsOn(0, "b", 10))
		f.awaitExamples(30 + 10*files)
	}
	f.stop()
}

func TestATimeColumnWithoutTimesIsReported(t *testing.T) {
	t.Parallel()
	f := newFollower(t)
	f.Config.Model.Type, f.Config.Model.ExpireAfter, f.Config.Data.Time = "linear", time.Hour, "at"
	f.add(visitHeader + strings.Repeat("1,a,week 9\n0,b,week 10\n", 500))
	f.start().awaitExamples(1000)
	f.stop()
	if !strings.Contains(f.said(), `column "at" of data.time, so nothing expires`) {
		t.Errorf("the job said:\n%s", f.said())
	}
}

func TestAFollowedModelScoresLaterTimesAsTheLastOneItKnew(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	text.WriteString("y,user,at,when\n")
	for i := range 1000 {
		label, at := random.IntN(1000) < i, newYear.Add(time.Duration(i)*time.Hour)
		fmt.Fprintf(&text, "%v,u%d,%d,%s\n", label, i%7, at.Unix(), at.Format(time.RFC3339))
	}
	earlier := newTrial(t, write(t, "rows.csv", text.String()))
	earlier.Config.Train.Epochs = 3
	earlier.run(t)
	f := newFollower(t).startFrom(earlier.Out)
	f.awaitExamples(0)
	f.stop()

	// The weekday and the hour stay the same.
	text.Reset()
	text.WriteString("user,at,when\n")
	for _, weeks := range []int{0, 1, 500} {
		at := newYear.Add(989*time.Hour).AddDate(0, 0, 7*weeks)
		fmt.Fprintf(&text, "u1,%d,%s\n", at.Unix(), at.Format(time.RFC3339))
	}
	data := write(t, "later.csv", text.String())
	was, is := predictions(t, earlier.predictor(t), data)[1:], predictions(t, f.predictor(t), data)[1:]
	if was[2][0] == was[0][0] || is[0][0] != was[0][0] || is[1][0] != was[0][0] || is[2][0] != was[0][0] {
		t.Errorf("the batch model gives %v, and the followed one %v", was, is)
	}

	// A batch job that goes on from it writes a model with the same rules, which a program of one's own can score with.
	next := newTrial(t, earlier.Config.Data.Train[0])
	next.Config.Train.Epochs, next.Config.Train.InitFrom = 1, f.Out
	next.run(t)
	m := must(saved.Open(t.Context(), next.Out))(t)
	defer m.Close()
	if m.Encoding.Version != 3 {
		t.Errorf("the encoding has version %d, which an earlier build would misread", m.Encoding.Version)
	}
	theirs := python(t, "", "../examples/python/predict.py", filepath.Join(next.Out, "model"), data)
	for i, row := range predictions(t, next.predictor(t), data)[1:] {
		if ours := must(strconv.ParseFloat(row[0], 64))(t); !(math.Abs(ours-theirs[i][0]) <= 1e-5) {
			t.Errorf("%v here and %v there", ours, theirs[i])
		}
	}
}

// The servers' own tests show that forgetting keeps learning fast. This one shows who forgets.
func TestOnlyAStreamForgetsItsSums(t *testing.T) {
	t.Parallel()
	const rows = 2100
	steps := func(r *trial, dense string) uint32 {
		checkpoint := must(ps.OpenCheckpoint(t.Context(), r.Out, must(ps.NewestCheckpoint(t.Context(), r.Out))(t)))(t)
		return must(checkpoint.ReadDense(t.Context(), dense))(t).Steps[0]
	}
	for _, optimizer := range []string{"adagrad", "ftrl"} {
		batch := newTrial(t, table(t, "binary", rows, 1))
		batch.Config.Model.Type = "linear"
		batch.Config.Train.Epochs, batch.Config.Train.BatchSize, batch.Config.Train.Optimizer = 1, new(1), optimizer
		batch.run(t)
		f := newFollower(t)
		f.Config.Train.Optimizer = optimizer
		f.add("shop,item,price,y\ns1,i1,0.5,true\n")
		f.startFrom(batch.Out).awaitExamples(1)
		f.stop()
		if before, after := steps(batch, "bias"), steps(f.trial, "bias"); before != rows || after != 1025 {
			t.Errorf("%s: the sums stand for %d steps after the batch job, and for %d after one more in a stream", optimizer, before, after)
		}
	}
}
