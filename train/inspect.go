package train

import (
	"context"
	"fmt"

	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

const inspectionVersion = 1

// Inspection says how a job would read some training data.
type Inspection struct {
	// Version is that of the JSON form. It rises only if a field goes or changes its meaning.
	Version int `json:"version"`
	// Files has an entry for each way in which files are written.
	Files []InspectedFiles `json:"files"`
	// Rows counts the usable rows. FirstBadRows gives the file, the line and the cause for the first few of the others.
	Rows         int64    `json:"rows"`
	BadRows      int64    `json:"bad_rows"`
	FirstBadRows []string `json:"first_bad_rows,omitempty"`
	// Label and Task are empty if the data has no label. The classes of a binary task are the negative and the positive one.
	Label   string   `json:"label,omitempty"`
	Task    string   `json:"task,omitempty"`
	Classes []string `json:"classes,omitempty"`
	// Labels is set if there are several. Task is then multi_label, and Label is empty.
	Labels []Label `json:"labels,omitempty"`
	// SparseFields counts the fields of libsvm or libffm data, which are not among the columns.
	SparseFields int               `json:"sparse_fields,omitempty"`
	Columns      []InspectedColumn `json:"columns"`
}

// InspectedFiles describes the files that are written in one way.
type InspectedFiles struct {
	First  string `json:"first"`
	Count  int    `json:"count"`
	Rows   int64  `json:"rows"`
	Format string `json:"format"`
	// Dialect is for a person, and its wording may change.
	Dialect string `json:"dialect"`
}

// InspectedColumn says how a column would be used, and what a sample of the rows holds in it.
type InspectedColumn struct {
	Name string `json:"name"`
	// Use is label, weight, ignored, or the kind of a feature.
	Use string `json:"use"`
	// Sampled counts the rows behind the figures. It is 0 for a column that is not read.
	Sampled int `json:"sampled"`
	// Missing is a share of those rows.
	Missing  float64 `json:"missing"`
	Distinct int     `json:"distinct"`
	// Range is nil unless the column is a feature of numbers or dates.
	Range *ValueRange `json:"range,omitempty"`
	// Commonest has up to ten values as they are written, from the most frequent.
	Commonest []ValueShare `json:"commonest,omitempty"`
	// Notes are for a person, and their wording may change.
	Notes []string `json:"notes,omitempty"`
}

// ValueRange describes numbers, or dates as seconds since 1970.
type ValueRange struct {
	Low    float64 `json:"low"`
	Median float64 `json:"median"`
	High   float64 `json:"high"`
}

// ValueShare is a value, and the share of the sampled rows that hold it.
type ValueShare struct {
	Value string  `json:"value"`
	Share float64 `json:"share"`
}

// Inspect reads data in this process, and decides about it as a job with the same options would. It trains and stores nothing.
// Unlike a job it needs no label, and it counts bad rows however many there are.
func Inspect(ctx context.Context, in Input) (*Inspection, error) {
	found, err := dataset.Inspect(ctx, in.Paths, dataset.Options(in.Options))
	if err != nil {
		return nil, explain(err)
	}
	result := &Inspection{Version: inspectionVersion, Rows: found.Rows, BadRows: found.BadRows}
	for _, g := range found.Groups() {
		files := InspectedFiles{First: g.First, Count: g.Count, Rows: g.Rows, Format: g.Format, Dialect: g.Dialect}
		result.Files = append(result.Files, files)
	}
	for _, row := range found.FirstBadRows {
		result.FirstBadRows = append(result.FirstBadRows, row.Error())
	}
	enc := found.Encoding
	if enc.Task == feature.MultiLabel {
		result.Task, result.Labels = string(enc.Task), labelsOf(enc)
	} else if found.Labelled {
		result.Label, result.Task, result.Classes = enc.Label(), string(enc.Task), enc.Classes
	}
	if enc.Sparse() {
		result.SparseFields = len(enc.Fields)
	}
	for _, c := range found.Columns {
		result.Columns = append(result.Columns, inspectedColumn(c))
	}
	return result, nil
}

func inspectedColumn(c dataset.InspectedColumn) InspectedColumn {
	values := c.Values
	column := InspectedColumn{Name: c.Name, Use: c.Use, Sampled: values.Sampled, Distinct: values.Distinct}
	share := func(rows int) float64 { return float64(rows) / float64(max(values.Sampled, 1)) }
	column.Missing = share(values.Missing)
	// A feature's own figures also know its words for a missing value, and the spellings that are one value.
	if c.Sampled > 0 {
		column.Missing = c.Missing
	}
	if c.Distinct > 0 {
		column.Distinct = c.Distinct
	}
	if c.Low != nil {
		column.Range = &ValueRange{Low: *c.Low, Median: *c.Median, High: *c.High}
	}
	for _, v := range values.Commonest {
		column.Commonest = append(column.Commonest, ValueShare{Value: v.Value, Share: share(v.Rows)})
	}
	if c.Note != "" {
		column.Notes = append(column.Notes, c.Note)
	}
	if c.Leaks {
		column.Notes = append(column.Notes, "likely leak: it all but gives the label away")
	}
	if c.Folder {
		column.Notes = append(column.Notes, "from the folders' names")
	}
	if c.LackingFiles > 0 {
		column.Notes = append(column.Notes, fmt.Sprintf("not in %d of the files", c.LackingFiles))
	}
	column.Notes = append(column.Notes, c.Spelling...)
	return column
}
