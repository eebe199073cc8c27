package train

import (
	"context"
	"math"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// candidates is where a stepper gets the negatives of retrieval.
type candidates struct {
	items closure.Blob
	draw  *model.Draw
}

// loadStep loads the stepper's batch for training. In retrieval its candidates come with it.
func (s *stepper) loadStep(ctx context.Context, a stepArgs, batch int, keys *ps.Keys) error {
	if s.encoding.Task != feature.Retrieval {
		s.load(keys)
		return nil
	}
	if s.candidates.items != a.Items {
		items, err := catalogs.Get(ctx, a.Items)
		if err != nil {
			return err
		}
		s.candidates = candidates{a.Items, model.NewDraw(s.encoding, items)}
	}
	draw := s.candidates.draw
	if err := draw.Take(&s.batch, a.Shuffle, uint64(batch)); err != nil {
		return err
	}
	keys.Reset(draw.Rows.Keys)
	s.Load(&draw.Rows, keys.Index(), keys.Len())
	return nil
}

// stepGradient sets the gradients for the batch of loadStep.
func (s *stepper) stepGradient(o model.Objective) (loss, weight float64) {
	if s.encoding.Task == feature.Retrieval {
		return s.SampledGradient(o, s.candidates.draw)
	}
	return s.Gradient(o)
}

// rankingLoss returns what the epochs and the trials of retrieval are compared by.
//
// The held-out log loss would stop training too soon: it rises as a model grows sure of the items that a user already has, which no
// ranking shows. NDCG follows recall, and is steadier. With its logarithm, a gain is judged as a share of what there is.
func rankingLoss(metrics Metrics) float64 {
	const least = 1e-9
	return -math.Log(max(metrics["ndcg_at_20"], least))
}
