package feature

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// Version is the version of the encoding: its JSON form, its rules and its hash. An encoding of version 1 keeps that version's rules.
const Version = 2

// heldVersion is that of an encoding with a [Field.Held], and the latest that can be read.
const heldVersion = 3

// Task is what a model predicts.
type Task string

// The tasks.
const (
	Binary     Task = "binary"
	Multiclass Task = "multiclass"
	Regression Task = "regression"
)

// Kind is how a field makes its keys.
type Kind string

// The kinds of field.
const (
	// Categorical has one key per row, from the cell's text.
	Categorical Kind = "categorical"
	// Numeric has one key per row, the number's bucket, and one dense feature.
	Numeric Kind = "numeric"
	// Time is Numeric on a date's seconds since 1970.
	Time Kind = "time"
	// Weekday has one key per row, from a date.
	Weekday Kind = "weekday"
	// Hour has one key per row, from a date.
	Hour Kind = "hour"
	// List has a key for each item of a cell.
	List Kind = "list"
	// Map has a key and a real value for each pair of a cell that is a map or a sparse vector.
	Map Kind = "map"
	// Sparse has a key and a real value for each feature of a libsvm row or a libffm field.
	Sparse Kind = "sparse"
)

// Role is what became of a column.
type Role string

// The roles of a column.
const (
	RoleLabel   Role = "label"
	RoleWeight  Role = "weight"
	RoleFeature Role = "feature"
	RoleIgnored Role = "ignored"
)

// Encoding turns records into [Rows]. It is stored as JSON with the model, and never changes once learned.
type Encoding struct {
	Version int  `json:"version"`
	Task    Task `json:"task"`
	// Classes names the class numbers: negative and then positive for a binary task, none for regression.
	Classes []string `json:"classes,omitempty"`
	// Rest says that every label but the positive one is negative.
	Rest bool `json:"rest,omitempty"`
	// Positives is the share of positive rows in a binary task. It is 0 in an encoding of version 1.
	Positives float64 `json:"positives,omitempty"`
	// TargetMean and TargetDeviation describe a regression target. Rows.Labels holds it unscaled.
	TargetMean      float64 `json:"target_mean,omitempty"`
	TargetDeviation float64 `json:"target_deviation,omitempty"`
	// Labels has the heads of the task [MultiLabel], which leaves the four fields above empty. [Encoding.Heads] serves for any task.
	Labels []Head `json:"labels,omitempty"`
	// Columns are those of the training data, in its order.
	Columns []Column `json:"columns"`
	// Unnamed says that the training data had no column names, so columns are matched by position.
	Unnamed bool `json:"unnamed,omitempty"`
	// Untyped says that a warm start has added columns to an encoding of version 1, whose way of reading files it keeps.
	Untyped bool `json:"untyped,omitempty"`
	// Missing holds words that mean "no value", beside the usual ones.
	Missing []string `json:"missing,omitempty"`
	// Charset is the text encoding that was stated for the training data.
	Charset string `json:"charset,omitempty"`
	// Decimal is the training data's decimal mark, "point" or "comma", if its files agreed on one.
	Decimal string `json:"decimal,omitempty"`
	// DecimalEverywhere says that Decimal was stated for formats other than delimited text, which otherwise have points.
	DecimalEverywhere bool `json:"decimal_everywhere,omitempty"`
	// Dates is the order of day and month that was stated for the training data. It holds for every spelling.
	Dates source.Order `json:"dates,omitempty"`
	// Buckets is the number that numeric fields were cut into. It is 0 if there are none, and in a model of v0.1.
	Buckets int `json:"buckets,omitempty"`
	// Fields is indexed by Rows.Fields. It is ordered by name, so the order of a file's columns
	// does not matter, and it is empty for images.
	Fields []Field `json:"fields"`
	// Retired names the fields that a warm start has retired. Their keys may still have rows, so no later field takes such a name.
	Retired []string `json:"retired,omitempty"`
	// Pair names the two fields that a matrix factorisation pairs, if the data has such. See [Encoding.PairFields].
	Pair []string `json:"pair,omitempty"`
	// Vectors are dense features with no field. In a row of Rows.Dense they follow those of the fields.
	Vectors []Vector `json:"vectors,omitempty"`
	// Indexes summarises the indexes of libsvm or libffm data. It is nil in an encoding of version 1.
	Indexes *IndexCounts `json:"indexes,omitempty"`
	// Group names the column of Rows.Groups. Only [Encoding.WithGroup] sets it, so it is never stored.
	Group string `json:"group,omitempty"`
	// GroupAnyTask allows groups without a binary label, as a comparison resamples them.
	GroupAnyTask bool `json:"-"`
	// Time names the column of Rows.Times. Only [Encoding.WithTime] sets it, so it is never stored with a model.
	Time string `json:"time,omitempty"`
	// ItemTexts asks for Rows.Items. Only [Encoding.WithItemTexts] sets it, so it is never stored with a model.
	ItemTexts bool `json:"item_texts,omitempty"`
}

// Column records the decision about one column.
type Column struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Folder says that the values came from the names of key=value folders. Such a column is never matched by position.
	Folder bool `json:"folder,omitempty"`
	// Empty says that the column was ignored for having no values.
	Empty bool `json:"empty,omitempty"`
	// Entity is set for the columns that were stated to hold the user and the item.
	Entity Entity `json:"entity,omitempty"`
	// OfItem says that the stated item determines this column, as it does its title.
	OfItem bool `json:"of_item,omitempty"`
	// Ascending says that the sampled rows were sorted by the column's numbers.
	Ascending bool `json:"ascending,omitempty"`
	// Note explains the decision to a person.
	Note string `json:"note,omitempty"`
	// Leak is set if the column all but gave the label away in the sample.
	Leak Leak `json:"leak,omitempty"`
	// Baseline is nil for a column that is no feature, and in an encoding of version 1.
	Baseline *Baseline `json:"baseline,omitempty"`
}

// Field describes one group of keys.
type Field struct {
	// Name is hashed into each of the field's keys. It is the column's, in lower case and without spaces and underscores.
	// A column's further fields add /weekday, /hour or /amount to it.
	Name string `json:"name"`
	// Space is the name of the field whose values this one shares, or empty. It is hashed in place of Name, except for a missing cell.
	Space string `json:"space,omitempty"`
	Kind  Kind   `json:"kind"`
	// Column is an index into Encoding.Columns. For a Sparse field it is the libffm field's number.
	Column int `json:"column"`
	// Distinct is how many different values the sampled rows held, a lower bound for the data.
	Distinct int `json:"distinct,omitempty"`
	// Numbers says that the categories are numbers, so that 7.0 is the category 7.
	Numbers bool `json:"numbers,omitempty"`
	// Tentative says that the categories are whole numbers which the sample showed to be neither ids nor an amount.
	Tentative bool `json:"tentative,omitempty"`
	// Missing holds words that stand for no value in this numeric field alone.
	Missing []string `json:"missing,omitempty"`
	// Unit is a sign or word, such as $ or kg, that is taken out of a numeric field's cells.
	Unit string `json:"unit,omitempty"`
	// Dates is how the training data wrote dates. It serves for files that do not show their own order.
	Dates source.Order `json:"dates,omitempty"`
	// DottedDates is Dates for those such as 01.02.2024. It is set only if the month comes first.
	DottedDates source.Order `json:"dotted_dates,omitempty"`
	// Edges are the ascending bounds between a number's buckets.
	Edges []float64 `json:"edges,omitempty"`
	// Common is a number so frequent that it has a bucket of its own.
	Common *float64 `json:"common,omitempty"`
	// CommonMargin is how far a number may lie from Common and still count as it.
	CommonMargin float64 `json:"common_margin,omitempty"`
	// Damping, unless it is 0, divides the value of a number's bucket in a model. Deviation has been multiplied by it.
	Damping float32 `json:"damping,omitempty"`
	// Held is a number that stands for every cell, which is then not read. In a categorical field every cell counts as missing.
	Held *float64 `json:"held,omitempty"`
	Spelling
	ListSpelling
	Scale
}

// Vector is a column that holds a fixed count of numbers.
type Vector struct {
	// Column is an index into Encoding.Columns.
	Column int `json:"column"`
	Width  int `json:"width"`
	// Pixels says that the numbers are the bytes of an image, which are divided by 255 and not scaled.
	Pixels bool `json:"pixels,omitempty"`
	ListSpelling
	Scale
}

// Scale brings numbers to about zero mean and unit deviation.
type Scale struct {
	// Log says that sign(x)·ln(1+|x|) is taken first. It is all that applies to a Sparse or a Map field.
	Log       bool    `json:"log,omitempty"`
	Mean      float64 `json:"mean,omitempty"`
	Deviation float64 `json:"deviation,omitempty"`
}

// clip bounds a dense feature, in deviations.
const clip = 5

func (s Scale) apply(x float64) float32 {
	if s.Log {
		x = signedLog(x)
	}
	return float32(min(max((x-s.Mean)/s.Deviation, -clip), clip))
}

func signedLog(x float64) float64 { return math.Copysign(math.Log1p(math.Abs(x)), x) }

func (k Kind) dense() bool { return k == Numeric || k == Time }

// Sparse reports whether the fields are those of libsvm or libffm data. They never mix with others.
func (e *Encoding) Sparse() bool { return len(e.Fields) > 0 && e.Fields[0].Kind == Sparse }

// Weighted reports whether rows have weights.
func (e *Encoding) Weighted() bool { return e.column(RoleWeight) >= 0 }

// WithMissing returns a copy in which these words too mean "no value".
func (e *Encoding) WithMissing(words []string) *Encoding {
	wider := *e
	for _, word := range words {
		if !slices.Contains(wider.Missing, word) {
			wider.Missing = append(slices.Clip(wider.Missing), word)
		}
	}
	return &wider
}

// DenseWidth returns the number of dense features in a row.
func (e *Encoding) DenseWidth() int {
	width := 0
	for _, f := range e.Fields {
		if f.Kind.dense() {
			width++
		}
	}
	for _, v := range e.Vectors {
		width += v.Width
	}
	return width
}

// Label returns the name of the first label column, or in retrieval that of the items.
func (e *Encoding) Label() string { return e.Columns[e.target()].Name }

// column returns the index of the first column with the role, or -1.
func (e *Encoding) column(role Role) int {
	return slices.IndexFunc(e.Columns, func(c Column) bool { return c.Role == role })
}

// Validate checks an encoding that was loaded from a file.
func (e *Encoding) Validate() error {
	if e.Version < 1 || e.Version > heldVersion {
		return fmt.Errorf("the feature encoding has version %d, and this program reads up to version %d", e.Version, heldVersion)
	}
	if err := e.check(); err != nil {
		return fmt.Errorf("the feature encoding is damaged: %w", err)
	}
	return nil
}

func (e *Encoding) check() error {
	const widestVector = 1 << 24
	if err := e.checkHeads(); err != nil {
		return err
	}
	if source.MarkNamed(e.Decimal).Name() != e.Decimal {
		return fmt.Errorf("the decimal mark %q is unknown", e.Decimal)
	}
	if len(e.Fields) > math.MaxUint16 {
		return errors.New("too many fields")
	}
	isFeature := func(i int) bool { return i >= 0 && i < len(e.Columns) && e.Columns[i].Role == RoleFeature }
	for _, f := range e.Fields {
		switch {
		case !slices.Contains([]Kind{Categorical, Numeric, Time, Weekday, Hour, List, Map, Sparse}, f.Kind):
			return fmt.Errorf("field %q has the unknown kind %q", f.Name, f.Kind)
		case (f.Kind == Sparse) != e.Sparse():
			return errors.New("sparse fields are mixed with others")
		case f.Kind != Sparse && !isFeature(f.Column), f.Column < 0, f.Column >= source.MaxColumns:
			return fmt.Errorf("field %q has no column", f.Name)
		case f.Space != "" && f.Kind != Categorical && f.Kind != List:
			return fmt.Errorf("field %q shares values, and is neither categorical nor a list", f.Name)
		case f.Held != nil && slices.Contains([]Kind{List, Map, Sparse}, f.Kind):
			return fmt.Errorf("field %q is held, and is a %s", f.Name, f.Kind)
		case f.Kind.dense() && (f.Deviation <= 0 || !slices.IsSorted(f.Edges)):
			return fmt.Errorf("field %q has a bad deviation or unsorted edges", f.Name)
		}
	}
	for i, v := range e.Vectors {
		if !isFeature(v.Column) || v.Width < 1 || v.Width > widestVector || !v.Pixels && v.Deviation <= 0 {
			return fmt.Errorf("vector %d has a bad column, width or deviation", i)
		}
	}
	return nil
}

// SameRules reports whether two encodings of the same columns find the same rows bad.
func (e *Encoding) SameRules(other *Encoding) bool {
	sameField := func(a, b Field) bool {
		return a.Column == b.Column && a.Kind == b.Kind && a.Numbers == b.Numbers && a.Unit == b.Unit && a.Dates == b.Dates &&
			a.DottedDates == b.DottedDates && slices.Equal(a.Missing, b.Missing) && a.ListSpelling == b.ListSpelling &&
			(a.Kind != Numeric || a.Booleans == b.Booleans)
	}
	sameVector := func(a, b Vector) bool {
		return a.Column == b.Column && a.Width == b.Width && a.ListSpelling == b.ListSpelling
	}
	return e.sameHeads(other) &&
		slices.EqualFunc(e.Fields, other.Fields, sameField) && slices.EqualFunc(e.Vectors, other.Vectors, sameVector)
}
