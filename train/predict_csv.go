package train

import (
	"context"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

// WriteCSV writes a header and then a row for each input row, in input order.
// The columns named in keep are copied in front of the prediction.
//
// That is the column "probability" in a binary task, "prediction" in a regression,
// and otherwise "class" and then "probability_NAME" for each class. With several labels, each has those columns,
// whose names then begin with the label's and an underscore.
func (p *Predictor) WriteCSV(ctx context.Context, w io.Writer, in Input, keep ...string) error {
	heads := p.description.Encoding.Heads()
	// The header waits for the first rows, so that input which is refused leaves no output.
	var header []byte
	for _, name := range append(keep[:len(keep):len(keep)], headerOf(heads)...) {
		header = appendText(header, name)
	}
	header[len(header)-1] = '\n'
	format := func(b *scoredBatch) { b.text = appendRows(b.text[:0], b, heads) }
	_, err := p.streamPrepared(ctx, in, dataset.StreamOptions{Text: keep}, format, func(b *scoredBatch) error {
		text := b.text
		if header != nil {
			text, header = append(header, text...), nil
		}
		_, err := w.Write(text)
		return err
	})
	if err == nil && header != nil {
		_, err = w.Write(header)
	}
	return err
}

// appendRows adds a line for each row of a batch.
func appendRows(out []byte, b *scoredBatch, heads []feature.Head) []byte {
	var prediction Prediction
	outputs := len(b.scores) / b.Rows.Len()
	for i := range b.Rows.Len() {
		for _, column := range b.Text {
			out = appendText(out, column[i])
		}
		for _, head := range heads {
			prediction = predictionOf(head, head.Scores(b.scores[i*outputs:]), prediction.Probabilities)
			out = appendPrediction(out, head.Task, prediction)
		}
		out[len(out)-1] = '\n'
	}
	return out
}

// headerOf names the columns of all the heads' predictions.
func headerOf(heads []feature.Head) (header []string) {
	for _, head := range heads {
		for _, column := range predictionColumns(head) {
			if len(heads) > 1 {
				column = head.Name + "_" + column
			}
			header = append(header, column)
		}
	}
	return header
}

func predictionColumns(head feature.Head) []string {
	switch head.Task {
	case feature.Binary:
		return []string{"probability"}
	case feature.Regression:
		return []string{"prediction"}
	case feature.Retrieval:
		return []string{"score"}
	}
	columns := []string{"class"}
	for _, class := range head.Classes {
		columns = append(columns, "probability_"+class)
	}
	return columns
}

func appendPrediction(out []byte, task feature.Task, p Prediction) []byte {
	if task != feature.Multiclass {
		return appendNumber(out, p.Value)
	}
	out = appendText(out, p.Class)
	for _, probability := range p.Probabilities {
		out = appendNumber(out, probability)
	}
	return out
}

func appendNumber(out []byte, x float64) []byte {
	return append(strconv.AppendFloat(out, x, 'g', 9, 64), ',')
}

// Numbers and ids may start like a formula, but can call nothing. An apostrophe would break a join on them.
var (
	signedNumber = regexp.MustCompile(`^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	plainID      = regexp.MustCompile(`^[\pL\pM\p{Nd}_-]+$`)
)

// appendText adds a cell and a comma. An apostrophe keeps a spreadsheet from taking the text for a formula.
func appendText(out []byte, text string) []byte {
	invisible := func(r rune) bool { return !unicode.IsGraphic(r) || unicode.IsSpace(r) }
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, invisible))
	if strings.ContainsRune("=+-@＝＋－＠", first) && !signedNumber.MatchString(text) && !plainID.MatchString(text) {
		text = "'" + text
	}
	// Some spreadsheets also split cells at semicolons and tabs, and would find a formula in a;=1+1.
	// Package encoding/csv cannot be made to quote such a cell, which is why it is not used here.
	if strings.ContainsAny(text, ",;\t\"\r\n") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return append(append(out, text...), ',')
}
