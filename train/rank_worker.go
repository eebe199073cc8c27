package train

import (
	"context"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/worker"
)

// judgeArgs asks how well a model of retrieval ranks the items for some queries.
type judgeArgs struct {
	// Info is a datasetInfo, and Items the catalog.
	Info, Items closure.Blob
	Spec        model.Spec
	Weights     variables
	// WeightsID is new whenever the weights may have changed. A worker keeps the items' vectors under it.
	WeightsID string
	Queries   []catalog.Query
}

var judgeQueries = closure.Register("train/rank", func(ctx context.Context, a judgeArgs) ([]catalog.Outcome, error) {
	r, err := readers.Get(ctx, a.Info)
	if err != nil {
		return nil, err
	}
	m, err := model.New(a.Spec, r.encoding)
	if err != nil {
		return nil, err
	}
	items, err := worker.Cached(ctx, "item-vectors/"+a.WeightsID, func() (catalog.Vectors, error) {
		items, err := catalogs.Get(ctx, a.Items)
		if err != nil {
			return catalog.Vectors{}, err
		}
		return a.vectors(ctx, m, items.Features, m.ItemVectors)
	})
	if err != nil {
		return nil, err
	}
	users, err := a.vectors(ctx, m, featuresOf(a.Queries), m.UserVectors)
	if err != nil {
		return nil, err
	}
	best := selections(a.Queries, catalog.Depth)
	if err := catalog.Rank(ctx, best, users, items); err != nil {
		return nil, err
	}
	outcomes := make([]catalog.Outcome, len(a.Queries))
	for i := range outcomes {
		outcomes[i] = a.Queries[i].Judge(best[i].Picks())
	}
	return outcomes, nil
})

// vectors runs one of the model's towers over rows, with the weights that the servers have.
func (a judgeArgs) vectors(ctx context.Context, m *model.Model, rows *feature.Rows, tower func() []float32) (catalog.Vectors, error) {
	const batchRows = 4096
	vectors := catalog.Vectors{Width: m.VectorWidth(), Numbers: make([]float32, 0, rows.Len()*m.VectorWidth())}
	var batch feature.Rows
	var keys ps.Keys
	for lo := 0; lo < rows.Len(); lo += batchRows {
		batch.TakeRange(rows, lo, min(lo+batchRows, rows.Len()))
		keys.Reset(batch.Keys)
		m.Load(&batch, keys.Index(), keys.Len())
		if err := ps.Do(ctx, a.Weights.lookup(nil, &keys, m.Parameters, lo == 0)...); err != nil {
			return vectors, err
		}
		vectors.Numbers = append(vectors.Numbers, tower()...)
	}
	if !kernel.AllFinite(vectors.Numbers) {
		return vectors, diverged("a vector is not finite")
	}
	return vectors, nil
}

func featuresOf(queries []catalog.Query) *feature.Rows {
	rows := &feature.Rows{}
	for i := range queries {
		rows.Append(queries[i].Features)
	}
	return rows
}

func selections(queries []catalog.Query, top int) []catalog.Best {
	best := make([]catalog.Best, len(queries))
	for i := range queries {
		best[i] = catalog.NewBest(top, queries[i].Excluded)
	}
	return best
}
