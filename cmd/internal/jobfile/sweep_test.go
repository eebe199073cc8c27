package jobfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/train"
)

func tries(t *testing.T, texts ...string) (overrides []Override) {
	t.Helper()
	for _, text := range texts {
		o, err := Try(text)
		if err != nil {
			t.Fatal(err)
		}
		overrides = append(overrides, o)
	}
	return overrides
}

func described(trials []train.Trial) (all []string) {
	for _, trial := range trials {
		all = append(all, trial.String())
	}
	return all
}

func TestGrid(t *testing.T) {
	text := sample + "sweep:\n  try:\n    model.hidden: [[8, 4], 16]\n    train.l2: [7]\n"
	trials := settingsOf(t, text, tries(t, "train.l2=0.1,1e-1,x")...).Trials()
	want := []string{
		"model.hidden=[8,4] train.l2=0.1", "model.hidden=[8,4] train.l2=x",
		"model.hidden=[16] train.l2=0.1", "model.hidden=[16] train.l2=x",
	}
	if !slices.Equal(described(trials), want) {
		t.Fatalf("got %q, want %q", described(trials), want)
	}
	first := trials[0]
	if first.Err != nil || !slices.Equal(first.Model.Hidden, []int{8, 4}) || *first.Train.L2 != 0.1 || first.Train.Epochs != 10 {
		t.Errorf("the first trial is %+v", first)
	}
	wantInvalid(t, trials[1].Err, "train.l2: must be a number")
	lists := settingsOf(t, sample, tries(t, "model.hidden=[8,4],[2]")...)
	if got := described(lists.Trials()); len(got) != 2 || got[0] != "model.hidden=[8,4]" {
		t.Errorf("lists on the command line gave %q", got)
	}
}

func TestRandom(t *testing.T) {
	text := sample + "sweep:\n  trials: 200\n  try:\n    train.learning_rate: {min: 0.0001, max: 1, log: true}\n    model.type: [fm, mlp]\n"
	dims := tries(t, "model.dim=2..4")
	trials := settingsOf(t, text, dims...).Trials()
	low, seen := 0, map[int]bool{}
	for _, trial := range trials {
		if rate := trial.Train.LearningRate; rate < 0.0001 || rate > 1 || trial.Err != nil {
			t.Fatalf("drew %+v", trial)
		} else if rate < 0.01 {
			low++
		}
		seen[trial.Model.Dim] = true
	}
	if len(trials) < 195 || low < 75 || low > 125 || len(seen) != 3 || !seen[2] || !seen[4] {
		t.Errorf("of %d trials, %d are in the lower half of the log range, and the dims are %v", len(trials), low, seen)
	}
	shorter := settingsOf(t, text, append(dims, sets(t, "sweep.trials=5")...)...).Trials()
	if !slices.Equal(described(shorter), described(trials[:5])) {
		t.Errorf("a shorter sweep drew %q", described(shorter))
	}
	if other := settingsOf(t, text, append(dims, sets(t, "seed=2")...)...).Trials(); other[0].String() == trials[0].String() {
		t.Error("another seed drew the same")
	}
}

func TestBadSweep(t *testing.T) {
	many := "=" + strings.Repeat("1,", 40)
	for want, overrides := range map[string][]Override{
		"--try: sweep.try.lr: unknown key":  tries(t, "lr=1,2"),
		"has no values":                     tries(t, "model.dim="),
		"above its end":                     tries(t, "model.dim=4..2"),
		"must start above 0":                tries(t, "train.l1=0..1:log"),
		"MIN..MAX:log":                      tries(t, "train.l1=0..1:lin"),
		"whole numbers":                     tries(t, "model.dim=1..2.5"),
		"it is no number":                   tries(t, "model.type=1..2"),
		"over 1000 trials":                  tries(t, "model.dim"+many, "train.l1"+many),
		"a range needs sweep.method random": append(tries(t, "model.dim=1..2"), sets(t, "sweep.method=grid")...),
		"only for sweep.method random":      sets(t, "sweep.method=grid", "sweep.trials=3"),
		"sweep.parallel":                    sets(t, "sweep.parallel=0"),
	} {
		_, err := Source{Path: "job.yaml", Overrides: overrides}.resolve(sample)
		wantInvalid(t, err, want)
	}
}

func TestARangeOfBatchSizes(t *testing.T) {
	trials := settingsOf(t, sample, tries(t, "train.batch_size=32..512")...).Trials()
	if len(trials) < 2 || slices.ContainsFunc(trials, func(trial train.Trial) bool {
		return trial.Err != nil || *trial.Train.BatchSize < 32 || *trial.Train.BatchSize > 512
	}) {
		t.Errorf("got %q", described(trials))
	}
}
