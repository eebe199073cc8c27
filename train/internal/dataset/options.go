package dataset

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/options"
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

// Options say how to read data.
type Options options.Data

// Validate checks what can be checked without the data.
func (o Options) Validate() error {
	switch {
	case o.Encoding != "" && source.CharsetName(o.Encoding) == "":
		return source.BadOption("encoding", source.Quote(o.Encoding)+" is not a known text encoding")
	case o.Delimiter != "" && o.delimiter() == 0:
		const wanted = "must be one ASCII character other than a quotation mark or a line end, or ::, tab or space, not "
		return source.BadOption("delimiter", wanted+source.Quote(o.Delimiter))
	case o.Positive != "" && o.Task != "" && feature.Task(o.Task) != feature.Binary:
		return source.BadOption("positive", "applies only to a binary task")
	case feature.Task(o.Task) == feature.Retrieval && (o.Label != "" || len(o.Labels) > 0):
		const cause = "retrieval takes every row for a positive and has no label: keep only the positive rows, and name the column in "
		return source.BadOption("task", cause+"data.ignore")
	}
	return cmp.Or(o.roles().CheckLabels(), (*options.Data)(&o).Settings().Check())
}

// Unchecked reports whether data is scored even if it writes a column in another way than the training data did.
func (o Options) Unchecked() bool { return o.Check != nil && !*o.Check }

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
		d.Expected = slices.Concat([]string{o.Weight}, o.roles().LabelColumns(), o.Ignore, o.Categorical, o.Numeric, o.Lists, o.Columns)
		d.Expected = append(d.Expected, o.roles().IDColumns()...)
		d.Expected = append(d.Expected, o.Group)
		return d
	}
	d.Missing, d.Headless, d.UsualMark = enc.Missing, enc.Unnamed, source.MarkNamed(enc.Decimal)
	d.Untyped, d.Trained = enc.Version == 1 || enc.Untyped, true
	d.Undecoded = d.Untyped && enc.Sparse() && enc.Charset == ""
	if enc.DecimalEverywhere {
		d.OtherMark = d.UsualMark
	}
	for _, c := range enc.Columns {
		d.Weighted = d.Weighted || enc.Sparse() && c.Name == source.WeightColumn
		if c.Role != feature.RoleIgnored {
			d.Expected = append(d.Expected, c.Name)
		}
	}
	return d
}

// recordNotation notes in an encoding what was stated of the dates and numbers in its training files.
func (o Options) recordNotation(enc *feature.Encoding, d *Description) {
	enc.Dates = source.Order(o.Dates)
	otherFormat := func(l *source.Layout) bool { return l.Format != source.Delimited }
	if source.MarkNamed(o.Decimal) == source.Comma && slices.ContainsFunc(d.Layouts, otherFormat) {
		enc.Decimal, enc.DecimalEverywhere = o.Decimal, true
	}
}

func (o Options) roles() feature.Roles { return feature.Roles(o) }
