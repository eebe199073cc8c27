package jobfile

import (
	"strings"
	"testing"
)

func TestOneFileServesARunAndASweep(t *testing.T) {
	const text = `data: {train: a.csv}
model: {type: linear, dim: 4, hidden: [8]}
train: {epochs: 3, hold_out: 0.1}
sweep: {try: {model.type: [linear, fm]}}
`
	run, err := Source{Path: "job.yaml", OneModel: true}.resolve(text)
	if unused := run.Trainer.Unused(); err != nil || len(unused) != 1 || unused[0].Key != "model.hidden" {
		t.Errorf("only model.hidden serves neither, and the run has %v and %v", unused, err)
	}
	sweep, err := Source{Path: "job.yaml"}.resolve(text)
	if err != nil || sweep.Trainer.Model.Dim != 4 || sweep.Trainer.Train.HoldOut != 0.1 {
		t.Errorf("the sweep has %+v and %v", sweep.Trainer, err)
	}
	run, err = Source{Path: "job.yaml", OneModel: true, Overrides: sets(t, "model.dim=2", "model.hidden=")}.resolve(text)
	if err != nil || run.Trainer.Model.Dim != 2 || len(run.Trainer.Unused()) != 1 {
		t.Errorf("a value on the command line of a run is not for the sweep: %+v, %v", run.Trainer.Model, err)
	}
}

func TestAFlagOverrulesTheKeysThatBelongToWhatItReplaces(t *testing.T) {
	const text = "data: {train: a.csv}\nmodel: {type: deepfm, dim: 8}\ntrain: {patience: 5, round: 8}\n"
	run, err := Source{Path: "job.yaml", Overrides: sets(t, "model.type=linear", "train.epochs=1")}.resolve(text)
	if unused := run.Trainer.Unused(); err != nil || len(unused) != 1 || unused[0].Key != "train.round" {
		t.Errorf("only train.round has no effect in the file itself, and the run has %v and %v", unused, err)
	}
}

func TestAKeyCannotBeSetTwiceThroughItsSection(t *testing.T) {
	if _, err := Sets([]string{"model={dim: 2, type: fm}", "model.dim=4"}); err == nil || !strings.Contains(err.Error(), "given twice") {
		t.Errorf("got %v", err)
	}
	_, err := ReadingOptions([]string{"data.delimiter=;", "data.delimiter=,"})
	if err == nil || !strings.Contains(err.Error(), "given twice") {
		t.Errorf("got %v", err)
	}
}
