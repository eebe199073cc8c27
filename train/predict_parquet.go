package train

import (
	"context"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/output"
)

// WriteParquet writes the columns of [Predictor.WriteCSV] as a Parquet file, with the numbers as doubles.
//
// A kept column has its type and its values if every input file is Parquet and stores it in the same way.
// Otherwise it is text, in which an empty cell is null.
func (p *Predictor) WriteParquet(ctx context.Context, w io.Writer, in Input, keep ...string) error {
	enc := p.description.Encoding
	table := predictionTable{out: w, heads: enc.Heads(), keep: keep, stored: make([]dataset.StoredColumn, len(keep))}
	want := dataset.StreamOptions{Text: keep, Stored: table.stored}
	_, err := p.stream(ctx, in, want, func(batch *dataset.Batch, scores []float32) error {
		if err := table.begin(); err != nil {
			return err
		}
		outputs := enc.Outputs()
		for i := range batch.Rows.Len() {
			table.addKept(batch, i)
			table.addPredictions(scores[i*outputs:])
			if err := table.writer.EndRow(); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = table.begin()
	}
	if err != nil {
		return err
	}
	return table.writer.Close()
}

// predictionTable is a Parquet file of predictions that is being written.
type predictionTable struct {
	out    io.Writer
	heads  []feature.Head
	keep   []string
	stored []dataset.StoredColumn
	// writer is nil until the input has been opened, which shows the types of the kept columns.
	writer     *output.Parquet
	prediction Prediction
}

// begin makes the writer, unless there is one.
func (t *predictionTable) begin() (err error) {
	if t.writer != nil {
		return nil
	}
	var columns []output.Column
	for i, name := range t.keep {
		column := output.Column{Name: name, Type: t.stored[i].Type, List: t.stored[i].List}
		if column.Type == nil {
			column.Type = output.Text
		}
		columns = append(columns, column)
	}
	names := headerOf(t.heads)
	for _, head := range t.heads {
		for i := range predictionColumns(head) {
			column := output.Column{Name: names[len(columns)-len(t.keep)], Type: parquet.DoubleType}
			if head.Task == feature.Multiclass && i == 0 {
				column.Type = output.Text
			}
			columns = append(columns, column)
		}
	}
	if t.writer, err = output.NewParquet(t.out, columns); err != nil {
		return setting.Invalid("%v", err)
	}
	return nil
}

func (t *predictionTable) addKept(batch *dataset.Batch, row int) {
	for i := range t.stored {
		switch column, text := &t.stored[i], batch.Text[i][row]; {
		case column.List:
			t.writer.AddList(batch.Stored[i].Row(row))
		case column.Type != nil:
			t.writer.Add(batch.Stored[i].Row(row)[0])
		case text == "":
			t.writer.Add(parquet.NullValue())
		default:
			t.writer.AddText(text)
		}
	}
}

func (t *predictionTable) addPredictions(scores []float32) {
	for _, head := range t.heads {
		t.prediction = predictionOf(head, head.Scores(scores), t.prediction.Probabilities)
		if head.Task != feature.Multiclass {
			t.writer.Add(parquet.DoubleValue(t.prediction.Value))
			continue
		}
		t.writer.AddText(t.prediction.Class)
		for _, probability := range t.prediction.Probabilities {
			t.writer.Add(parquet.DoubleValue(probability))
		}
	}
}
