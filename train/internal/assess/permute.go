package assess

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

const (
	// Each column is shuffled in between fewestShuffled and mostShuffled rows, counting repeats.
	fewestShuffled, mostShuffled = 1_000, 50_000
	// If that is too much work, each is first tried on at least fewestScreened rows, and only the mostMeasured that matter most get more.
	fewestScreened, mostMeasured = 60, 40
	mostRepeats                  = 5
	shuffleBlocks                = 20
	// shuffleWork bounds the features that are scored over all columns. Tallying a row costs as much as scoring tallyCost features.
	shuffleWork, tallyCost = 100_000_000, 60
	// A batch ends at shuffleBatch rows, or at batchFeatures features, so that wide rows stay in the processor's cache.
	shuffleBatch, batchFeatures = 512, 1 << 16
)

// Permuter measures how a model's metrics change when a column's values are shuffled among the rows.
type Permuter struct {
	enc    *feature.Encoding
	seen   uint64
	sample *Sample[*feature.Rows]
}

// NewPermuter returns an empty Permuter.
func NewPermuter(enc *feature.Encoding) *Permuter {
	return &Permuter{enc: enc, sample: NewSample[*feature.Rows](mostShuffled, sampleBytes)}
}

// Add takes row i.
func (p *Permuter) Add(rows *feature.Rows, i int) {
	p.seen++
	p.sample.Offer(p.seen, func() (*feature.Rows, int) {
		row := new(feature.Rows)
		row.TakeRange(rows, i, i+1)
		return row, row.Bytes() + 4*p.enc.Outputs()
	})
}

// Shuffles holds the effect of shuffling each column.
type Shuffles struct {
	// Rows is the size of the sample, which was shuffled Repeats times.
	Rows, Repeats int
	Columns       []Shuffle
}

// Shuffle is the effect of shuffling one column among some of the sample's Rows.
type Shuffle struct {
	Name string
	Rows int
	// Changes has how much each metric rose, and Margins half the width of that figure's 95% interval.
	Changes, Margins map[string]float64
}

// Scorer returns the scores of some rows. It is safe for concurrent use.
type Scorer func(*feature.Rows) ([]float32, error)

// Shuffle scores the sample as it is, and then with each column shuffled. The metric called loss decides which columns matter most.
func (p *Permuter) Shuffle(ctx context.Context, loss string, score Scorer) (*Shuffles, error) {
	rows, inputs := p.sample.Items(), p.enc.Inputs()
	features := 0
	for _, row := range rows {
		features += len(row.Keys) + len(row.Dense)
	}
	rowCost := features/max(len(rows), 1) + p.enc.Outputs() + tallyCost
	affordable := shuffleWork / rowCost / max(len(inputs), 1)
	wanted := min(max(affordable, fewestShuffled), mostShuffled)
	rows = rows[:min(len(rows), wanted)]
	result := &Shuffles{Rows: len(rows), Repeats: min(wanted/max(len(rows), 1), mostRepeats), Columns: make([]Shuffle, len(inputs))}
	chosen := make([]int, len(inputs))
	for i := range chosen {
		chosen[i] = i
	}
	measure := func(rows []*feature.Rows, repeats int) error {
		plain, err := p.scoreShuffled(rows, feature.Input{}, 1, score)
		if err != nil {
			return err
		}
		plainMetrics, plainReplicates := plain.without(noBlock), plain.replicates()
		return inParallel(ctx, len(chosen), func(i int) error {
			input := inputs[chosen[i]]
			shuffled, err := p.scoreShuffled(rows, input, repeats, score)
			if err != nil {
				return err
			}
			changes := shuffled.without(noBlock)
			for name := range changes {
				changes[name] -= plainMetrics[name]
			}
			result.Columns[chosen[i]] = Shuffle{input.Name, len(rows), changes, margins(shuffled.replicates(), plainReplicates)}
			return nil
		})
	}
	if affordable < fewestShuffled && len(inputs) > mostMeasured {
		if err := measure(rows[:min(len(rows), max(affordable/2, fewestScreened))], 1); err != nil {
			return nil, err
		}
		// On few rows a column's effect may cancel out by chance, but its margin still shows that the model relies on it.
		reach := func(i int) float64 {
			return math.Abs(result.Columns[i].Changes[loss]) + result.Columns[i].Margins[loss]
		}
		slices.SortStableFunc(chosen, func(a, b int) int { return cmp.Compare(reach(b), reach(a)) })
		chosen = chosen[:mostMeasured]
	}
	return result, measure(rows, result.Repeats)
}

// scoreShuffled scores each row some number of times, each time with another row's value in a column.
//
// The rows are in random order, so the next row of a block is a random donor. Values stay within their block, which keeps the blocks
// independent. The jackknife then covers the luck of the shuffle as well as that of the sample.
func (p *Permuter) scoreShuffled(rows []*feature.Rows, column feature.Input, repeats int, score Scorer) (scoring, error) {
	s := scoring{heads: p.enc.Heads(), blocks: min(max(len(rows)/2, 1), shuffleBlocks), rows: make([]scored, 0, repeats*len(rows))}
	outputs := p.enc.Outputs()
	batch := p.enc.NewRows(0)
	for block := range s.blocks {
		members := rows[block*len(rows)/s.blocks : (block+1)*len(rows)/s.blocks]
		for n := range repeats * len(members) {
			i, repeat := n%len(members), n/len(members)
			shift := 1 + repeat%max(len(members)-1, 1)
			row := members[i]
			batch.AppendSwapped(row, members[(i+shift)%len(members)], column)
			s.rows = append(s.rows, scored{labels: row.Labels, weight: float32(row.Weight(0)), block: int32(block)})
			full := batch.Len() == shuffleBatch || len(batch.Keys)+len(batch.Dense) >= batchFeatures
			if !full && len(s.rows) < repeats*len(rows) {
				continue
			}
			scores, err := score(batch)
			if err != nil {
				return s, err
			}
			waiting := s.rows[len(s.rows)-batch.Len():]
			for j := range waiting {
				waiting[j].scores = scores[j*outputs:][:outputs]
			}
			batch.Reset()
		}
	}
	s.sort()
	return s, nil
}
