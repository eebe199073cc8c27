package train

import (
	"context"
	"errors"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/internal/saved"
	"github.com/muster/muster/train/internal/torch"
)

// moduleScorer runs a saved module. An interpreter starts when it is first used, so opening a model runs none of its code.
type moduleScorer struct {
	pool *interpreters
	// runners has one for each interpreter.
	runners []*torch.Runner
	// uses has one for each field of the encoding.
	uses []fieldUse
}

func newModuleScorer(d saved.Description, pool *interpreters) (*moduleScorer, error) {
	s := &moduleScorer{pool: pool, uses: make([]fieldUse, len(d.Encoding.Fields))}
	for range pool.all {
		m, err := model.New(d.Network, d.Encoding)
		if err != nil {
			return nil, err
		}
		s.runners = append(s.runners, torch.NewRunner(m, d.Network.Module, d.Encoding))
	}
	return s, nil
}

// withModule lends use the module with its saved weights. It calls use again if the interpreter is lost.
func (p *Predictor) withModule(ctx context.Context, use func(*torch.Session) error) error {
	p.open.RLock()
	defer p.open.RUnlock()
	if p.file == nil {
		return errors.New("the model is closed")
	}
	return torch.Persist(func() error {
		in, err := p.module.pool.take(ctx)
		if err != nil {
			return err
		}
		defer p.module.pool.give(in)
		return p.withModuleIn(ctx, in, use)
	})
}

// withModuleIn is one attempt of withModule, in an interpreter that the caller has taken.
func (p *Predictor) withModuleIn(ctx context.Context, in *interpreter, use func(*torch.Session) error) error {
	session, err := p.module.runners[in.number].Open(ctx, in.pool, torch.CPU)
	if err != nil {
		return err
	}
	in.last = session
	defer session.Close()
	session.SetDense(p.id, p.dense)
	return use(session)
}

// moduleScores runs the module on some rows.
func (p *Predictor) moduleScores(ctx context.Context, s *torch.Session, rows *feature.Rows) ([]float32, error) {
	read, done := p.watchingReads(rows)
	scores, err := s.Scores(ctx, rows, read)
	if err == nil {
		done()
	}
	return scores, err
}

// savedRows is the torch.Reader of a saved model.
func (p *Predictor) savedRows(r torch.TableRows) error {
	p.tables[r.Tensor].Lookup(r.Rows, r.Keys, p.sizes[r.Tensor])
	return nil
}
