package train

import (
	"cmp"
	"math"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/model"
)

// Config is the data, model and train sections of a job file. Start from [Defaults].
//
// Beside yaml and doc, a key has the tag path if it names files, and live if
// it may change while the job runs.
type Config struct {
	Data  Data  `yaml:"data"`
	Model Model `yaml:"model"`
	Train Train `yaml:"train"`
}

// Data says what to learn from.
type Data struct {
	Train       []string `yaml:"train" path:"true" doc:"The training data: files, globs or folders."`
	Test        []string `yaml:"test" path:"true" doc:"Data that the finished model is scored on. It never steers training."`
	Validation  []string `yaml:"validation" path:"true" doc:"Data for early stopping, in place of held-out training rows."`
	DataOptions `yaml:",inline"`
}

// DataOptions say how files are read. Whatever is left at its zero value is worked out from them.
// A column is given by its name, in any letter case, or by its number from 1.
type DataOptions struct {
	Label       string   `yaml:"label" doc:"The column to predict, by name or by number from 1. libsvm, libffm and IDX need none."`
	Task        string   `yaml:"task" doc:"binary, multiclass or regression. Inferred from the labels if unset."`
	Positive    string   `yaml:"positive" doc:"The label that counts as positive in a binary task. Every other label is negative."`
	Weight      string   `yaml:"weight" doc:"A column of example weights."`
	Ignore      []string `yaml:"ignore" doc:"Columns to leave out."`
	Categorical []string `yaml:"categorical" doc:"Columns to read as categories, whatever they hold."`
	Numeric     []string `yaml:"numeric" doc:"Columns to read as numbers, whatever their names."`
	Lists       []string `yaml:"lists" doc:"Columns that hold several categories, with a vertical bar between them."`
	Buckets     int      `yaml:"buckets" doc:"Quantile buckets for each numeric column, from 2 to 1024. 16 if unset."`
	Missing     []string `yaml:"missing" doc:"More words that mean a missing value, beside the empty cell, ?, NA, null and the like."`
	MaxBadRows  int64    `yaml:"max_bad_rows" doc:"How many bad rows may be skipped in each of the training, validation and test data."`

	Format    string   `yaml:"format" doc:"csv, tsv, libsvm, libffm, parquet, tfrecord or idx. Found for each file if unset."`
	Delimiter string   `yaml:"delimiter" doc:"The character between cells, or the word tab or space. Found for each file if unset."`
	Header    *bool    `yaml:"header" doc:"Whether delimited files have a row of column names. Found for each file if unset."`
	Columns   []string `yaml:"columns" doc:"Names for the columns of delimited files that have no header."`
	Encoding  string   `yaml:"encoding" doc:"The text encoding, such as shift_jis. UTF-8, UTF-16 and Windows-1252 are found without it."`
	Decimal   string   `yaml:"decimal" doc:"The decimal mark, point or comma, which settles numbers such as 1,234. Found for each file if unset."`
	Dates     string   `yaml:"dates" doc:"day_first or month_first, which settles dates such as 01/02/2024. Found for each file if unset."`
	IDXLabels []string `yaml:"idx_labels" doc:"IDX label files, relative to the images' folder. Each image file takes the one of its length. Found by name if unset."`
}

// Model describes the network and its tables.
type Model struct {
	Type         string `yaml:"type" doc:"linear, fm, mf, mlp or deepfm. Chosen from the data if unset."`
	Dim          int    `yaml:"dim" doc:"The length of an embedding. Chosen by the model if unset."`
	Hidden       []int  `yaml:"hidden" doc:"The widths of the hidden layers of mlp and deepfm. Chosen from the data if unset."`
	AdmitAfter   int    `yaml:"admit_after" doc:"A key gets a row once it has been seen this often. 0 admits every key."`
	EvictAfter   int    `yaml:"evict_after" doc:"A row is dropped when this many pushes have passed it by. 0 keeps every row."`
	MemoryBudget int64  `yaml:"memory_budget" doc:"The bytes that the tables may take on all servers together. The stalest rows make room. 0 sets no limit."`
}

// Train says how to fit the model.
type Train struct {
	Epochs       int      `yaml:"epochs" doc:"Apply every training row exactly this many times, and hold none out. 0 stops when held-out rows stop improving."`
	LearningRate float64  `yaml:"learning_rate" live:"true" doc:"The optimizer's step size. Embeddings and hidden layers take a fixed share of it."`
	Schedule     string   `yaml:"schedule" doc:"How the rate falls: constant, cooldown, linear, cosine or plateau. If unset, cooldown with train.epochs and plateau without."`
	Optimizer    string   `yaml:"optimizer" doc:"adagrad, adam, ftrl, momentum or sgd."`
	L1           float64  `yaml:"l1" doc:"The L1 penalty on the weights."`
	L2           *float64 `yaml:"l2" doc:"The L2 penalty on the weights. Chosen by the model if unset."`
	BatchSize    *int     `yaml:"batch_size" doc:"The most rows in one step, which never exceeds a piece of the data. If unset, 128, rising to 1024 on large data."`
	Mode         string   `yaml:"mode" doc:"async, or sync for a model that is the same to the byte on any cluster."`
	Round        int      `yaml:"round" doc:"In sync mode, the batches that are summed into one update. So many workers can be busy at once."`
	HoldOut      float64  `yaml:"hold_out" doc:"The share of training rows held out for early stopping. If unset, 10 times the root of the row count, and at most a fifth."`
	Patience     int      `yaml:"patience" doc:"Early stopping ends training after this many epochs without improvement. Chosen from the data's size if unset."`
	MaxEpochs    int      `yaml:"max_epochs" doc:"Early stopping ends training here at the latest. Chosen from the data's size if unset."`
	InitFrom     string   `yaml:"init_from" path:"true" doc:"An earlier job's folder or model to go on from, keeping its rows and its feature encoding, less the columns of data.ignore."`
}

const (
	modeAsync = "async"
	modeSync  = "sync"

	maxEpochs = 1_000_000
)

// Defaults returns the settings that a job has unless it says otherwise.
func Defaults() Config {
	return Config{Train: Train{LearningRate: 0.05, Optimizer: "adagrad", Mode: modeAsync, Round: 4}}
}

// Validate checks what can be checked without the data. Its error names the
// first bad key and has the reason "bad_config".
func (c Config) Validate() error {
	if len(c.Data.Train) == 0 {
		return setting.Invalid("data.train: name the training data")
	}
	return cmp.Or(explain(dataset.Options(c.Data.DataOptions).Validate()), c.Model.validate(), c.Train.validate(),
		checkLocations("data.train", c.Data.Train...), checkLocations("data.validation", c.Data.Validation...),
		checkLocations("data.test", c.Data.Test...), checkLocations("data.idx_labels", c.Data.IDXLabels...), checkLocations("train.init_from", c.Train.InitFrom))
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
	if m.Type != "" {
		if err := setting.OneOf("model.type", m.Type, model.Types()...); err != nil {
			return err
		}
	}
	if len(m.Hidden) > model.MaxLayers {
		return setting.Invalid("model.hidden: at most %d layers, not %d", model.MaxLayers, len(m.Hidden))
	}
	for _, width := range m.Hidden {
		if err := setting.Within("model.hidden", width, 1, model.MaxWidth); err != nil {
			return err
		}
	}
	return cmp.Or(
		setting.Within("model.dim", m.Dim, 0, model.MaxDim),
		setting.Within("model.admit_after", m.AdmitAfter, 0, 1<<24),
		setting.Within("model.evict_after", m.EvictAfter, 0, math.MaxInt32),
		setting.Within("model.memory_budget", m.MemoryBudget, 0, 1<<60),
	)
}

func (t Train) validate() error {
	if rate := float32(t.LearningRate); !(rate > 0 && rate <= math.MaxFloat32) {
		return setting.Invalid("train.learning_rate: must be a finite number above 0, not %v", t.LearningRate)
	}
	var l2 float64
	if t.L2 != nil {
		l2 = *t.L2
	}
	return cmp.Or(
		setting.Within("train.epochs", t.Epochs, 0, maxEpochs),
		setting.OneOf("train.schedule", cmp.Or(t.Schedule, "constant"), "constant", "cooldown", "linear", "cosine", "plateau"),
		setting.OneOf("train.optimizer", t.Optimizer, "adagrad", "adam", "ftrl", "momentum", "sgd"),
		setting.Within("train.l1", t.L1, 0, 1e6),
		setting.Within("train.l2", l2, 0, 1e6),
		setting.Within("train.batch_size", batchSize(t, 0), 1, 1<<20),
		setting.OneOf("train.mode", t.Mode, modeAsync, modeSync),
		setting.Within("train.round", t.Round, 1, 1024),
		setting.Within("train.hold_out", t.HoldOut, 0, 0.9),
		setting.Within("train.patience", t.Patience, 0, maxEpochs),
		setting.Within("train.max_epochs", t.MaxEpochs, 0, maxEpochs),
	)
}
