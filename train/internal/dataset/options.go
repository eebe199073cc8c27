package dataset

import (
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/source"
)

type (
	// DataError says that data is missing, unreadable, past a limit or changed since the scan.
	DataError = source.DataError
	// RowError names a bad row by file and line, and gives the cause.
	RowError = source.RowError
	// OptionError says that an option is invalid or does not fit the data.
	OptionError = source.OptionError
)

// Options say how to read data. Whatever is left at its zero value is worked out from the files.
// A column is given by its name, in any letter case, or by its number from 1.
type Options struct {
	Label       string       `yaml:"label" doc:"The column to predict, by name or by number from 1. libsvm, libffm and IDX need none."`
	Task        feature.Task `yaml:"task" doc:"binary, multiclass or regression. Inferred from the labels if unset."`
	Positive    string       `yaml:"positive" doc:"The label that counts as positive in a binary task. Every other label is negative."`
	Weight      string       `yaml:"weight" doc:"A column of example weights."`
	Ignore      []string     `yaml:"ignore" doc:"Columns to leave out."`
	Categorical []string     `yaml:"categorical" doc:"Columns to read as categories, whatever they hold."`
	Numeric     []string     `yaml:"numeric" doc:"Columns to read as numbers, whatever their names."`
	Lists       []string     `yaml:"lists" doc:"Columns that hold several categories, with a vertical bar between them."`
	Buckets     int          `yaml:"buckets" doc:"Quantile buckets for each numeric column, from 2 to 1024. 16 if unset."`
	Missing     []string     `yaml:"missing" doc:"More words that mean a missing value, beside the empty cell, ?, NA, null and the like."`
	MaxBadRows  int64        `yaml:"max_bad_rows" doc:"How many bad rows may be skipped in each of the training, validation and test data."`

	Format    string   `yaml:"format" doc:"csv, tsv, libsvm, libffm, parquet, tfrecord or idx. Found for each file if unset."`
	Delimiter string   `yaml:"delimiter" doc:"The character between cells, or the word tab or space. Found for each file if unset."`
	Header    *bool    `yaml:"header" doc:"Whether delimited files have a row of column names. Found for each file if unset."`
	Columns   []string `yaml:"columns" doc:"Names for the columns of delimited files that have no header."`
	Encoding  string   `yaml:"encoding" doc:"The text encoding, such as shift_jis. UTF-8, UTF-16 and Windows-1252 are found without it."`
	Decimal   string   `yaml:"decimal" doc:"The decimal mark, point or comma, which settles numbers such as 1,234. Found for each file if unset."`
	IDXLabels []string `yaml:"idx_labels" doc:"IDX label files, relative to the images' folder. Each image file takes the one of its length. Found by name if unset."`
}
