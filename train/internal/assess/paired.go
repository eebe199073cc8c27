package assess

import (
	"context"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

const (
	// The spread of a difference is estimated from up to pairedRows rows. Large groups get up to groupedRows, to reach wantedGroups.
	pairedRows, groupedRows, wantedGroups = 100_000, 500_000, 100
	// sampleBytes bounds a sample of wide rows.
	sampleBytes = 64 << 20
)

// Paired estimates how much the difference between two models' metrics would vary over other samples of rows, or of whole groups.
type Paired struct {
	heads   []feature.Head
	grouped bool
	rows    int64
	sample  *Sample[pair]
}

// pair holds a row's labels, then one model's scores and then the other's.
type pair struct {
	numbers []float32
	weight  float32
	group   uint64
}

// NewPaired returns an empty Paired. With grouped, the rows have groups.
func NewPaired(heads []feature.Head, grouped bool) *Paired {
	most := pairedRows
	if grouped {
		most = groupedRows
	}
	return &Paired{heads: heads, grouped: grouped, sample: NewSample[pair](most, sampleBytes)}
}

// Add takes row i with each model's scores for it. A row with no group counts as a group of its own.
func (p *Paired) Add(rows *feature.Rows, i int, these, others []float32) {
	p.rows++
	unit, group := uint64(p.rows), uint64(feature.NoGroup)
	if p.grouped && rows.Groups[i] != feature.NoGroup {
		unit, group = rows.Groups[i], rows.Groups[i]
	}
	p.sample.Offer(unit, func() (pair, int) {
		numbers := slices.Concat(rows.Labels[i*len(p.heads):][:len(p.heads)], these, others)
		return pair{numbers, float32(rows.Weight(i)), group}, 4 * len(numbers)
	})
}

// Spread is the uncertainty of the differences over all rows.
type Spread struct {
	// Margins has half the width of each metric's 95% interval, if there is one.
	Margins map[string]float64
	// Rows and Units count the rows, and the groups or rows, that were resampled.
	Rows, Units int64
}

// Spread resamples the rows.
func (p *Paired) Spread(ctx context.Context) (Spread, error) {
	var units [][]pair
	var rows int
	for _, unit := range p.sample.Units() {
		if rows >= pairedRows && len(units) >= wantedGroups {
			break
		}
		units = append(units, unit)
		rows += len(unit)
	}
	// More blocks make the estimate steadier, and each costs a pass over the rows.
	const work, fewestBlocks, mostBlocks = 10_000_000, 30, 200
	blocks := min(max(work/max(rows, 1), fewestBlocks), mostBlocks, len(units))
	var replicates [2][]map[string]float64
	for model := range replicates {
		s := p.scoring(units, blocks, model)
		replicates[model] = make([]map[string]float64, blocks)
		if err := inParallel(ctx, blocks, func(block int) error {
			replicates[model][block] = s.without(block)
			return nil
		}); err != nil {
			return Spread{}, err
		}
	}
	spread := Spread{Margins: margins(replicates[0], replicates[1]), Rows: int64(rows), Units: int64(len(units))}
	for name := range spread.Margins {
		// The differences themselves are of all rows, and a variance falls in proportion to the rows.
		spread.Margins[name] *= math.Sqrt(float64(rows) / float64(p.rows))
	}
	return spread, nil
}

// scoring returns the units as model 0 or 1 scored them.
func (p *Paired) scoring(units [][]pair, blocks, model int) scoring {
	s := scoring{heads: p.heads, grouped: p.grouped, blocks: blocks}
	for i, unit := range units {
		for _, row := range unit {
			labels, both := row.numbers[:len(p.heads)], row.numbers[len(p.heads):]
			scores := both[model*len(both)/2:][:len(both)/2]
			s.rows = append(s.rows, scored{labels, scores, row.weight, int32(i % blocks), row.group})
		}
	}
	s.sort()
	return s
}
