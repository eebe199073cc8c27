package train

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/nn"
)

const maxSlices = 100_000

// Input names files to score.
type Input struct {
	// Paths are files, globs or folders.
	Paths []string
	// Options say how to read the files. The model decides what the columns mean, so an option about that is refused unless it agrees
	// with the model. Missing adds to the model's own words for a missing value.
	Options DataOptions
	// Note, unless it is nil, is given a line for each column that differs much from the training data, once all rows are scored.
	Note func(line string)
}

// Evaluation holds a model's metrics on labelled data.
type Evaluation struct {
	Rows    int64   `json:"rows"`
	BadRows int64   `json:"bad_rows"`
	Metrics Metrics `json:"metrics"`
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
	Value   string  `json:"value"`
	Rows    int64   `json:"rows"`
	Metrics Metrics `json:"metrics"`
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
	e := &Evaluation{Rows: all.Rows, BadRows: read.badRows, Metrics: all.Metrics(heads)}
	for _, report := range read.survey.Report(enc) {
		e.Columns = append(e.Columns, ColumnReport(report))
	}
	for value, tally := range parts {
		e.Slices = append(e.Slices, Slice{Value: value, Rows: tally.Rows, Metrics: tally.Metrics(heads)})
	}
	slices.SortFunc(e.Slices, func(a, b Slice) int { return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.Value, b.Value)) })
	return e, nil
}

// streamed is what was learned of files while they were scored.
type streamed struct {
	badRows int64
	survey  *feature.Survey
}

// stream scores files batch by batch, in input order. Data that is written unlike the training data is refused before the first batch.
func (p *Predictor) stream(
	ctx context.Context, in Input, want dataset.StreamOptions, use func(*dataset.Batch, []float32) error,
) (*streamed, error) {
	enc := p.description.Encoding
	if err := checkTarget("the model", enc, in.Options); err != nil {
		return nil, err
	}
	if err := new(dataset.Scanner).Agree(ctx, in.Paths, dataset.Options(in.Options), enc); err != nil {
		return nil, explain(err)
	}
	want.Known = p.knows
	stream, err := dataset.OpenStream(ctx, in.Paths, dataset.Options(in.Options), enc, want)
	if err != nil {
		return nil, explain(err)
	}
	defer stream.Close()
	if err := stream.Preview(ctx); err != nil {
		return nil, explain(err)
	}
	var scores []float32
	for {
		batch, err := stream.Next(ctx, scoringRows)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, explain(err)
		}
		if err := p.score(batch.Rows, func(_ nn.Network, lent []float32) { scores = append(scores[:0], lent...) }); err != nil {
			return nil, err
		}
		if err := use(batch, scores); err != nil {
			return nil, err
		}
	}
	survey := stream.Survey()
	if in.Note != nil {
		for _, line := range survey.Notes(enc) {
			in.Note(line)
		}
	}
	return &streamed{badRows: stream.BadRows(), survey: survey}, nil
}
