package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/words"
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
	Dates     string   `yaml:"dates" doc:"day_first or month_first, which settles dates such as 01/02/2024. Found for each file if unset."`
	IDXLabels []string `yaml:"idx_labels" doc:"IDX label files, relative to the images' folder. Each image file takes the one of its length. Found by name if unset."`
}

// Validate checks what can be checked without the data.
func (o Options) Validate() error {
	const mostBuckets = 1024
	switch {
	case o.Buckets != 0 && (o.Buckets < 2 || o.Buckets > mostBuckets):
		return source.BadOption("buckets", fmt.Sprintf("must be from 2 to %d, not %d", mostBuckets, o.Buckets))
	case o.MaxBadRows < 0:
		return source.BadOption("max_bad_rows", fmt.Sprintf("must be 0 or more, not %d", o.MaxBadRows))
	case o.Encoding != "" && !source.CheckCharset(o.Encoding):
		return source.BadOption("encoding", source.Quote(o.Encoding)+" is not a known text encoding")
	case o.Delimiter != "" && o.delimiter() == 0:
		return source.BadOption("delimiter", "must be one ASCII character other than a quotation mark or a line end, or ::, tab or space, not "+source.Quote(o.Delimiter))
	case o.Positive != "" && o.Task != "" && o.Task != feature.Binary:
		return source.BadOption("positive", "applies only to a binary task")
	}
	return cmp.Or(
		words.OneOf(source.BadOption, "task", cmp.Or(o.Task, feature.Binary), feature.Binary, feature.Multiclass, feature.Regression),
		words.OneOf(source.BadOption, "format", cmp.Or(o.Format, "csv"), "csv", "tsv", "libsvm", "libffm", "parquet", "tfrecord", "idx"),
		words.OneOf(source.BadOption, "decimal", cmp.Or(o.Decimal, "point"), "point", "comma"),
		words.OneOf(source.BadOption, "dates", cmp.Or(source.Order(o.Dates), source.DayFirst), source.DayFirst, source.MonthFirst),
	)
}

// delimiter returns 0 if none is stated or it is not valid.
func (o Options) delimiter() byte {
	switch d := o.Delimiter; {
	case d == "tab", d == `\t`, d == "" && o.Format == "tsv":
		return '\t'
	case d == "::":
		return source.DoubleColon
	case d == "space":
		return ' '
	case len(d) == 1 && d[0] < utf8.RuneSelf && !strings.ContainsAny(d, "\"\r\n"):
		return d[0]
	}
	return 0
}

// dialect returns what is stated about files, and what an encoding, if there is one, leads one to expect.
func (o Options) dialect(enc *feature.Encoding) source.Dialect {
	d := source.Dialect{
		Format: source.Format(o.Format), Charset: o.Encoding, Delimiter: o.delimiter(),
		Decimal: source.MarkNamed(o.Decimal), Dates: source.Order(o.Dates),
		Header: o.Header, Columns: o.Columns, Missing: o.Missing, Labels: o.IDXLabels,
	}
	if o.Format == "tsv" {
		d.Format = source.Delimited
	}
	if enc == nil {
		d.Expected = slices.Concat([]string{o.Label, o.Weight}, o.Ignore, o.Categorical, o.Numeric, o.Lists, o.Columns)
		return d
	}
	d.Missing, d.Headless, d.Legacy, d.UsualMark = enc.Missing, enc.Unnamed, enc.Charset, source.MarkNamed(enc.Decimal)
	for _, c := range enc.Columns {
		if c.Role != feature.RoleIgnored {
			d.Expected = append(d.Expected, c.Name)
		}
	}
	return d
}

func (o Options) roles() feature.Roles {
	return feature.Roles{
		Label: o.Label, Positive: o.Positive, Weight: o.Weight, Task: o.Task, Buckets: o.Buckets, Missing: o.Missing, Charset: o.Encoding,
		Ignore: o.Ignore, Categorical: o.Categorical, Numeric: o.Numeric, Lists: o.Lists,
	}
}
