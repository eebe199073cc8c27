package train

import (
	"cmp"
	"slices"

	"github.com/muster/muster/ps"
	"github.com/muster/muster/train/nn"
)

const (
	adagrad = "adagrad"
	// rowwiseAdagrad is Adagrad, with one sum for each row of an embedding.
	rowwiseAdagrad = "rowwise_adagrad"
)

// familyOf names both kinds of Adagrad alike, as their sums convert into each other.
func familyOf(optimizer string) string {
	if optimizer == rowwiseAdagrad {
		return adagrad
	}
	return optimizer
}

// defaultOptimizer is that of a job that names none. A fit with that stored state keeps the kind of Adagrad that it began with.
func (f *fitting) defaultOptimizer(stored fitState) string {
	if began := stored.Fixed["train.optimizer"]; familyOf(began) == adagrad {
		return began
	}
	builtIn := f.spec.Module == nil && !f.definition.Custom
	if f.data.Rowwise && builtIn && slices.ContainsFunc(f.parameters, f.isEmbedding) {
		return rowwiseAdagrad
	}
	return adagrad
}

// isEmbedding is false of a table of linear weights, which start at 0. Each of its columns serves an output or a field of its own,
// and may be pushed to far less often than the others.
func (f *fitting) isEmbedding(p *nn.Parameter) bool {
	return p.Table && (p.Start != 0 || f.spec.Module != nil)
}

func (f *fitting) isRowwise(p *nn.Parameter) bool {
	return f.Config.Train.Optimizer == rowwiseAdagrad && f.isEmbedding(p)
}

// optimizerOf returns a parameter's optimizer at the job's first learning rate.
func (f *fitting) optimizerOf(p *nn.Parameter) ps.Optimizer {
	t, rate := f.Config.Train, f.state.Rate*f.rateShare(p)
	if t.Optimizer == "adam" {
		// Its steps never shrink, so a weight with a large share would never settle.
		share := p.Rate
		if p.Squares != 0 {
			// That share counts on Adagrad's sums to hold the first steps back.
			share /= 3
		}
		return ps.Adam(rate * min(share, 2))
	}
	rate *= p.Rate
	switch t.Optimizer {
	case "ftrl":
		if p.Start != 0 || p.Bias {
			// These weights multiply each other, so any that L1 set to 0 before they had learned would stay there.
			return ps.FTRL(rate, 1, 0, 0)
		}
		return ps.FTRL(rate, 1, float32(t.L1), 0)
	case "momentum":
		return ps.Momentum(rate/float32(f.batchRows), 0.9)
	case "sgd":
		return ps.SGD(rate / float32(f.batchRows))
	}
	squares := cmp.Or(p.Squares, freshSquares)
	if f.data.Origin.startsSumsLarge() {
		// A saved model lacks Adagrad's sums of squares. Starting them small would let the first steps undo what the model has learned.
		squares = trainedSquares
	}
	if f.isRowwise(p) {
		return ps.RowwiseAdagradWith(rate, squares, 1e-7)
	}
	return ps.AdagradWith(rate, squares, 1e-7)
}
