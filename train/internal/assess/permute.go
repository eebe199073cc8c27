package assess

import (
	"context"

	"github.com/muster/muster/train/internal/feature"
)

const (
	// Each column is shuffled in between fewestShuffled and mostShuffled rows, counting repeats.
	fewestShuffled, mostShuffled = 1_000, 50_000
	mostRepeats                  = 5
	shuffleBlocks                = 20
	// shuffleWork bounds the features that are scored over all columns. Tallying a row costs as much as scoring tallyCost features.
	shuffleWork, tallyCost = 100_000_000, 60
	shuffleBatch           = 512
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
	// Rows is the size of the sample, which was shuffled Repeats times. Metrics are its own.
	Rows, Repeats int
	Metrics       map[string]float64
	Columns       []Shuffle
}

// Shuffle holds the sample's metrics with one column shuffled. Margins has half the width of the 95% interval of each one's change.
type Shuffle struct {
	Name             string
	Metrics, Margins map[string]float64
}

// Scorer returns the scores of some rows. It is safe for concurrent use.
type Scorer func(*feature.Rows) ([]float32, error)

// Shuffle scores the sample as it is, and then with each column shuffled.
func (p *Permuter) Shuffle(ctx context.Context, score Scorer) (*Shuffles, error) {
	rows, inputs := p.sample.Items(), p.enc.Inputs()
	features := 0
	for _, row := range rows {
		features += len(row.Keys) + len(row.Dense)
	}
	rowCost := features/max(len(rows), 1) + p.enc.Outputs() + tallyCost
	wanted := min(max(shuffleWork/rowCost/max(len(inputs), 1), fewestShuffled), mostShuffled)
	rows = rows[:min(len(rows), wanted)]
	plain, err := p.scoreShuffled(rows, feature.Input{}, 1, score)
	if err != nil {
		return nil, err
	}
	result := &Shuffles{
		Rows: len(rows), Repeats: min(wanted/max(len(rows), 1), mostRepeats),
		Metrics: plain.without(noBlock), Columns: make([]Shuffle, len(inputs)),
	}
	plainReplicates := plain.replicates()
	return result, inParallel(ctx, len(inputs), func(i int) error {
		shuffled, err := p.scoreShuffled(rows, inputs[i], result.Repeats, score)
		if err != nil {
			return err
		}
		result.Columns[i] = Shuffle{inputs[i].Name, shuffled.without(noBlock), margins(shuffled.replicates(), plainReplicates)}
		return nil
	})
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
		count := repeats * len(members)
		for n := range count {
			i, repeat := n%len(members), n/len(members)
			shift := 1 + repeat%max(len(members)-1, 1)
			row := members[i]
			batch.AppendSwapped(row, members[(i+shift)%len(members)], column)
			s.rows = append(s.rows, scored{labels: row.Labels, weight: float32(row.Weight(0)), block: int32(block)})
			if batch.Len() < shuffleBatch && n+1 < count {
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
