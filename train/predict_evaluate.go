package train

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/metric"
)

const maxSlices = 100_000

// Evaluation holds a model's metrics on labelled data.
type Evaluation struct {
	Rows    int64   `json:"rows"`
	BadRows int64   `json:"bad_rows"`
	Metrics Metrics `json:"metrics"`
	// Notes say why a metric is absent, and which metrics leave rows out.
	Notes []string `json:"notes,omitempty"`
	// Slices are ordered from the largest.
	Slices []Slice `json:"slices,omitempty"`
	// Columns compares each feature with the training data. A model with an encoding of version 1 has none.
	Columns []ColumnReport `json:"columns,omitempty"`
}

// ColumnReport compares a column of scored data with the training data, by up to 2,048 rows of each file.
// A figure that does not apply is nil.
type ColumnReport struct {
	Name string `json:"name"`
	// Missing is a share of the rows.
	Missing         float64 `json:"missing"`
	TrainingMissing float64 `json:"training_missing"`
	// Unseen is the share of categories or items that the model has no row for. TrainingUnseen is the share of those in the training
	// data that came once, which is about what to expect of more rows like them. It is nil if they were too varied to tell.
	Unseen         *float64 `json:"unseen,omitempty"`
	TrainingUnseen *float64 `json:"training_unseen,omitempty"`
	// OutOfRange is the share of numbers or dates that lie beyond all those in the sample of the training data.
	OutOfRange *float64 `json:"out_of_range,omitempty"`
}

// Slice holds the metrics of the rows that share a column's value.
type Slice struct {
	Value   string   `json:"value"`
	Rows    int64    `json:"rows"`
	Metrics Metrics  `json:"metrics"`
	Notes   []string `json:"notes,omitempty"`
}

// Evaluate scores labelled data, and also each value of the column by, unless that is empty.
func (p *Predictor) Evaluate(ctx context.Context, in Input, by string) (*Evaluation, error) {
	want := dataset.StreamOptions{Labels: true}
	if by != "" {
		want.Text = []string{by}
	}
	enc := p.description.Encoding
	heads := enc.Heads()
	var all metric.Tallies
	parts := map[string]*metric.Tallies{}
	read, err := p.stream(ctx, in, want, func(batch *dataset.Batch, scores []float32) error {
		for i := range batch.Rows.Len() {
			all.Add(heads, batch.Rows, scores, i)
			if by == "" {
				continue
			}
			value := batch.Text[0][i]
			if parts[value] == nil {
				parts[strings.Clone(value)] = &metric.Tallies{}
			}
			parts[value].Add(heads, batch.Rows, scores, i)
		}
		if len(parts) > maxSlices {
			return setting.Invalid("column %q has more than %d values: slice by a coarser one", by, maxSlices)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	e := &Evaluation{Rows: all.Rows, BadRows: read.badRows, Metrics: all.Metrics(heads), Notes: all.Notes(heads)}
	for _, report := range read.survey.Report(enc) {
		e.Columns = append(e.Columns, ColumnReport(report))
	}
	for value, tally := range parts {
		e.Slices = append(e.Slices, Slice{Value: value, Rows: tally.Rows, Metrics: tally.Metrics(heads), Notes: tally.Notes(heads)})
	}
	slices.SortFunc(e.Slices, func(a, b Slice) int { return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.Value, b.Value)) })
	return e, nil
}
