package train

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/train/internal/assess"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
)

const maxSlices = 100_000

// sliceGroupRows is how many rows each slice keeps for its metrics within groups. They then take about as much memory as its AUC does.
const sliceGroupRows = metric.GroupRows / 8

// Slice holds the metrics of the rows that share a column's value, or a range of its values.
type Slice struct {
	Column string `json:"column"`
	// Value is the cell's text, or names a range, as in "10 to under 20" or "2024-03".
	Value   string   `json:"value"`
	Rows    int64    `json:"rows"`
	Metrics Metrics  `json:"metrics"`
	Notes   []string `json:"notes,omitempty"`
	// Other holds the metrics of the model that is compared, if there is one.
	Other Metrics `json:"other,omitempty"`
}

// slicer tallies the slices of one column.
type slicer struct {
	column string
	scale  assess.Scale
	parts  map[assess.Slice]*tallyPair
}

// newSlicers returns a slicer for each column of [EvalOptions.By].
func (p *Predictor) newSlicers(ctx context.Context, in Input, options EvalOptions) ([]*slicer, error) {
	columns, err := p.namedColumns(ctx, in, options.By)
	if err != nil {
		return nil, err
	}
	scales := make([]assess.Scale, len(columns))
	if len(columns) > 0 && !options.EachValue {
		if scales, err = p.findScales(ctx, in, columns); err != nil {
			return nil, explain(err)
		}
	}
	slicers := make([]*slicer, len(columns))
	for i, column := range columns {
		slicers[i] = &slicer{column: column, scale: scales[i], parts: map[assess.Slice]*tallyPair{}}
	}
	return slicers, nil
}

// namedColumns splits lists of names at their commas, unless a column has the whole as its name. It names each column once.
func (p *Predictor) namedColumns(ctx context.Context, in Input, lists []string) (columns []string, _ error) {
	for _, list := range lists {
		names := strings.Split(list, ",")
		if len(names) > 1 {
			if stream, err := p.openColumns(ctx, in, []string{list}); err == nil {
				names = []string{list}
				_ = stream.Close()
			}
		}
		for _, name := range names {
			if name != "" && !slices.Contains(columns, name) {
				columns = append(columns, name)
			}
		}
	}
	return columns, ctx.Err()
}

func (p *Predictor) openColumns(ctx context.Context, in Input, columns []string) (*dataset.Stream, error) {
	want := dataset.StreamOptions{Labels: true, Text: columns, Amounts: true}
	in.Options.Group = ""
	return dataset.OpenStream(ctx, in.Paths, dataset.Options(in.Options), p.description.Encoding, want)
}

// findScales reads ahead to choose the ranges of numbers and dates. It reads to the end, because a file may be sorted by them.
func (p *Predictor) findScales(ctx context.Context, in Input, columns []string) ([]assess.Scale, error) {
	stream, err := p.openColumns(ctx, in, columns)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	seen := make([]*assess.Amounts, len(columns))
	for c := range seen {
		seen[c] = assess.NewAmounts()
	}
	for slices.ContainsFunc(seen, func(a *assess.Amounts) bool { return !a.Settled() }) {
		batch, err := stream.Next(ctx, scoringRows)
		// The pass that scores reports a bad row, after its check that the file is written as the training data was.
		if errors.Is(err, io.EOF) || is[*dataset.RowError](err) {
			break
		} else if err != nil {
			return nil, err
		}
		for c, amounts := range batch.Amounts {
			for _, amount := range amounts {
				seen[c].Add(amount)
			}
		}
	}
	scales := make([]assess.Scale, len(columns))
	for c := range scales {
		scales[c] = seen[c].Scale()
	}
	return scales, nil
}

// partOf returns the tallies of the slice that holds a cell.
func (s *slicer) partOf(amount feature.Amount, text string) (*tallyPair, error) {
	key := s.scale.Slice(amount, text)
	if part := s.parts[key]; part != nil {
		return part, nil
	}
	if len(s.parts) == maxSlices {
		return nil, setting.Invalid("column %q has more than %d values: slice by a coarser one", s.column, maxSlices)
	}
	key.Text = strings.Clone(key.Text)
	empty := metric.Tallies{GroupRows: sliceGroupRows}
	s.parts[key] = &tallyPair{empty, empty}
	return s.parts[key], nil
}

// result returns the ranges in their order, and then the values from the largest.
func (s *slicer) result(heads []feature.Head) (all []Slice) {
	keys := slices.SortedFunc(maps.Keys(s.parts), func(a, b assess.Slice) int {
		switch {
		case a.Ranged && b.Ranged:
			return cmp.Compare(a.Start, b.Start)
		case a.Ranged:
			return -1
		case b.Ranged:
			return 1
		}
		return cmp.Or(cmp.Compare(s.parts[b].this.Rows, s.parts[a].this.Rows), cmp.Compare(a.Text, b.Text))
	})
	for _, key := range keys {
		part := s.parts[key]
		slice := Slice{
			Column: s.column, Value: key.Text, Rows: part.this.Rows, Metrics: part.this.Metrics(heads), Notes: part.this.Notes(heads),
		}
		if key.Ranged {
			slice.Value = s.scale.Ranges.Name(key.Start)
		}
		if part.other.Rows > 0 {
			slice.Other = part.other.Metrics(heads)
		}
		all = append(all, slice)
	}
	return all
}
