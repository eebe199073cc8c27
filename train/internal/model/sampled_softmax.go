package model

import (
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/nn"
)

// sampledSoftmax is the loss of retrieval: how well each user's own item stands out among a batch's candidates.
type sampledSoftmax struct {
	// shares has a number for each user and candidate, and priors one for each candidate.
	shares, priors []float32
}

func (t *towers) sampledGradient(users, items *nn.Batch, d *Draw, weights []float32) (loss float64) {
	t.forwardUsers(users)
	t.forwardItems(items)
	loss = t.softmax.gradient(t, d, weights)
	t.backward(users, items)
	return loss
}

// gradient returns the summed loss of the towers' outputs, and sets the gradients of those.
//
// A negative's logit is its score less the logarithm of its chance to be a candidate. Without that correction popular items, which are
// negatives more often, would be ranked too low. A user's own item is certain to be there, and gets none. The softmax's denominator then
// estimates the sum over all items, and the loss estimates the log loss of a full softmax.
func (s *sampledSoftmax) gradient(t *towers, d *Draw, weights []float32) (loss float64) {
	examples, candidates := len(d.targets), len(d.logChances)
	// What all users' logits have in common is taken out of the exponential, whose argument is then bounded by the temperature.
	s.priors = compute.Resize(s.priors, candidates)
	for j, bias := range t.itemBiases {
		s.priors[j] = bias - d.logChances[j]
	}
	top := slices.Max(s.priors)
	for j, logit := range s.priors {
		s.priors[j] = float32(math.Exp(float64(logit - top)))
	}
	s.shares = compute.Resize(s.shares, examples*candidates)
	kernel.MatMulTB(s.shares, t.users, t.items, examples, candidates, t.dim)
	for i, target := range d.targets {
		shares := rowOf(s.shares, i, candidates)
		logit := shares[target] + t.itemBiases[target] - top
		asNegative := s.priors[target]
		s.priors[target] = float32(math.Exp(float64(t.itemBiases[target] - top)))
		total := kernel.WeightedExp(shares, s.priors)
		s.priors[target] = asNegative
		loss += float64(weights[i]) * (math.Log(float64(total)) - float64(logit))
		kernel.Scale(shares, shares, weights[i]/total)
		shares[target] -= weights[i]
	}
	t.userGrad = compute.Resize(t.userGrad, len(t.users))
	t.itemGrad = compute.Resize(t.itemGrad, len(t.items))
	t.biasGrad = compute.Resize(t.biasGrad, candidates)
	kernel.MatMul(t.userGrad, s.shares, t.items, examples, t.dim, candidates)
	kernel.MatMulTA(t.itemGrad, s.shares, t.users, candidates, t.dim, examples)
	kernel.ColumnSums(t.biasGrad, s.shares, examples, candidates)
	return loss
}
