package train_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
)

// meetings writes rows in which each of ten users meets item i of the list i+1 times. The column "town" must stay private.
func meetings(t *testing.T, items ...string) string {
	text := "user,item,town,y\n"
	for user := range 10 {
		for i, item := range items {
			text += strings.Repeat(fmt.Sprintf("u%d,%s,secret%d,%d\n", user, item, (user+i)%3, (user+i)%2), i+1)
		}
	}
	return write(t, "meetings.csv", text)
}

// pairTrial is one epoch of mf with a stated user and item.
func pairTrial(t *testing.T, files ...string) *trial {
	r := newTrial(t, files[0])
	r.Config.Data.Train, r.Config.Data.User, r.Config.Data.Item = files, "user", "item"
	r.Config.Model.Type, r.Config.Model.Dim, r.Config.Train.Epochs = "mf", 4, 1
	return r
}

// keptValues returns, for each column that a model keeps, its values with their counts, as in "b=2 a=1".
func keptValues(t *testing.T, dir string) map[string]string {
	t.Helper()
	m := must(saved.Open(t.Context(), dir))(t)
	defer m.Close()
	kept := map[string]string{}
	for _, file := range m.Values {
		values := must(file.Decode(m.Encoding))(t)
		var words []string
		for i, count := range values.Counts {
			words = append(words, fmt.Sprintf("%s=%d", values.Text(i), count))
		}
		kept[file.Column] = strings.Join(words, " ")
	}
	return kept
}

func wantKept(t *testing.T, dir, column, want string, columns ...string) {
	t.Helper()
	kept := keptValues(t, dir)
	if got := slices.Sorted(maps.Keys(kept)); kept[column] != want || !slices.Equal(got, columns) {
		t.Errorf("the model keeps the columns %q, and %q of %s; want %q and %q", got, kept[column], column, columns, want)
	}
}

func valuesFiles(t *testing.T, dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "values-*")))(t)
}

func TestAModelKeepsItsUsersAndItemsAndNoOtherText(t *testing.T) {
	t.Parallel()
	r := pairTrial(t, meetings(t, "007", "=cmd()", `"a,b"`, "Zürich", ""), meetings(t, "007", "b"))
	r.run(t)
	wantKept(t, r.Out, "item", "Zürich=40 a,b=30 007=20 =cmd()=20 b=20", "item", "user")
	for _, path := range must(filepath.Glob(filepath.Join(r.Out, "model", "*")))(t) {
		if filepath.Base(path) != "model.json" && bytes.Contains(must(os.ReadFile(path))(t), []byte("secret")) {
			t.Errorf("%s has the text of a column that was not named", path)
		}
	}
	_, err := r.predictor(t).Vectors(t.Context(), "town")
	wantFailure(t, err, fault.BadConfig, "model.keep_values=town")

	plain := newTrial(t, r.Config.Data.Train[0])
	plain.Config.Train.Epochs = 1
	plain.run(t)
	wantKept(t, plain.Out, "", "")
}

func TestARerunChangesTheKeptColumnsWithoutTraining(t *testing.T) {
	t.Parallel()
	for name, shardAbove := range map[string]int64{"one file": 0, "shards": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := pairTrial(t, meetings(t, "a", "b"))
			r.Config.Model.ShardAbove = shardAbove
			r.run(t)
			r.Config.Model.KeepValues = []string{"Town"}
			r.run(t)
			wantKept(t, r.Out, "town", "secret1=11 secret0=10 secret2=9", "item", "town", "user")
			if v := must(r.predictor(t).Vectors(t.Context(), "town"))(t); len(r.epochs) > 0 || v.Width != 4 || len(v.Values) != 3 {
				t.Errorf("the rerun trained %d epochs, and exports %+v", len(r.epochs), v)
			}
			r.Config.Model.KeepValues = nil
			r.run(t)
			for _, dir := range []string{"model", "values"} {
				if files := valuesFiles(t, filepath.Join(r.Out, dir)); len(files) != 2 {
					t.Errorf("the folder still has %q", files)
				}
			}
			r.Config.Model.KeepValues = []string{"y"}
			wantFailure(t, r.try(t.Context()), fault.BadConfig, "model.keep_values: column y is not one of the model's features")
		})
	}
}

func TestValuesDoNotDependOnPagesOrWorkers(t *testing.T) {
	files := []string{meetings(t, "1", "2", "3"), meetings(t, "3.0", "4", "1.0"), meetings(t, "5", "4.0")}
	whole, paged := pairTrial(t, files...), pairTrial(t, files...)
	whole.cluster.Cluster.Workers = 1
	whole.run(t)
	train.ShrinkValues(t, 50, 1<<20)
	paged.run(t)
	wantKept(t, paged.Out, "item", "1=40 3=40 4=40 2=20 5=10", "item", "user")
	names := func(r *trial) string {
		return strings.ReplaceAll(fmt.Sprint(valuesFiles(t, filepath.Join(r.Out, "model"))), r.Out, "")
	}
	if names(whole) != names(paged) {
		t.Errorf("the files are %s and %s", names(whole), names(paged))
	}
}

func TestValuesPastTheLimit(t *testing.T) {
	// The ten users take 220 bytes.
	train.ShrinkValues(t, 1<<20, 200)
	r := pairTrial(t, meetings(t, "a", "b"))
	r.Config.Model.KeepValues = []string{"user"}
	wantFailure(t, r.try(t.Context()), fault.BadConfig, `model.keep_values: the values of column "user" take more than 256 MiB`)
	if len(r.epochs) > 0 {
		t.Error("the job trained before it was refused")
	}
	r.Config.Model.KeepValues = nil
	r.run(t)
	wantKept(t, r.Out, "item", "b=20 a=10", "item")
	if notes := strings.Join(r.notes, "\n"); !strings.Contains(notes, `warning: the values of column "user" take more than`) {
		t.Errorf("the notes are %s", notes)
	}
}

func TestAWarmStartKeepsTheEarlierValuesEvenIfItResumesWithoutThem(t *testing.T) {
	t.Parallel()
	monday, tuesday := pairTrial(t, meetings(t, "a", "b")), pairTrial(t, meetings(t, "c", "b"))
	monday.Config.Model.KeepValues = []string{"town"}
	monday.run(t)
	tuesday.Config.Train.InitFrom, tuesday.Config.Train.Epochs = monday.Out, 1000
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	tuesday.Observer.Epoch = func(train.Epoch) { stop() }
	if err := tuesday.try(ctx); err == nil {
		t.Fatal("the job was not stopped")
	}
	for _, path := range valuesFiles(t, filepath.Join(monday.Out, "model")) {
		testkit.NoError(t, os.Remove(path))
	}
	tuesday.Config.Train.Epochs = len(tuesday.epochs) + 2
	tuesday.run(t)
	wantKept(t, tuesday.Out, "item", "b=20 c=10 a=0", "item", "town", "user")

	wednesday := pairTrial(t, meetings(t, "c", "d"))
	wednesday.Config.Train.InitFrom = monday.Out
	wantFailure(t, wednesday.try(t.Context()), fault.BadModel, "are gone")
	wednesday.Config.Train.InitFrom, wednesday.Config.Data.Ignore = tuesday.Out, []string{"town"}
	wednesday.run(t)
	wantKept(t, wednesday.Out, "item", "d=20 c=10 a=0 b=0", "item", "user")
}

func TestDamagedValuesStopOnlyThoseWhoNeedThem(t *testing.T) {
	t.Parallel()
	r := pairTrial(t, meetings(t, "a", "b"))
	r.run(t)
	before := r.predictor(t)
	refuses := func(text string) {
		t.Helper()
		p := r.predictor(t)
		_, err := p.Recommender(t.Context(), "")
		wantFailure(t, err, fault.BadModel, text)
		if rows := predictions(t, p, r.Config.Data.Train[0]); len(rows) != 31 {
			t.Errorf("predict gives %d lines", len(rows))
		}
	}
	for _, path := range valuesFiles(t, filepath.Join(r.Out, "model")) {
		content := must(os.ReadFile(path))(t)
		content[len(content)-1]++
		testkit.NoError(t, os.WriteFile(path, content, 0o666))
	}
	refuses("is damaged")
	path := filepath.Join(r.Out, "model", "model.json")
	newer := strings.ReplaceAll(testkit.ReadText(path), "\"version\": 1,\n   \"column\"", `"version": 2, "column"`)
	testkit.NoError(t, os.WriteFile(path, []byte(newer), 0o666))
	refuses("format version 2")
	if v := must(before.Vectors(t.Context(), "item"))(t); !slices.Equal(v.Values, []string{"b", "a"}) {
		t.Errorf("a model that was loaded earlier has the items %q", v.Values)
	}
}

func TestASweepsBestModelHasItsValues(t *testing.T) {
	t.Parallel()
	base := pairTrial(t, meetings(t, "a", "b"))
	s := &search{Sweep: train.Sweep{Job: base.Job, Trials: []train.Trial{setting("mf", 0.05), setting("fm", 0.1)}}, cluster: base.cluster}
	testkit.NoError(t, s.try(t.Context()))
	wantKept(t, base.Out, "item", "b=20 a=10", "item", "user")
	for i := range s.Trials {
		s.Trials[i].Model.KeepValues = []string{"town"}
	}
	testkit.NoError(t, s.try(t.Context()))
	wantKept(t, base.Out, "item", "b=20 a=10", "item", "town", "user")
}

func TestValuesAreReplacedWithAModelOnS3(t *testing.T) {
	r := pairTrial(t, meetings(t, "a", "b"))
	r.Out = s3test.Folder(t)
	r.cluster.Out = r.Out
	for _, shardAbove := range []int64{0, 1} {
		r.Config.Model.ShardAbove, r.Config.Model.KeepValues = shardAbove, []string{"town"}
		r.run(t)
		wantKept(t, r.Out, "item", "b=20 a=10", "item", "town", "user")
		r.Config.Model.KeepValues = nil
		r.run(t)
		wantKept(t, r.Out, "item", "b=20 a=10", "item", "user")
		if files := must(storage.Open(r.Out).List(t.Context(), "model"))(t); strings.Count(fmt.Sprint(files), "values-") != 2 {
			t.Errorf("the model's folder has %q", files)
		}
	}
}
