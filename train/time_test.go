package train_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/job"
)

// sessions writes eight rows for each session, from the first given. A session's rows have one label, which nothing else tells.
func sessions(t *testing.T, first, count int) string {
	random := rand.New(rand.NewPCG(uint64(first), 4))
	var text strings.Builder
	text.WriteString("session,visitor,ad,y\n")
	for session := first; session < first+count; session++ {
		y := random.IntN(2)
		for range 8 {
			fmt.Fprintf(&text, "%d,v%d,a%d,%d\n", session, session, random.IntN(5), y)
		}
	}
	return write(t, "rows.csv", text.String())
}

func (r *trial) noted(text string) bool {
	return slices.ContainsFunc(r.notes, func(line string) bool { return strings.Contains(line, text) })
}

func TestOnlyTheLatestRowsTellHowTheFutureScores(t *testing.T) {
	t.Parallel()
	data := sessions(t, 0, 200)
	random, latest := newTrial(t, data), newTrial(t, data)
	random.Config.Train.MaxEpochs, latest.Config.Train.MaxEpochs = 4, 4
	latest.Config.Data.Time = "session"
	if result := random.run(t); result.HeldOut["auc"] < 0.9 || result.HeldOutRows != "random rows" || !random.noted("--time") {
		t.Errorf("with random rows: %+v, %q", result, random.notes)
	}
	result := latest.run(t)
	if result.HeldOut["auc"] > 0.7 || result.HeldOutRows != `the latest rows by "session"` || latest.noted("--time") {
		t.Errorf("with the latest rows: %+v, %q", result, latest.notes)
	}
	status := must(job.ReadStatus(latest.Out))(t)
	if got := status.Training; got.HoldOut != "latest" || got.TimeColumn != "session" || got.EpochExamples != 1280 {
		t.Errorf("the status has %+v", got)
	}
	want := int64(result.Epochs*1280 + 320)
	if result.Examples != want || status.Progress.ExamplesApplied != want || status.Progress.ExamplesTotal != want {
		t.Errorf("%d examples and %+v, want %d", result.Examples, status.Progress, want)
	}
	// The model has learned the held-out sessions since they were scored.
	latest.Config.Data.Test = []string{data}
	again := latest.run(t)
	if again.Test["auc"] < 0.99 || again.Examples != want || again.HeldOut["auc"] != result.HeldOut["auc"] {
		t.Errorf("a rerun gives %+v after %+v", again, result)
	}
	latest.Config.Train.MaxEpochs, latest.Config.Train.Patience = 9, 9
	wantFailure(t, latest.try(t.Context()), fault.Incompatible, "has trained on its held-out rows")
}

// With the census, every epoch after the first is worse, and a row's weight says how far it has been pushed.
func TestTheHeldOutRowsAreAppliedOnceToTheBestWeights(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	text.WriteString("at,id,y\n")
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(200) {
		// Each row has a key of its own, and all have one in common, whose growth makes the rare label ever less likely.
		fmt.Fprintf(&text, "%d,row%d|all,%d\n", i, i, min(i%10, 1)^1)
	}
	data := write(t, "rows.csv", text.String())
	for _, mode := range []string{"async", "sync"} {
		start := func() *trial {
			r := newTrial(t, data)
			d, c := &r.Config.Data, &r.Config.Train
			r.Config.Model.Type, d.Time, d.Ignore, d.Lists = "census", "at", []string{"at"}, []string{"id"}
			c.Mode, c.Optimizer, c.LearningRate, c.Schedule, c.Patience = mode, "sgd", 0.25, "constant", 2
			return r
		}
		whole, interrupted := start(), start()
		result := whole.run(t)
		interrupted.runInFits(t, 2)
		if result.BestEpoch != 1 || result.Epochs != 3 || interrupted.result.Examples != 3*160+40 {
			t.Fatalf("%s: got %+v and %+v", mode, result, interrupted.result)
		}
		rows := interrupted.linearRows(t)
		var own []float32
		for key, weight := range whole.linearRows(t) {
			own = append(own, weight)
			if difference := weight - rows[key]; difference*difference > 1e-8*weight*weight {
				t.Fatalf("%s: a row is %v, and %v after restarts", mode, weight, rows[key])
			}
		}
		// One push at the full rate is the most that any row may have had. That of the common key is last.
		slices.Sort(own)
		if once := float32(0.25 / 20 / 1.414); len(own) != 201 || own[0] <= 0 || own[199] > once {
			t.Errorf("%s: %d rows, from %v to %v, and one push is %v", mode, len(own), own[0], own[199], once)
		}
		if mode == "sync" && !bytes.Equal(whole.weightsFile(t), interrupted.weightsFile(t)) {
			t.Error("restarts have changed the model's bytes")
		}
	}
}

func TestTimeInAWarmStartAndASweep(t *testing.T) {
	t.Parallel()
	monday, tuesday := newTrial(t, sessions(t, 0, 50)), newTrial(t, sessions(t, 50, 50))
	monday.Config.Data.Ignore, monday.Config.Train.Epochs = []string{"session"}, 1
	monday.run(t)
	tuesday.Config.Data.Time, tuesday.Config.Data.Test = "session", tuesday.Config.Data.Train
	tuesday.Config.Train.InitFrom, tuesday.Config.Train.MaxEpochs = monday.Out, 2
	if result := tuesday.run(t); result.Examples != 2*320+80 || !tuesday.noted("whose session is 90 or later") {
		t.Errorf("got %+v and %q", result, tuesday.notes)
	}
	s := newSearch(t, 10, setting("linear", 0.05), setting("linear", 0.1))
	s.Job.Config.Data.Train, s.Job.Config.Data.Time = []string{sessions(t, 0, 50)}, "session"
	if err := s.try(t.Context()); err != nil || s.result.Examples != 400 || s.ranking[1].HeldOutRows != `the latest rows by "session"` {
		t.Errorf("got %v, %+v and %+v", err, s.ranking, s.result)
	}
}

func TestTimeIsRefusedWhereNoRowsAreHeldOut(t *testing.T) {
	t.Parallel()
	data := sessions(t, 0, 5)
	fixed, validated := newTrial(t, data), newTrial(t, data)
	fixed.Config.Data.Time, fixed.Config.Train.Epochs = "session", 1
	wantFailure(t, fixed.try(t.Context()), fault.BadConfig, "data.time: train.epochs trains on every row")
	validated.Config.Data.Time, validated.Config.Data.Validation = "session", []string{data}
	wantFailure(t, validated.try(t.Context()), fault.BadConfig, "data.time: data.validation takes the place")
}

func TestNewKeysDoNotCostTheOthersTheirStateInTheLastPass(t *testing.T) {
	t.Parallel()
	// The label follows the shop, except in the first rows, which have the opposite one and the given item.
	day := func(opposite int, item string) string {
		var text strings.Builder
		text.WriteString("at,shop,item,y\n")
		for i := range 100 {
			if i < opposite {
				fmt.Fprintf(&text, "%d,s%d,%s,%d\n", i, i%2, item, 1-i%2)
			} else {
				fmt.Fprintf(&text, "%d,s%d,i%d,%d\n", i, i%2, i%3, i%2)
			}
		}
		return write(t, "day.csv", text.String())
	}
	monday := fullSteps(t, day(0, ""), "adagrad", 3)
	monday.Config.Model.Type, monday.Config.Data.Ignore = "linear", []string{"at"}
	monday.run(t)
	tuesday := func(item string) string {
		r := fullSteps(t, day(80, item), "adagrad", 0)
		r.Config.Model.Type, r.Config.Data.Time, r.Config.Data.Check = "linear", "at", new(false)
		r.Config.Train.InitFrom, r.Config.Train.MaxEpochs = monday.Out, 1
		if result := r.run(t); result.BestEpoch != 0 {
			t.Fatalf("got %+v", result)
		}
		return r.Out
	}
	// Both jobs go back to the earlier model, and then train on the same rows.
	if off := scoreGap(t, tuesday("i0"), tuesday("unseen"), day(0, "")); off > 1e-6 {
		t.Errorf("a key of the discarded epoch has changed the scores by %g", off)
	}
}
