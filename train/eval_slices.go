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
	// stated says that the user has asked for ranges.
	stated bool
	scale  assess.Scale
	parts  map[assess.Slice]*tallyPair
}

// newSlicers returns a slicer for each column of [EvalOptions.By] and [EvalOptions.Ranges].
func (p *Predictor) newSlicers(ctx context.Context, in Input, options EvalOptions) ([]*slicer, error) {
	ranged := p.namedColumns(ctx, in, options.Ranges)
	var slicers, undecided []*slicer
	for _, column := range p.namedColumns(ctx, in, slices.Concat(options.By, options.Ranges)) {
		s := &slicer{column: column, stated: slices.Contains(ranged, column), parts: map[assess.Slice]*tallyPair{}}
		slicers = append(slicers, s)
		if s.stated || !options.EachValue {
			undecided = append(undecided, s)
		}
	}
	if len(undecided) == 0 {
		return slicers, nil
	}
	if err := p.findScales(ctx, in, undecided); err != nil {
		return nil, explain(err)
	}
	return slicers, nil
}

// namedColumns splits lists of names at their commas, unless a column has the whole as its name. It names each column once.
func (p *Predictor) namedColumns(ctx context.Context, in Input, lists []string) (columns []string) {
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
	return columns
}

func (p *Predictor) openColumns(ctx context.Context, in Input, columns []string) (*dataset.Stream, error) {
	want := dataset.StreamOptions{Labels: true, Text: columns, Amounts: true}
	in.Options.Group = ""
	return dataset.OpenStream(ctx, in.Paths, dataset.Options(in.Options), p.description.Encoding, want)
}

// findScales reads ahead to choose the ranges of numbers and dates. It reads to the end, because a file may be sorted by them.
func (p *Predictor) findScales(ctx context.Context, in Input, slicers []*slicer) error {
	var columns []string
	var seen []*assess.Amounts
	for _, s := range slicers {
		columns = append(columns, s.column)
		seen = append(seen, assess.NewAmounts(s.stated))
	}
	stream, err := p.openColumns(ctx, in, columns)
	if err != nil {
		return err
	}
	defer stream.Close()
	stoppedEarly := false
	for slices.ContainsFunc(seen, func(a *assess.Amounts) bool { return !a.Settled() }) {
		batch, err := stream.Next(ctx, scoringRows)
		// The pass that scores reports a bad row, after its check that the file is written as the training data was.
		stoppedEarly = is[*dataset.RowError](err)
		if stoppedEarly || errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for c, amounts := range batch.Amounts {
			for _, amount := range amounts {
				seen[c].Add(amount)
			}
		}
	}
	for c, s := range slicers {
		s.scale = seen[c].Scale()
		if s.stated && s.scale.Ranges == nil && !stoppedEarly {
			return setting.Invalid("column %q holds no numbers or dates, so it has no ranges", s.column)
		}
	}
	return nil
}

// partOf returns the tallies of the slice that holds a cell.
func (s *slicer) partOf(amount feature.Amount, text string) (*tallyPair, error) {
	key := s.scale.Slice(amount, text)
	if part := s.parts[key]; part != nil {
		return part, nil
	}
	if len(s.parts) == maxSlices {
		return nil, setting.Invalid("column %q has more than %d values: slice by a coarser one, or by its ranges", s.column, maxSlices)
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
