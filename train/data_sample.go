package train

import (
	"context"
	"math"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// sample holds statistics of some scattered training rows.
type sample struct {
	// ValueScale and WeightScale bring keys' values and examples' weights to about 1, whatever their units.
	ValueScale, WeightScale float32
	// Positives is the share of the rows that are positive, and Odds their weight over that of the others. They serve to sample negatives.
	Positives, Odds float64
}

// sample has a worker take the sample, unless nothing would use it. Only sparse data has its values scaled.
func (s *scanner) sample(
	ctx context.Context, found *dataset.Description, enc *feature.Encoding, negatives model.Negatives,
) (sample, error) {
	taken := sample{ValueScale: 1, WeightScale: 1}
	if !enc.Sparse() && !enc.Weighted() && negatives.Rate() == 1 {
		return taken, nil
	}
	info, err := broadcastInfo(s.c, found, enc)
	if err != nil {
		return taken, err
	}
	err = coordinator.Gather(ctx, s.c, s.pass(1), sampleTask, func(int) closure.Blob { return info }, func(_ int, result sample) error {
		taken = result
		return nil
	})
	return taken, err
}

var sampleTask = closure.Register("train/sample", func(ctx context.Context, blob closure.Blob) (sample, error) {
	info, err := infos.Get(ctx, blob)
	if err != nil {
		return sample{}, err
	}
	taken, err := takeSample(ctx, info.Found, info.Encoding)
	return taken, explain(err)
})

func takeSample(ctx context.Context, found *dataset.Description, enc *feature.Encoding) (sample, error) {
	const pieces = 8
	reader, err := dataset.Open(found, enc)
	if err != nil {
		return sample{}, err
	}
	defer reader.Close()
	plan := found.Plans(dataset.Division{})[0]
	var values, squares, examples, weights float64
	var classes classCounts
	for i := range min(pieces, plan.Pieces(dataset.Training)) {
		rows, err := reader.Piece(ctx, plan, dataset.Training, i)
		if err != nil {
			return sample{}, err
		}
		for _, value := range rows.Values {
			values, squares = values+1, squares+float64(value)*float64(value)
		}
		for _, weight := range rows.Weights {
			examples, weights = examples+1, weights+float64(weight)
		}
		if enc.Task == feature.Binary {
			classes.add(rows)
		}
	}
	taken := sample{ValueScale: usableScale(math.Sqrt(values / squares)), WeightScale: usableScale(examples / weights)}
	// One more row of each class keeps the figures usable where the sample lacks a class.
	taken.Positives = (classes.rows[1] + 1) / (classes.rows[0] + classes.rows[1] + 2)
	usualWeight := 1 / float64(taken.WeightScale)
	taken.Odds = (classes.weights[1] + usualWeight) / (classes.weights[0] + usualWeight)
	return taken, nil
}

// classCounts sums up the negative and the positive rows of a binary task.
type classCounts struct{ rows, weights [2]float64 }

func (c *classCounts) add(rows *feature.Rows) {
	for i, label := range rows.Labels {
		c.rows[int(label)]++
		c.weights[int(label)] += rows.Weight(i)
	}
}

func usableScale(scale float64) float32 {
	if scale > 1e-30 && scale < 1e30 {
		return float32(scale)
	}
	return 1
}
