package train

import (
	"context"
	"io"
	"slices"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/assess"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
)

// EvalOptions ask for more than a model's metrics.
type EvalOptions struct {
	// Label names one of several labels to be evaluated as if it were the only one. The files need not have the others.
	Label string
	// By lists the columns whose slices are wanted. An entry that is no column's name may hold several, with commas between them.
	// A column that the model reads as categories has a slice for each value, and so have text and whole numbers that repeat.
	// More than 32 different other numbers or dates are joined into ranges, unless EachValue is set. A retrieval model has no slices.
	By        []string
	EachValue bool
	// Ranges is like By, for columns whose numbers or dates are always joined into ranges.
	Ranges []string
	// Importance asks for each column's importance. It is refused for libsvm data, images and retrieval.
	Importance bool
	// Compare is another model to score the same rows with. It may use other columns. Only the labels of both are evaluated.
	// The rows keep this model's weights, and one that is bad for either model is bad for both.
	Compare *Predictor
	// Report is given a page of HTML that needs no other file. It implies Importance, where there is one, and [Evaluation.Curves].
	Report io.Writer
}

// Evaluation holds a model's metrics on labelled data.
type Evaluation struct {
	Rows    int64   `json:"rows"`
	BadRows int64   `json:"bad_rows"`
	Metrics Metrics `json:"metrics"`
	// Labels names the labels in the model's order, if several were evaluated.
	Labels []string `json:"labels,omitempty"`
	// Notes say why a metric is absent, and which metrics leave rows out.
	Notes []string `json:"notes,omitempty"`
	// Slices come column by column. Ranges are in their order, and values are ordered from the largest.
	Slices []Slice `json:"slices,omitempty"`
	// Columns compares each feature with the training data. A model with an encoding of version 1 has none.
	Columns []ColumnReport `json:"columns,omitempty"`

	// The rest is filled as [EvalOptions] ask.
	Importance *Importance `json:"importance,omitempty"`
	Comparison *Comparison `json:"comparison,omitempty"`
	Curves     []Curve     `json:"curves,omitempty"`
}

// SlicesByColumn returns the slices of each column.
func (e *Evaluation) SlicesByColumn() (columns [][]Slice) {
	for i, s := range e.Slices {
		if i == 0 || s.Column != e.Slices[i-1].Column {
			columns = append(columns, nil)
		}
		columns[len(columns)-1] = append(columns[len(columns)-1], s)
	}
	return columns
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

// Evaluate scores labelled data, and also each value of the column by, unless that is empty.
func (p *Predictor) Evaluate(ctx context.Context, in Input, by string) (*Evaluation, error) {
	return p.EvaluateWith(ctx, in, EvalOptions{By: []string{by}, EachValue: true})
}

// EvaluateWith scores labelled data. The same files and options give the same result.
func (p *Predictor) EvaluateWith(ctx context.Context, in Input, options EvalOptions) (*Evaluation, error) {
	enc := p.description.Encoding
	whyNot := whyNoImportance(enc)
	if options.Importance && whyNot != "" {
		return nil, setting.Invalid("there is no importance, because %s", whyNot)
	}
	e := &evaluator{model: p, otherModel: options.Compare, in: in}
	if err := e.selectLabels(ctx, options.Label); err != nil {
		return nil, err
	}
	if enc.Task == feature.Retrieval {
		return e.evaluateRanking(ctx, options)
	}
	if len(in.Exclude) > 0 {
		return nil, setting.Invalid("--exclude is for a retrieval model, and this one's task is %s, so it would have no effect", enc.Task)
	}
	var err error
	if options.Compare != nil {
		if e.other, err = e.model.follow(ctx, e.otherModel, e.in); err != nil {
			return nil, err
		}
		defer e.other.stop()
		e.paired = assess.NewPaired(e.heads, in.Options.Group != "")
	}
	if e.slicers, err = e.model.newSlicers(ctx, e.in, options); err != nil {
		return nil, err
	}
	if options.Importance || options.Report != nil && whyNot == "" {
		e.permuter = assess.NewPermuter(e.model.description.Encoding)
	}
	if options.Report != nil {
		e.drawn = assess.NewSample[curveRow](curveRows, curveBytes)
	}
	result, err := e.tally(ctx)
	if err != nil {
		return nil, err
	}
	if e.other != nil {
		if result.Comparison, err = e.compare(ctx, result); err != nil {
			return nil, err
		}
	}
	if e.permuter != nil {
		if result.Importance, err = e.model.importance(ctx, e.permuter); err != nil {
			return nil, err
		}
	}
	if options.Report != nil {
		result.Curves = e.curves()
		if err := e.writeReport(options.Report, result); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// evaluator is the state of one evaluation. Its pointers are nil for what was not asked for.
type evaluator struct {
	model   *Predictor
	in      Input
	heads   []feature.Head
	outputs int
	// notes are about the choice of labels.
	notes []string

	all     tallyPair
	slicers []*slicer
	// drift has the lines on columns that differ from the training data.
	drift []string

	otherModel  *Predictor
	other       *follower
	otherScores []float32
	// unpaired counts the rows that are bad for the other model alone.
	unpaired int64

	paired   *assess.Paired
	permuter *assess.Permuter
	drawn    *assess.Sample[curveRow]
}

// tallyPair tallies the same rows for a model and for the one that it is compared with.
type tallyPair struct{ this, other metric.Tallies }

// tally reads the data, and returns all that needs no sample.
func (e *evaluator) tally(ctx context.Context) (*Evaluation, error) {
	want := dataset.StreamOptions{Labels: true, Amounts: true, GroupAnyTask: e.other != nil}
	for _, s := range e.slicers {
		want.Text = append(want.Text, s.column)
	}
	read, err := e.model.stream(ctx, e.in, want, e.addBatch)
	if err != nil {
		return nil, err
	}
	all, enc := &e.all.this, e.model.description.Encoding
	result := &Evaluation{Rows: all.Rows, BadRows: read.badRows + e.unpaired, Metrics: all.Metrics(e.heads)}
	result.Notes = append(e.notes, all.Notes(e.heads)...)
	for _, head := range enc.Labels {
		result.Labels = append(result.Labels, head.Name)
	}
	if e.other != nil {
		if err := e.other.finish(result.Rows + result.BadRows); err != nil {
			return nil, err
		}
	}
	for _, report := range read.survey.Report(enc) {
		result.Columns = append(result.Columns, ColumnReport(report))
	}
	e.drift = read.survey.Notes(enc)
	for _, s := range e.slicers {
		result.Slices = append(result.Slices, s.result(e.heads)...)
	}
	return result, nil
}

func (e *evaluator) addBatch(batch *dataset.Batch, scores []float32) error {
	e.otherScores = slices.Grow(e.otherScores[:0], len(scores))[:len(scores)]
	for i := range batch.Rows.Len() {
		if err := e.addRow(batch, scores, i); err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluator) addRow(batch *dataset.Batch, scores []float32, i int) error {
	rows := batch.Rows
	these := scores[i*e.outputs:][:e.outputs]
	var others []float32
	if e.other != nil {
		others = e.otherScores[i*e.outputs:][:e.outputs]
		if found, err := e.other.score(batch, i, others); !found {
			e.unpaired++
			return err
		}
		e.paired.Add(rows, i, these, others)
	}
	count := func(tallies *tallyPair) {
		tallies.this.Add(e.heads, rows, scores, i)
		if e.other != nil {
			tallies.other.Add(e.heads, rows, e.otherScores, i)
		}
	}
	count(&e.all)
	for c, s := range e.slicers {
		part, err := s.partOf(batch.Amounts[c][i], batch.Text[c][i])
		if err != nil {
			return err
		}
		count(part)
	}
	if e.permuter != nil {
		e.permuter.Add(rows, i)
	}
	if e.drawn != nil {
		e.drawn.Offer(uint64(e.all.this.Rows), func() (curveRow, int) {
			labels := slices.Clone(rows.Labels[i*len(e.heads):][:len(e.heads)])
			return curveRow{labels, slices.Concat(these, others), rows.Weight(i)}, 4 * (len(labels) + len(these) + len(others))
		})
	}
	return nil
}
