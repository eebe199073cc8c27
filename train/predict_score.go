package train

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/torch"
	"github.com/muster/muster/train/nn"
)

// scorer is a network that is lent the saved weights.
type scorer struct {
	*model.Model
	cache *rowCache
	index []int32
}

func (p *Predictor) newScorer() (*scorer, error) {
	m, err := model.New(p.description.Network, p.description.Encoding)
	if err != nil {
		return nil, badModel(err)
	}
	widths := make([]int, len(m.Parameters))
	for i, parameter := range m.Parameters {
		if parameter.Table {
			widths[i] = parameter.Size()
		}
	}
	// A program's own network may work on all the rows that it is given, or change them.
	bytes := 0
	if m.IsBuiltIn() {
		bytes = cacheBytes
	}
	return &scorer{Model: m, cache: newRowCache(widths, bytes)}, nil
}

// load gives the network a batch and its weights. The arguments are those of [Predictor.withScorer].
func (s *scorer) load(p *Predictor, rows *feature.Rows, keys []uint64, index []int32) {
	s.cache.fetch(&p.weights, p.sizes, keys)
	places := s.cache.places
	if index != nil {
		s.index = compute.Resize(s.index, len(index))
		for entry, key := range index {
			s.index[entry] = places[key]
		}
		places = s.index
	}
	// The versions of a model share their scorers.
	for i, parameter := range s.Parameters {
		parameter.Value = p.dense[i]
		if parameter.Table {
			parameter.Value = s.cache.rows[i]
		}
	}
	s.Load(rows, places, s.cache.count())
}

func (p *Predictor) score(ctx context.Context, rows *feature.Rows, use func(nn.Network, []float32)) error {
	if p.view != nil {
		return p.view.score(ctx, rows, use)
	}
	if p.module == nil {
		return p.withScorer(rows, rows.Keys, nil, func(s *scorer) error { return useFinite(s.Network, s.Scores(), use) })
	}
	if rows.Len() == 0 {
		return useFinite(nil, nil, use)
	}
	return p.withModule(ctx, func(s *torch.Session) error {
		scores, err := p.moduleScores(ctx, s, rows)
		if err != nil {
			return err
		}
		return useFinite(nil, scores, use)
	})
}

func useFinite(network nn.Network, scores []float32, use func(nn.Network, []float32)) error {
	if !kernel.AllFinite(scores) {
		return badModel(errors.New("a score is not finite: the model's weights are damaged, or a feature's value is huge"))
	}
	use(network, scores)
	return nil
}

// withScorer lends use a network that has the rows as its batch, and the weights of the keys.
// The index gives each entry's place among those. If it is nil, the keys are the rows' own.
func (p *Predictor) withScorer(rows *feature.Rows, keys []uint64, index []int32, use func(*scorer) error) (err error) {
	p.open.RLock()
	defer p.open.RUnlock()
	if p.file == nil {
		return errors.New("the model is closed")
	}
	s, pooled := p.scorers.Get().(*scorer)
	if !pooled {
		if s, err = p.newScorer(); err != nil {
			return err
		}
	}
	defer p.scorers.Put(s)
	s.load(p, rows, keys, index)
	return use(s)
}
