package train

import (
	"context"
	"errors"
	"io"
)

func modelTypes() []string { return []string{"deepfm", "fm", "linear", "mf", "mlp"} }

// Predictor is a saved model. It needs no cluster, and is safe for concurrent use.
type Predictor struct{}

// Load opens the model in dir, which is a job's folder or its subfolder "model".
func Load(dir string) (*Predictor, error) { return nil, errors.ErrUnsupported }

// Close frees the weights.
func (p *Predictor) Close() error { return nil }

// Prediction is the model's answer for one row.
type Prediction struct {
	// Value is the probability of the positive class, the probability of the
	// likeliest of several classes, or a regression's estimate.
	Value float64
	// Class is the likeliest class, and Probabilities follow the order of
	// [Predictor.Classes]. A regression has neither.
	Class         string
	Probabilities []float64
}

// Predict scores rows of text cells. With no column names, cells are matched by position.
func (p *Predictor) Predict(columns []string, rows [][]string) ([]Prediction, error) {
	return nil, errors.ErrUnsupported
}

// Input names files to score.
type Input struct {
	// Paths are files, globs or folders.
	Paths []string
	// Options say how to read them. What the columns mean is the model's to say.
	Options DataOptions
}

// WriteCSV writes a header and then a row for each input row, in input order.
// The columns named in keep are copied in front of the prediction.
func (p *Predictor) WriteCSV(ctx context.Context, w io.Writer, in Input, keep ...string) error {
	return errors.ErrUnsupported
}

// Evaluation holds a model's metrics on labelled data.
type Evaluation struct {
	Rows    int64   `json:"rows"`
	BadRows int64   `json:"bad_rows"`
	Metrics Metrics `json:"metrics"`
	// Slices are ordered from the largest.
	Slices []Slice `json:"slices,omitempty"`
}

// Slice holds the metrics of the rows that share a column's value.
type Slice struct {
	Value   string  `json:"value"`
	Rows    int64   `json:"rows"`
	Metrics Metrics `json:"metrics"`
}

// Evaluate scores labelled data, and also each value of the column by, unless that is empty.
func (p *Predictor) Evaluate(ctx context.Context, in Input, by string) (*Evaluation, error) {
	return nil, errors.ErrUnsupported
}
