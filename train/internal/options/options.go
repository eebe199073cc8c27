// Package options declares the options that say how data is read. Every layer of the trainer shares this one struct.
package options

import (
	"math"

	"github.com/muster/muster/internal/launch/setting"
)

// Data says how files are read. A job's state stores it by the names of its fields, so those must not change.
type Data struct {
	Label       string
	Labels      []string
	Task        string
	Positive    string
	Weight      string
	User        string
	Item        string
	Group       string
	Time        string
	Shares      []string
	Ignore      []string
	Categorical []string
	Numeric     []string
	Lists       []string
	Buckets     int
	Missing     []string
	MaxBadRows  int64
	Check       *bool
	// ShuffleBytes is 0 for the default.
	ShuffleBytes int64

	Format    string
	Delimiter string
	Header    *bool
	Columns   []string
	Encoding  string
	Decimal   string
	Dates     string
	IDXLabels []string
}

// Settings declares the options.
func (d *Data) Settings() setting.Table {
	const byFile = "by the file"
	return setting.Table{
		{Key: "data.label", Flag: "label", To: &d.Label,
			Help: "The `COLUMN` to predict, by name or by number from 1. libsvm, libffm and IDX need none."},
		{Key: "data.labels", Flag: "labels", To: &d.Labels,
			Help: "Several `COLUMNS` to predict with one model. A row that lacks one of them trains only the others. " +
				"COLUMN=TASK states a task."},
		{Key: "data.task", Flag: "task", To: &d.Task, Unset: "by the labels",
			Choices: []string{"binary", "multiclass", "regression", "retrieval"},
			Help:    "The `TASK`. In retrieval every row is a positive pair of data.user and data.item."},
		{Key: "data.positive", Flag: "positive", To: &d.Positive,
			Help: "The `WORD` that counts as positive in a binary task. Every other label is negative. " +
				"With data.labels also COLUMN=WORD, or several with commas."},
		{Key: "data.weight", To: &d.Weight,
			Help: "A column of example weights."},
		{Key: "data.user", Flag: "user", To: &d.User,
			Help: "The `COLUMN` of users, in retrieval and for mf."},
		{Key: "data.item", Flag: "item", To: &d.Item,
			Help: "The `COLUMN` of items, in retrieval and for mf."},
		{Key: "data.group", Flag: "group", To: &d.Group,
			Help: "Also give metrics within the groups of rows that share a value of this `COLUMN`, such as a user."},
		{Key: "data.time", Flag: "time", To: &d.Time,
			Help: "The `COLUMN` with each row's time. A batch job holds out the latest rows, and not random ones. " +
				"With data.follow it is the clock of model.expire_after, and is not read as an amount."},
		{Key: "data.shares", Flag: "shares", To: &d.Shares,
			Help: "`PAIRS` such as history=item_id. The first column's values are the second's, and have the same embeddings."},
		{Key: "data.ignore", Flag: "ignore", To: &d.Ignore,
			Help: "The `COLUMNS` to leave out."},
		{Key: "data.categorical", Flag: "categorical", To: &d.Categorical,
			Help: "The `COLUMNS` to read as categories, whatever they hold."},
		{Key: "data.numeric", To: &d.Numeric,
			Help: "Columns to read as numbers alone, even if they look like ids."},
		{Key: "data.lists", To: &d.Lists,
			Help: "Columns that hold several categories in a cell, however those are separated."},
		{Key: "data.buckets", To: &d.Buckets, Unset: "16", Min: 2, Max: 1024,
			Help: "Quantile buckets for each numeric column, from 2 to 1024."},
		{Key: "data.missing", To: &d.Missing,
			Help: "More words that mean a missing value, beside the empty cell, ?, NA, null and the like."},
		{Key: "data.max_bad_rows", To: &d.MaxBadRows, Min: 0, Max: int64(math.MaxInt64),
			Help: "How many bad rows may be skipped in each of the training, validation and test data."},
		{Key: "data.shuffle_bytes", To: &d.ShuffleBytes, Unset: "2 GiB", Min: 1 << 16, Max: int64(1 << 50),
			Help: "The bytes of decoded rows that a worker holds open to mix them. At most 128 MiB of them are in memory."},
		{Key: "data.check", To: &d.Check, Unset: "true",
			Help: "Whether to refuse scored data that writes a column in another way than the training data did, such as in cents."},
		{Key: "data.format", To: &d.Format, Unset: byFile,
			Choices: []string{"csv", "tsv", "libsvm", "libffm", "jsonl", "parquet", "tfrecord", "idx"},
			Help:    "The files' format."},
		{Key: "data.delimiter", To: &d.Delimiter, Unset: byFile,
			Help: "The character between cells, or the word tab or space."},
		{Key: "data.header", To: &d.Header, Unset: byFile,
			Help: "Whether delimited files have a row of column names."},
		{Key: "data.columns", To: &d.Columns,
			Help: "Names for the columns of delimited files that have no header."},
		{Key: "data.encoding", To: &d.Encoding, Unset: "utf-8",
			Help: "The encoding of text files that have no byte-order mark, such as windows-1252 or shift_jis."},
		{Key: "data.decimal", To: &d.Decimal, Unset: byFile, Choices: []string{"point", "comma"},
			Help: "The decimal mark, for numbers such as 1,234."},
		{Key: "data.dates", To: &d.Dates, Unset: byFile, Choices: []string{"day_first", "month_first"},
			Help: "The order in dates such as 01/02/2024."},
		{Key: "data.idx_labels", To: &d.IDXLabels, Unset: "by name",
			Help: "IDX label files, relative to the images' folder. Each image file takes the one of its length."},
	}
}
