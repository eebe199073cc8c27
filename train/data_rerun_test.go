package train_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// addBeside writes more rows into the folder of a file.
func addBeside(t *testing.T, file string) string {
	path := filepath.Join(filepath.Dir(file), "added.csv")
	testkit.NoError(t, os.Rename(table(t, "binary", 50, 9), path))
	return path
}

// stateRecords lists the generations that have stored any of the program's values.
func (r *trial) stateRecords(t *testing.T) []string {
	return must(filepath.Glob(filepath.Join(r.Out, "records", "state-*")))(t)
}

func (r *trial) wantNote(t *testing.T, texts ...string) {
	t.Helper()
	testkit.WantText(t, "the notes", strings.Join(r.notes, "\n"), texts...)
}

func TestAFinishedJobRefusesAnAddedFile(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"training", "validation"} {
		data, validation := table(t, "binary", 200, 1), table(t, "binary", 100, 2)
		r := newTrial(t, filepath.Dir(data))
		r.Config.Data.Label, r.Config.Train.Epochs = "y", 1
		r.Config.Data.Validation = []string{filepath.Join(filepath.Dir(validation), "*.csv")}
		r.run(t)
		beside := map[string]string{"training": data, "validation": validation}[name]
		// A scan passes over these.
		testkit.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(beside), "empty.csv"), nil, 0o666))
		testkit.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(beside), "_SUCCESS"), []byte("done"), 0o666))
		r.run(t)

		added, weights, stored := addBeside(t, beside), r.weightsFile(t), r.stateRecords(t)
		for _, epochs := range []int{1, 2} {
			r.Config.Train.Epochs = epochs
			err := r.try(t.Context())
			wantFailure(t, err, fault.Incompatible, added+" is new in its "+name+" data")
			wantFailure(t, err, fault.Incompatible, "--init-from "+r.Out)
		}
		if !bytes.Equal(weights, r.weightsFile(t)) || !slices.Equal(stored, r.stateRecords(t)) {
			t.Error("the refusal has changed the folder")
		}
		r.Config.Data.Train, r.Config.Data.Validation = []string{data}, []string{validation}
		if got := r.run(t).Examples; got != 2*200 {
			t.Errorf("with the old files named, %d examples were applied", got)
		}
	}
}

func TestAnUnfinishedJobResumesOnItsOwnFiles(t *testing.T) {
	t.Parallel()
	for name, leaveUnfinished := range map[string]func(*trial){
		"in mid-run": func(r *trial) { r.interrupt(t, 3) },
		"taken further": func(r *trial) {
			r.Config.Train.Epochs = 1
			r.run(t)
			r.Config.Train.Epochs = 2
			r.interrupt(t, 3)
		},
		"with another option": func(r *trial) {
			r.interrupt(t, 3)
			r.Config.Data.MaxBadRows = 5
		},
		"before the model was written": func(r *trial) {
			model := filepath.Join(r.Out, "model")
			r.Observer.Epoch = func(train.Epoch) { testkit.NoError(t, os.WriteFile(model, nil, 0o666)) }
			if err := r.try(t.Context()); err == nil {
				t.Fatal("the model was written")
			}
			r.Observer.Epoch = nil
			testkit.NoError(t, os.Remove(model))
		},
	} {
		data := table(t, "binary", 200, 1)
		r := newTrial(t, filepath.Dir(data))
		r.Config.Data.Label, r.Config.Train.Epochs = "y", 2
		leaveUnfinished(r)
		added := addBeside(t, data)
		if got := r.run(t).Examples; got != 2*200 {
			t.Errorf("%s: %d examples were applied", name, got)
		}
		r.wantNote(t, added+" is new in the training data, and left out")
		wantFailure(t, r.try(t.Context()), fault.Incompatible, added)
	}
}

// A coordinator can be killed after it has written the model, and before it has recorded the job's end.
func TestARestartEndsAsTheLastRunWouldHave(t *testing.T) {
	t.Parallel()
	data, test := table(t, "binary", 200, 1), table(t, "binary", 100, 2)
	r := newTrial(t, filepath.Dir(data))
	r.Config.Data.Label, r.Config.Data.Test, r.Config.Train.Epochs = "y", []string{filepath.Dir(test)}, 1
	before := r.run(t).Test["log_loss"]
	status := filepath.Join(r.Out, "status.json")
	killed := strings.Replace(testkit.ReadText(status), `"succeeded"`, `"running"`, 1)
	testkit.NoError(t, os.WriteFile(status, []byte(killed), 0o666))

	added, addedTest := addBeside(t, data), addBeside(t, test)
	if got := r.run(t).Test["log_loss"]; float32(got) != float32(before) {
		t.Errorf("the test loss went from %v to %v", before, got)
	}
	r.wantNote(t, added+" is new in the training data, and left out", addedTest+" is new in the test data, and left out")
	wantFailure(t, r.try(t.Context()), fault.Incompatible, added)
}

func TestAFileAddedToTheTestDataIsScored(t *testing.T) {
	t.Parallel()
	test := table(t, "binary", 100, 2)
	r := newTrial(t, table(t, "binary", 200, 1))
	r.Config.Data.Test, r.Config.Train.Epochs = []string{filepath.Dir(test)}, 1
	before := r.run(t).Test["log_loss"]
	addBeside(t, test)
	got := r.run(t).Test["log_loss"]
	want := must(r.predictor(t).Evaluate(t.Context(), train.Input{Paths: r.Config.Data.Test}, ""))(t)
	if got == before || want.Rows != 150 || float32(got) != float32(want.Metrics["log_loss"]) {
		t.Errorf("the loss went from %v to %v, and all the files give %+v", before, got, want)
	}
}

func TestAFinishedSweepRefusesAnAddedFile(t *testing.T) {
	t.Parallel()
	s := newSearch(t, 200, setting("linear", 0.05))
	data := s.Job.Config.Data.Train[0]
	s.Job.Config.Data.Train = []string{filepath.Dir(data)}
	testkit.NoError(t, s.try(t.Context()))
	added := addBeside(t, data)
	wantFailure(t, s.try(t.Context()), fault.Incompatible, added)
	s.Trials = append(s.Trials, setting("fm", 0.05))
	wantFailure(t, s.try(t.Context()), fault.Incompatible, added)
}

func TestARefusedRerunStoresNothing(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "binary", 200, 1))
	r.Config.Train.Epochs = 1
	r.run(t)
	stored := r.stateRecords(t)
	// New test data alone would be stored.
	r.Config.Data.Test, r.Config.Model.Type = []string{table(t, "binary", 50, 2)}, "fm"
	wantFailure(t, r.try(t.Context()), fault.Incompatible, "model.type")
	if got := r.stateRecords(t); len(stored) == 0 || !slices.Equal(got, stored) {
		t.Errorf("the records were %q, and are %q", stored, got)
	}
}
