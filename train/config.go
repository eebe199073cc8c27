package train

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/options"
)

// Config is the data, model, train, follow, kafka and publish sections of a job file. Start from [Defaults].
//
// Each field is the key of the same name, as Train.LearningRate is train.learning_rate. docs/configuration.md gives their meanings.
type Config struct {
	Data    Data
	Model   Model
	Train   Train
	Follow  Follow
	Publish Publish
}

func init() { setting.Register((*Config).settings) }

func (c *Config) settings() setting.Table {
	return slices.Concat(c.Data.settings(), c.Model.settings(), c.Train.settings(), c.Follow.settings(), c.Publish.settings())
}

// Data says what to learn from.
type Data struct {
	Train           []string
	Follow          bool
	Test            []string
	Validation      []string
	NegativesKept   float64
	SampleNegatives float64
	DataOptions
}

func (d *Data) settings() setting.Table {
	return append(setting.Table{
		{Key: "data.train", Flag: "train", To: &d.Train, Path: true,
			Help: "The training data: each a `FILE`, glob or folder."},
		{Key: "data.follow", Flag: "follow", To: &d.Follow,
			Help: "Train on rows as they arrive and publish the model as it changes, until the job is stopped. " +
				"data.train may then also be kafka://HOST:PORT/TOPIC."},
		{Key: "data.test", Flag: "test", To: &d.Test, Path: true,
			Help: "A `FILE`, glob or folder that the finished model is scored on. It never steers training."},
		{Key: "data.validation", Flag: "validation", To: &d.Validation, Path: true,
			Help: "A `FILE`, glob or folder for early stopping, in place of held-out training rows."},
		{Key: "data.negatives_kept", To: &d.NegativesKept, Unset: "all",
			Help: "The share of the negatives that the training data kept. The model's probabilities are corrected for it."},
		{Key: "data.sample_negatives", To: &d.SampleNegatives, Unset: "all",
			Help: "Train on only this share of the negatives, drawn anew in each epoch. The model's probabilities stay calibrated."},
	}, d.declared()...)
}

// DataOptions say how files are read. Whatever is left at its zero value is worked out from them.
// A column is given by its name, in any letter case, or by its number from 1.
//
// It has a field for each key of the data section other than those of [Data] itself: Label for data.label, MaxBadRows for
// data.max_bad_rows, and so on.
type DataOptions options.Data

func (o *DataOptions) declared() setting.Table { return (*options.Data)(o).Settings() }

// Model describes the network and its tables.
type Model struct {
	Type         string
	Dim          int
	Hidden       []int
	Options      map[string]string
	AdmitAfter   int
	EvictAfter   int
	ExpireAfter  time.Duration
	MemoryBudget int64
	ShardAbove   int64
	KeepValues   []string
}

func (m *Model) settings() setting.Table {
	return setting.Table{
		{Key: "model.type", Flag: "model", To: &m.Type, Unset: "by the data", Choices: model.Types(),
			Help: "The `MODEL`, which is a PyTorch module such as net.py:Net, or a built-in one."},
		{Key: "model.options", To: &m.Options,
			Help: "The keyword arguments of a module's constructor, by name."},
		{Key: "model.dim", To: &m.Dim, Unset: "by the model", Min: 0, Max: model.MaxDim,
			Help: "The length of an embedding."},
		{Key: "model.hidden", To: &m.Hidden, Unset: "by the data", Min: 1, Max: model.MaxWidth,
			Help: "The widths of the hidden layers of mlp, deepfm and towers."},
		{Key: "model.admit_after", To: &m.AdmitAfter, Min: 0, Max: 1 << 24,
			Help: "A key gets a row once it has been seen this often. 0 admits every key."},
		{Key: "model.evict_after", To: &m.EvictAfter, Min: 0, Max: math.MaxInt32,
			Help: "A row is dropped when this many pushes have passed it by. 0 keeps every row."},
		{Key: "model.expire_after", To: &m.ExpireAfter, Unset: "never", Min: time.Second, Max: 100 * 365 * 24 * time.Hour,
			Help: "In a job with --follow, a row is dropped when no event has had its key for this long, such as 30d. " +
				"The time is that of the column data.time, or else that of the events' arrival."},
		{Key: "model.memory_budget", To: &m.MemoryBudget, Min: 0, Max: int64(1 << 60),
			Help: "The bytes that the tables may take on all servers together. The stalest rows make room. 0 sets no limit."},
		{Key: "model.shard_above", To: &m.ShardAbove, Unset: "256 MiB", Min: 0, Max: int64(1 << 60),
			Help: "A model whose weights take more bytes than this is written by the servers in shards, and not as one file."},
		{Key: "model.keep_values", To: &m.KeepValues, Unset: "the user and the item",
			Help: "More columns whose values the model keeps as they were written, so that their vectors can be exported."},
	}
}

// Train says how to fit the model.
type Train struct {
	Epochs       int
	LearningRate float64
	Schedule     string
	Optimizer    string
	L1           float64
	L2           *float64
	BatchSize    *int
	Mode         string
	Round        int
	HoldOut      float64
	Patience     int
	MaxEpochs    int
	InitFrom     string
	Device       string
}

const (
	modeAsync = "async"
	modeSync  = "sync"

	maxEpochs   = 1_000_000
	defaultRate = 0.05
)

func (t *Train) settings() setting.Table {
	return setting.Table{
		{Key: "train.epochs", Flag: "epochs", To: &t.Epochs, Unset: "until held-out rows stop improving", Min: 0, Max: maxEpochs,
			Help: "Apply every training row exactly `N` times, and hold none out."},
		{Key: "train.learning_rate", To: &t.LearningRate, Default: defaultRate, Live: true,
			Help: "The optimizer's step size. Embeddings and hidden layers take a multiple of it that suits the data. " +
				"A module takes it as it is, and with adam its default is 0.001."},
		{Key: "train.schedule", To: &t.Schedule, Unset: "cooldown with train.epochs, else plateau",
			Choices: []string{"constant", "cooldown", "linear", "cosine", "plateau"},
			Help:    "How the rate falls."},
		{Key: "train.optimizer", To: &t.Optimizer, Unset: "rowwise_adagrad for a built-in model with embeddings, else adagrad",
			Choices: []string{adagrad, rowwiseAdagrad, "adam", "ftrl", "momentum", "sgd"},
			Help:    "The optimizer."},
		{Key: "train.l1", To: &t.L1, Min: 0, Max: 1e6,
			Help: "The L1 penalty on the weights."},
		{Key: "train.l2", To: &t.L2, Unset: "by the model", Min: 0, Max: 1e6,
			Help: "The L2 penalty on the weights."},
		{Key: "train.batch_size", To: &t.BatchSize, Unset: "128, rising to 1024 on large data", Min: 1, Max: 1 << 20,
			Help: "The most rows in one step, which never exceeds a piece of the data."},
		{Key: "train.mode", Flag: "mode", To: &t.Mode, Default: modeAsync, Choices: []string{modeAsync, modeSync},
			Help: "The `MODE`, where sync gives the same model to the byte on any cluster."},
		{Key: "train.device", Flag: "device", To: &t.Device, Default: "cpu", Choices: []string{"cpu", "cuda"},
			Help: "The `DEVICE` on which workers run a PyTorch module."},
		{Key: "train.round", To: &t.Round, Default: 4, Min: 1, Max: 1024,
			Help: "In sync mode, the batches that are summed into one update. So many workers can be busy at once."},
		{Key: "train.hold_out", To: &t.HoldOut, Unset: "10 times the root of the row count, and at most a fifth", Min: 0, Max: 0.9,
			Help: "The share of training rows held out for early stopping."},
		{Key: "train.patience", To: &t.Patience, Unset: "by the data's size", Min: 0, Max: maxEpochs,
			Help: "Early stopping ends training after this many epochs without improvement."},
		{Key: "train.max_epochs", To: &t.MaxEpochs, Unset: "by the data's size", Min: 0, Max: maxEpochs,
			Help: "Early stopping ends training here at the latest."},
		{Key: "train.init_from", Flag: "init-from", To: &t.InitFrom, Path: true,
			Help: "Go on from the job or model in `DIR`. New columns are added, and those of data.ignore retired. " +
				"A job's folder also gives the optimizer's state."},
	}
}

// Defaults returns the settings that a job has unless it says otherwise.
func Defaults() Config {
	var c Config
	c.settings().Reset()
	return c
}

// Validate checks what can be checked without the data. Its error names the
// first bad key and has the reason "bad_config".
func (c Config) Validate() error {
	if len(c.Data.Train) == 0 {
		return setting.Invalid("data.train: name the training data")
	}
	return cmp.Or(
		explain(dataset.Options(c.Data.DataOptions).Validate()), c.Data.checkNegatives(), c.Model.validate(), c.Train.validate(),
		c.checkSource(), checkLocations("data.validation", c.Data.Validation...),
		checkLocations("data.test", c.Data.Test...), checkLocations("data.idx_labels", c.Data.IDXLabels...),
		checkLocations("train.init_from", c.Train.InitFrom),
	)
}

func checkLocations(key string, locations ...string) error {
	for _, location := range locations {
		if err := storage.Check(location); err != nil {
			return setting.Invalid("%s: %v", key, err)
		}
	}
	return nil
}

func (m Model) validate() error {
	if len(m.Hidden) > model.MaxLayers {
		return setting.Invalid("model.hidden: at most %d layers, not %d", model.MaxLayers, len(m.Hidden))
	}
	if err := checkModuleType(m.Type); err != nil {
		return err
	}
	if model.IsModule(m.Type) {
		// The choices are only the types that are written in Go.
		m.Type = ""
	}
	return m.settings().Check()
}

func (t Train) validate() error {
	if rate := float32(t.LearningRate); !(rate > 0 && rate <= math.MaxFloat32) {
		return setting.Invalid("train.learning_rate: must be a finite number above 0, not %v", t.LearningRate)
	}
	// A program that was written before there were devices names none.
	t.Device = t.device()
	return t.settings().Check()
}
