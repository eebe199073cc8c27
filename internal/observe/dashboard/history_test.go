package dashboard

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAThinnedPointIsTheMeanOfItsValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Float64Range(-9, 9), 1, 300).Draw(t, "values")
		room := rapid.IntRange(4, 20).Draw(t, "room")
		var c Curve
		for step, value := range values {
			// A step that comes again replaces its value, and the room shrinks as curves are added.
			c.add(int64(step), 100, room)
			c.add(int64(step), value, room)
			room = max(room-step%2, 3)
			c.fit(room)
		}
		from := 0
		for _, p := range c.Points {
			sum, own := 0.0, values[from:p.Step+1]
			for _, value := range own {
				sum += value
			}
			from += len(own)
			if math.Abs(p.Value-sum/float64(len(own))) > 1e-9 {
				t.Fatalf("%v stands for %v", p, own)
			}
		}
		if len(c.Points) > room || from != len(values) || c.Last != values[from-1] {
			t.Fatalf("%+v in a room of %d", c, room)
		}
	})
}

func TestHistoryIsBoundedAndKeepsRareEvents(t *testing.T) {
	r := loaded(History{})
	r.Note("lost", "the one fault", false)
	for step := range int64(40) {
		for i := range maxSeries + 10 {
			r.Record(fmt.Sprint("run/", i), step, float64(step)/7)
		}
	}
	for range 3 * maxEvents {
		r.Note("checkpoint", strings.Repeat("é", maxMessageBytes), false)
	}
	h := r.History()
	data, err := json.Marshal(h)
	if err != nil || len(data) > 1<<20 || len(h.Series) != maxSeries || !r.dropped {
		t.Errorf("%d series take %d bytes: %v", len(h.Series), len(data), err)
	}
	if len(h.Events) != maxEvents || h.Events[0].Message != "the one fault" || h.Counts["checkpoint"] != 3*maxEvents {
		t.Errorf("%d events begin with %v, and count %v", len(h.Events), h.Events[0], h.Counts)
	}
}

// loaded returns a recorder that has no store.
func loaded(h History) *Recorder {
	r := &Recorder{started: time.Now(), places: map[[2]string]int{}, rolledBack: map[string]bool{}}
	r.adopt(h)
	return r
}

func steps(h History, run, tag string) (steps []int64) {
	for _, s := range h.Series {
		for _, p := range s.Points {
			if s.Run == run && s.Tag == tag {
				steps = append(steps, p.Step)
			}
		}
	}
	return steps
}

func TestAStepThatGoesBackCutsItsRun(t *testing.T) {
	r := loaded(History{})
	for step := int64(1); step <= 4; step++ {
		r.Record("a/by_epoch", step, 1)
		for _, name := range []string{"a/loss", "a/speed", "b/loss"} {
			r.Record(name, 100*step, 1)
		}
	}
	r = loaded(r.History())
	r.Record("a/by_epoch", 3, 1)
	r.Record("a/loss", 250, 1)
	r.Record("a/loss", 260, math.NaN())
	for name, want := range map[[2]string][]int64{
		{"a", "by_epoch"}: {1, 2, 3}, {"a", "loss"}: {100, 200, 250}, {"a", "speed"}: {100, 200}, {"b", "loss"}: {100, 200, 300, 400},
	} {
		if got := steps(r.History(), name[0], name[1]); !slices.Equal(got, want) {
			t.Errorf("%v has the steps %v, want %v", name, got, want)
		}
	}
	if s := r.unwritten; len(s) != 3 || s[0].Rollback || !s[1].Rollback || s[2].Rollback {
		t.Errorf("the event files get %+v, want a rollback at 250 alone", s)
	}
}

func TestTrainingThatGoesBackTakesOnlyItsLaterScores(t *testing.T) {
	r := loaded(History{})
	for step := int64(100); step <= 400; step += 100 {
		for _, name := range []string{"a/train/loss", "a/validation/loss", "a/validation/auc", "b/validation/loss"} {
			r.Record(name, step, 1)
		}
		r.Record("a/validation/by_token", 50*step, 1)
	}
	r.Record("a/test/loss", 300, 1)
	r = loaded(r.History())
	r.Record("a/train/loss", 200, 1)
	for name, want := range map[[2]string][]int64{
		{"a/validation", "loss"}: {100, 200}, {"a/validation", "auc"}: {100, 200}, {"a/test", "loss"}: nil,
		{"b/validation", "loss"}: {100, 200, 300, 400}, {"a/validation", "by_token"}: {5000, 10000, 15000, 20000},
	} {
		if got := steps(r.History(), name[0], name[1]); !slices.Equal(got, want) {
			t.Errorf("%v has the steps %v, want %v", name, got, want)
		}
	}
	if s := r.unwritten; len(s) != 3 || s[0].Run != "a/validation" || s[0].Step != 201 || !s[0].Rollback || s[0].Tag != "" {
		t.Errorf("the event files get %+v, want the validation rolled back first", s)
	}
}

func TestAResumedCountIsNoThroughput(t *testing.T) {
	var h History
	start := time.Now()
	g := gauge{at: start}
	for i, applied := range []int64{9000, 0, 5000, 5100, 5200} {
		sample := Sample{Applied: applied, Usage: Usage{Spent: Spent{Pulling: float64(i)}}}
		g.read(&h, sample, start.Add(time.Duration(i+1)*time.Second), float64(i+1))
	}
	if want := []Point{{4000, 100}, {5000, 100}}; !slices.Equal(h.Throughput.Points, want) || h.Spent != (Spent{Pulling: 4}) {
		t.Errorf("the throughput is %v, want %v, and the time %+v", h.Throughput.Points, want, h.Spent)
	}
}

func TestAdvice(t *testing.T) {
	computing, waiting := Spent{1, 1, 7, 1}, Spent{0, 4, 2, 4}
	for want, usage := range map[string]Usage{
		"Add workers":                {Spent: computing, Server: 0.2},
		"Add workers and servers":    {Spent: computing, Server: 0.9},
		"Add servers":                {Spent: waiting, Server: 0.9},
		"Send less, or add servers":  {Spent: waiting, Server: 0.2},
		"Add workers, or cache more": {Spent: Spent{6, 1, 2, 1}},
		"Use larger batches":         {Spent: waiting, Machine: 0.3},
		"Add machines":               {Spent: computing, Machine: 0.9},
	} {
		if got := usage.advise(); got.Verdict != want {
			t.Errorf("%+v gets %q, want %q", usage, got.Verdict, want)
		}
	}
	if got := (Usage{}).advise(); got != nil {
		t.Errorf("no work gets %+v", got)
	}
}
