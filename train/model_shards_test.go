package train_test

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
	"github.com/muster/muster/train/internal/saved"
)

// inShardsAndInOneFile trains the same sync model twice.
func inShardsAndInOneFile(t *testing.T, data string, change func(*train.Config)) (sharded, whole *trial) {
	sharded, whole = newTrial(t, data), newTrial(t, data)
	for _, r := range []*trial{sharded, whole} {
		r.Config.Model.Type, r.Config.Train.Mode = "deepfm", "sync"
		change(&r.Config)
	}
	sharded.Config.Model.ShardAbove, sharded.cluster.Cluster.Servers = 1, 2
	sharded.run(t)
	whole.run(t)
	return sharded, whole
}

func shardsIn(t *testing.T, dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "shard-*")))(t)
}

// wantSameWeights compares a model in shards with one in one file.
func wantSameWeights(t *testing.T, sharded, whole string) {
	t.Helper()
	a, b := must(saved.Open(t.Context(), sharded))(t), must(saved.Open(t.Context(), whole))(t)
	defer a.Close()
	defer b.Close()
	if !a.Sharded() || b.Sharded() || !reflect.DeepEqual(a.Weights, b.Weights) {
		t.Errorf("the models have the versions %d and %d, or other weights", a.Version, b.Version)
	}
}

func TestAModelInShardsIsTheModelInOneFile(t *testing.T) {
	t.Parallel()
	data := table(t, "binary", 300, 1)
	// On the opposite labels, each epoch is worse than the one before.
	opposite := write(t, "opposite.csv", strings.NewReplacer("true", "false", "false", "true").Replace(string(must(os.ReadFile(data))(t))))
	for name, change := range map[string]func(*train.Config){
		"the best epoch": func(c *train.Config) { c.Data.Validation, c.Train.Patience = []string{opposite}, 2 },
		"empty tables":   func(c *train.Config) { c.Train.Epochs, c.Model.AdmitAfter = 1, 1000 },
	} {
		t.Run(name, func(t *testing.T) {
			sharded, whole := inShardsAndInOneFile(t, data, change)
			if result := sharded.result; result.HeldOut != nil && result.BestEpoch == result.Epochs {
				t.Fatalf("the best epoch is the last: %+v", result)
			}
			wantSameWeights(t, sharded.Out, whole.Out)
			got, want := predictions(t, sharded.predictor(t), data), predictions(t, whole.predictor(t), data)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("the predictions begin %v, want %v", got[:3], want[:3])
			}
		})
	}
}

func TestAWarmStartReadsShardsOntoAnyCluster(t *testing.T) {
	t.Parallel()
	sharded, whole := inShardsAndInOneFile(t, table(t, "binary", 300, 1), func(c *train.Config) { c.Train.Epochs = 1 })
	more := table(t, "binary", 20, 2)
	warm := func(from *trial, partitions, servers int, ignore []string) *trial {
		r := newTrial(t, more)
		r.Config.Train.InitFrom, r.Config.Train.Epochs, r.Config.Train.Mode, r.Config.Data.Ignore = from.Out, 1, "sync", ignore
		r.Config.Model.ShardAbove = from.Config.Model.ShardAbove
		r.cluster.Cluster.Partitions, r.cluster.Cluster.Servers = partitions, servers
		return r
	}
	for _, ignore := range [][]string{nil, {"shop"}} {
		got, want := warm(sharded, 16, 3, ignore), warm(whole, 2, 1, ignore)
		got.run(t)
		want.run(t)
		wantSameWeights(t, got.Out, want.Out)
	}

	shard := shardsIn(t, filepath.Join(sharded.Out, "model"))[0]
	content := must(os.ReadFile(shard))(t)
	content[len(content)-1]++
	if err := os.WriteFile(shard, content, 0o666); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, warm(sharded, 4, 1, nil).try(t.Context()), fault.BadModel, shard+": this shard is damaged")
	if err := os.Remove(shard); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, warm(sharded, 4, 1, nil).try(t.Context()), fault.BadModel, shard+": this shard is missing")
}

func TestAModelOutsideTheJobsFolderStaysOneFile(t *testing.T) {
	t.Parallel()
	r := newTrial(t, table(t, "binary", 100, 1))
	r.Out, r.Config.Model.ShardAbove, r.Config.Train.Epochs = t.TempDir(), 1, 1
	r.run(t)
	if len(r.weightsFile(t)) == 0 || shardsIn(t, filepath.Join(r.cluster.Out, "model")) != nil {
		t.Error("the servers wrote shards")
	}
}

func TestASweepKeepsOnlyItsLeadersShards(t *testing.T) {
	t.Parallel()
	s := newSearch(t, 300, setting("fm", 0.00001), setting("linear", 0.1))
	s.Parallel, s.Trials[0].Model.ShardAbove, s.Trials[1].Model.ShardAbove = 1, 1, 1
	if err := s.try(t.Context()); err != nil || s.ranking[0].Index != 1 {
		t.Fatalf("got %v and %+v", err, s.ranking)
	}
	m := must(saved.Open(t.Context(), s.Job.Out))(t)
	defer m.Close()
	trials, published := must(filepath.Glob(filepath.Join(s.Job.Out, "trials", "*")))(t), shardsIn(t, s.result.Model)
	if len(trials) != 1 || m.Network.Type != "linear" || len(published) != len(m.Shards) || len(published) < 2 {
		t.Fatalf("the trials are %v, and the model is %s in %v", trials, m.Network.Type, published)
	}
	for _, shard := range m.Shards {
		original := must(os.Stat(filepath.Join(trials[0], shard.File)))(t)
		if !os.SameFile(original, must(os.Stat(filepath.Join(s.result.Model, shard.File)))(t)) {
			t.Errorf("%s was copied, not linked", shard.File)
		}
	}
}

func TestPythonReadsShards(t *testing.T) {
	t.Parallel()
	needPython(t)
	r, test := newTrial(t, everyKind(t, 2, 1)), everyKind(t, 2, 2)
	r.Config.Model.Type, r.Config.Model.ShardAbove, r.Config.Train.Epochs = "deepfm", 1, 3
	model := r.run(t).Model
	ours, theirs := predictions(t, r.predictor(t), test)[1:], python(t, "", "../examples/python/predict.py", model, test)
	if len(ours) != len(theirs) || shardsIn(t, model) == nil {
		t.Fatalf("%d rows here and %d there, from the shards %v", len(ours), len(theirs), shardsIn(t, model))
	}
	for i, row := range ours {
		if value := must(strconv.ParseFloat(row[len(row)-1], 64))(t); !(math.Abs(value-theirs[i][0]) <= 1e-5) {
			t.Fatalf("row %d: %v here and %v there", i, value, theirs[i])
		}
	}
}
