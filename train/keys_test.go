package train_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	declare "github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train"
)

// effect is what becomes of a setting that differs from a job's or a model's own.
type effect string

const (
	// obeyed says that the outcome changes, be it to a failure of the data.
	obeyed effect = "obeyed"
	// refused says that the job fails for its settings, and names the key.
	refused effect = "refused"
	ignored effect = "silently ignored"
	// absent is for a key that cannot be given in that situation.
	absent effect = "absent"
)

// keyCase classes a key in a new job, in a job with train.init_from, in the rerun of a finished job, and in scoring.
type keyCase struct {
	change                      func(c *train.Config, other string)
	fresh, warm, rerun, scoring effect
	// stopsEarly says that the key needs a job without train.epochs.
	stopsEarly bool
	// named is what a rerun's refusal says, if that is not the key.
	named string
}

func dataKey(fresh, warm, rerun, scoring effect, change func(*train.Data)) keyCase {
	return keyCase{change: func(c *train.Config, _ string) { change(&c.Data) }, fresh: fresh, warm: warm, rerun: rerun, scoring: scoring}
}

func modelKey(warm effect, change func(*train.Model)) keyCase {
	return keyCase{change: func(c *train.Config, _ string) { change(&c.Model) }, fresh: obeyed, warm: warm, rerun: refused, scoring: absent}
}

func trainKey(rerun effect, change func(*train.Train)) keyCase {
	return keyCase{change: func(c *train.Config, _ string) { change(&c.Train) }, fresh: obeyed, warm: obeyed, rerun: rerun, scoring: absent}
}

func filesKey(rerun effect, named string, change func(*train.Config, string)) keyCase {
	return keyCase{change: change, fresh: obeyed, warm: obeyed, rerun: rerun, scoring: absent, named: named}
}

func (k keyCase) early(named string) keyCase {
	k.stopsEarly, k.named = true, named
	return k
}

var keyCases = map[string]keyCase{
	"data.train":      filesKey(refused, "training data", func(c *train.Config, other string) { c.Data.Train = []string{other} }),
	"data.test":       filesKey(obeyed, "", func(c *train.Config, other string) { c.Data.Test = []string{other} }),
	"data.validation": filesKey(refused, "validation data", func(c *train.Config, other string) { c.Data.Validation = []string{other} }),

	"data.label":            dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Label = "1" }),
	"data.task":             dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Task = "regression" }),
	"data.positive":         dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Positive = "0" }),
	"data.weight":           dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Weight = "size" }),
	"data.ignore":           dataKey(obeyed, obeyed, refused, refused, func(d *train.Data) { d.Ignore = []string{"shop"} }),
	"data.categorical":      dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Categorical = []string{"size"} }),
	"data.numeric":          dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Numeric = []string{"item_id"} }),
	"data.lists":            dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Lists = []string{"size"} }),
	"data.buckets":          dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Buckets = 20 }),
	"data.missing":          dataKey(obeyed, obeyed, refused, obeyed, func(d *train.Data) { d.Missing = []string{"s1"} }),
	"data.max_bad_rows":     dataKey(obeyed, obeyed, obeyed, obeyed, func(d *train.Data) { d.MaxBadRows = 0 }),
	"data.format":           dataKey(obeyed, obeyed, obeyed, obeyed, func(d *train.Data) { d.Format = "parquet" }),
	"data.delimiter":        dataKey(obeyed, obeyed, obeyed, obeyed, func(d *train.Data) { d.Delimiter = "tab" }),
	"data.header":           dataKey(obeyed, obeyed, obeyed, obeyed, func(d *train.Data) { d.Header = new(false) }),
	"data.encoding":         dataKey(obeyed, obeyed, obeyed, obeyed, func(d *train.Data) { d.Encoding = "utf-16le" }),
	"data.decimal":          dataKey(obeyed, obeyed, refused, obeyed, func(d *train.Data) { d.Decimal = "comma" }),
	"data.dates":            dataKey(obeyed, obeyed, refused, obeyed, func(d *train.Data) { d.Dates = "month_first" }),
	"data.negatives_kept":   filesKey(refused, "", func(c *train.Config, _ string) { c.Data.NegativesKept = 0.5 }),
	"data.sample_negatives": filesKey(refused, "", func(c *train.Config, _ string) { c.Data.SampleNegatives = 0.5 }),
	"data.labels": dataKey(
		obeyed,
		refused,
		refused,
		refused,
		func(d *train.Data) { d.Label, d.Labels = "", []string{"y", "size"} },
	),
	"data.user":   dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.User = "price" }),
	"data.item":   dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Item = "price" }),
	"data.shares": dataKey(obeyed, refused, refused, refused, func(d *train.Data) { d.Shares = []string{"size=item_id"} }),
	"data.group":  dataKey(obeyed, obeyed, refused, obeyed, func(d *train.Data) { d.Group = "shop" }).early(""),
	// Scoring holds no rows out, and accepts the options that trained the model.
	"data.time": dataKey(obeyed, obeyed, refused, ignored, func(d *train.Data) { d.Time = "day" }).early(""),
	// The test's one file is one bundle, whatever the room.
	"data.shuffle_bytes": dataKey(ignored, ignored, refused, ignored, func(d *train.Data) { d.ShuffleBytes = 1 << 20 }),
	// This one changes nothing for sound data. TestDataInAnotherUnitIsRefusedWhereverItIsScored has data that it lets through.
	"data.check": dataKey(ignored, ignored, ignored, ignored, func(d *train.Data) { d.Check = new(false) }),
	// These two are about files of another kind than the test's.
	"data.columns":    dataKey(refused, refused, refused, absent, func(d *train.Data) { d.Columns = strings.Fields("a b c d e y") }),
	"data.idx_labels": dataKey(refused, refused, refused, absent, func(d *train.Data) { d.IDXLabels = []string{"labels"} }),

	"model.type":          modelKey(refused, func(m *train.Model) { m.Type = "fm" }),
	"model.dim":           modelKey(refused, func(m *train.Model) { m.Dim = 3 }),
	"model.hidden":        modelKey(refused, func(m *train.Model) { m.Hidden = []int{3} }),
	"model.admit_after":   modelKey(obeyed, func(m *train.Model) { m.AdmitAfter = 1000 }),
	"model.evict_after":   modelKey(obeyed, func(m *train.Model) { m.EvictAfter = 1 }),
	"model.memory_budget": modelKey(obeyed, func(m *train.Model) { m.MemoryBudget = 20_000 }),
	// These two are for a module, and the tests in python/tests show them obeyed.
	"model.options": {
		change: func(c *train.Config, _ string) { c.Model.Options = map[string]string{"depth": "2"} },
		fresh:  refused, warm: refused, rerun: refused, scoring: absent,
	},
	"train.device": {
		change: func(c *train.Config, _ string) { c.Train.Device = "cuda" },
		fresh:  refused, warm: refused, rerun: refused, scoring: absent,
	},
	"model.keep_values": {
		change: func(c *train.Config, _ string) { c.Model.KeepValues = []string{"shop"} },
		fresh:  obeyed, warm: obeyed, rerun: obeyed, scoring: absent,
	},
	"model.shard_above": {
		change: func(c *train.Config, _ string) { c.Model.ShardAbove = 1 }, fresh: obeyed, warm: obeyed, rerun: obeyed, scoring: absent,
	},

	"train.epochs":        trainKey(obeyed, func(c *train.Train) { c.Epochs = 2 }),
	"train.learning_rate": trainKey(refused, func(c *train.Train) { c.LearningRate = 0.1 }),
	"train.schedule":      trainKey(refused, func(c *train.Train) { c.Schedule = "cosine" }),
	"train.optimizer":     trainKey(refused, func(c *train.Train) { c.Optimizer = "adam" }),
	"train.l1":            trainKey(refused, func(c *train.Train) { c.L1 = 0.1 }),
	"train.l2":            trainKey(refused, func(c *train.Train) { c.L2 = new(0.1) }),
	"train.batch_size":    trainKey(refused, func(c *train.Train) { c.BatchSize = new(7) }),
	"train.mode":          trainKey(refused, func(c *train.Train) { c.Mode = "async" }),
	"train.round":         trainKey(refused, func(c *train.Train) { c.Round = 2 }),
	"train.hold_out":      trainKey(refused, func(c *train.Train) { c.HoldOut = 0.4 }).early("held-out rows"),
	"train.patience":      trainKey(obeyed, func(c *train.Train) { c.Patience = 2 }).early(""),
	"train.max_epochs":    trainKey(refused, func(c *train.Train) { c.MaxEpochs = 1 }).early(""),
	"train.init_from":     trainKey(refused, func(c *train.Train) { c.InitFrom = "/nowhere" }),
}

// mixedRows has a column for each option to act on, labels that are noise, and one bad row.
func mixedRows(t *testing.T, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 5))
	var text strings.Builder
	text.WriteString("shop;item_id;price;size;day;y\n")
	for range 200 {
		fmt.Fprintf(&text, "s%d;%d;%d.%03d;%d;%02d/%02d/2024;%d\n", random.IntN(3), random.IntN(150)+int(100*seed),
			1+random.IntN(9), random.IntN(1000), 1+random.IntN(5), 1+random.IntN(12), 1+random.IntN(12), random.IntN(2))
	}
	return write(t, "rows.csv", text.String()+"s1;2;7;1;01/02/2024;0\ns1;2\n")
}

// outcome sums up all that a run gives.
func (r *trial) outcome(t *testing.T) (string, error) {
	if err := r.try(t.Context()); err != nil {
		return "", err
	}
	r.result.Model = ""
	sum := sha256.New()
	for _, path := range must(filepath.Glob(filepath.Join(r.Out, "model", "*.safetensors")))(t) {
		sum.Write(must(os.ReadFile(path))(t))
	}
	return fmt.Sprintf("%+v %x", r.result, sum.Sum(nil)), nil
}

// baseline is a finished job, and the outcomes that a changed key is compared with.
type baseline struct {
	job                  *trial
	warmConfig           train.Config
	fresh, warm, scoring string
}

func newBaseline(t *testing.T, stopsEarly bool) baseline {
	r := newTrial(t, mixedRows(t, 1))
	data, c := &r.Config.Data, &r.Config.Train
	data.MaxBadRows, data.Dates, data.Decimal = 1, "day_first", "point"
	c.Mode, c.Epochs, c.BatchSize = "sync", 1, new(13)
	if stopsEarly {
		c.Epochs, c.Patience, c.LearningRate = 0, 1, 0.3
	}
	b := baseline{job: r, fresh: must(r.outcome(t))(t), warmConfig: r.Config}
	b.scoring = must(b.score(t, r.Config))(t)
	b.warmConfig.Train.InitFrom, b.warmConfig.Data.Train = r.Out, []string{mixedRows(t, 2)}
	if stopsEarly {
		// The earlier model may stay unbeaten, and a limit on epochs must still show.
		b.warmConfig.Train.Patience = 3
	}
	b.warm = must(jobWith(t, b.warmConfig).outcome(t))(t)
	return b
}

func jobWith(t *testing.T, config train.Config) *trial {
	r := newTrial(t, "")
	r.Config = config
	return r
}

func (b baseline) score(t *testing.T, c train.Config) (string, error) {
	result, err := b.job.predictor(t).Evaluate(t.Context(), train.Input{Paths: c.Data.Train, Options: c.Data.DataOptions}, "")
	return string(must(json.Marshal(result))(t)), err
}

func effectOf(before, after string, err error, names ...string) effect {
	forSettings := fault.HasReason(err, fault.BadConfig) || fault.HasReason(err, fault.Incompatible)
	for _, name := range names {
		if forSettings && name != "" && strings.Contains(err.Error(), name) {
			return refused
		}
	}
	if err == nil && after == before {
		return ignored
	}
	return obeyed
}

func TestEveryKeyIsObeyedOrRefused(t *testing.T) {
	t.Parallel()
	baselines := map[bool]baseline{false: newBaseline(t, false), true: newBaseline(t, true)}
	other := mixedRows(t, 3)
	for _, declared := range declare.Of(new(train.Config)) {
		key := declared.Key
		if isForStreams(key) {
			continue
		}
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			k, classed := keyCases[key]
			if !classed {
				t.Fatal("add the key to keyCases, and to conditionalKeys if other settings can leave it without effect")
			}
			b := baselines[k.stopsEarly]
			fresh, warm, rerun := jobWith(t, b.job.Config), jobWith(t, b.warmConfig), jobWith(t, b.job.Config)
			if err := os.CopyFS(rerun.Out, os.DirFS(b.job.Out)); err != nil {
				t.Fatal(err)
			}
			check := func(situation string, want effect, before, after string, err error) {
				if got := effectOf(before, after, err, key, k.named); got != want {
					t.Errorf("in %s it is %s, want %s: %v", situation, got, want, err)
				}
			}
			for _, r := range []*trial{fresh, warm, rerun} {
				k.change(&r.Config, other)
			}
			after, err := fresh.outcome(t)
			check("a new job", k.fresh, b.fresh, after, err)
			after, err = warm.outcome(t)
			check("a warm start", k.warm, b.warm, after, err)
			after, err = rerun.outcome(t)
			check("a rerun", k.rerun, b.fresh, after, err)
			if k.scoring != absent {
				after, err = b.score(t, fresh.Config)
				check("scoring", k.scoring, b.scoring, after, err)
			}
		})
	}
}

func TestAKeyThatOtherSettingsLeaveWithoutEffectIsRefused(t *testing.T) {
	t.Parallel()
	data, sparse, linear := table(t, "binary", 100, 1), documents(t, 30, 1), newTrial(t, table(t, "binary", 100, 1))
	vectors := write(t, "rows.csv", "v,y\n"+strings.Repeat("0.5|1.5,0\n2.5|0.5,1\n", 20))
	linear.Config.Model.Type, linear.Config.Train.Epochs = "linear", 1
	linear.run(t)
	for _, c := range []struct {
		key, data string
		change    func(*train.Config)
	}{
		{"model.dim", data, func(c *train.Config) { c.Model = train.Model{Type: "linear", Dim: 4} }},
		{"model.dim", sparse, func(c *train.Config) { c.Model.Dim = 4 }},
		{"model.dim", vectors, func(c *train.Config) { c.Model.Dim = 4 }},
		{"model.dim", data, func(c *train.Config) { c.Model.Dim, c.Train.InitFrom = 4, linear.Out }},
		{"model.hidden", data, func(c *train.Config) { c.Model = train.Model{Type: "fm", Hidden: []int{4}} }},
		{"model.hidden", data, func(c *train.Config) { c.Model.Hidden, c.Train.InitFrom = []int{4}, linear.Out }},
		{"train.patience", data, func(c *train.Config) { c.Train.Patience = 2 }},
		{"train.max_epochs", data, func(c *train.Config) { c.Train.MaxEpochs = 2 }},
		{"train.hold_out", data, func(c *train.Config) { c.Train.HoldOut = 0.1 }},
		{"train.hold_out", data, func(c *train.Config) { c.Train.Epochs, c.Train.HoldOut, c.Data.Validation = 0, 0.1, []string{data} }},
		{"train.round", data, func(c *train.Config) { c.Train.Round = 2 }},
		{"train.schedule", data, func(c *train.Config) { c.Train.Schedule = "plateau" }},
		{"train.l1", data, func(c *train.Config) { c.Model.Type, c.Train.Optimizer, c.Train.L1 = "mlp", "ftrl", 1 }},
		{"data.buckets", sparse, func(c *train.Config) { c.Data.Buckets = 4 }},
		{"data.delimiter", sparse, func(c *train.Config) { c.Data.Delimiter = ";" }},
	} {
		r := newTrial(t, c.data)
		r.Config.Train.Epochs = 1
		c.change(&r.Config)
		wantFailure(t, r.try(t.Context()), fault.BadConfig, c.key+": ")
	}
}

func TestASweepRefusesOnlyAKeyThatNoTrialUses(t *testing.T) {
	t.Parallel()
	s := newSearch(t, 200, setting("linear", 0.05), setting("linear", 0.1))
	s.Trials[0].Model.Dim, s.Trials[1].Model.Dim, s.Job.Config.Train.HoldOut = 4, 4, 0.3
	wantFailure(t, s.try(t.Context()), fault.BadConfig, "model.dim: ")
	s.Trials[1].Model.Type = "fm"
	if err := s.try(t.Context()); err != nil || s.ranking[1].Failure != nil || s.result.Examples != 140 {
		t.Fatalf("got %v, %+v and %+v", err, s.ranking, s.result)
	}
	s.Job.Config.Train.HoldOut = 0.1
	wantFailure(t, s.try(t.Context()), fault.Incompatible, "train.hold_out")
}
