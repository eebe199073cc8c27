package nn

import (
	"math"
	"slices"
)

// Logistic returns the log loss of one logit for each label of 0 or 1, and sets grad to its gradient.
// As in the other losses, weights may be nil.
func Logistic(grad, scores, labels, weights []float32) float64 {
	var loss float64
	// Without weights, one logarithm of a product serves many examples. Each factor is at most 2.
	const mostFactors = 1000
	product := 1.0
	for i, label := range labels {
		score, y, weight := float64(scores[i]), float64(label), weightOf(weights, i)
		small := math.Exp(-math.Abs(score))
		probability := 1 / (1 + small)
		if score < 0 {
			probability = small * probability
		}
		grad[i] = float32(weight * (probability - y))
		loss += weight * (max(score, 0) - score*y)
		if weights != nil {
			loss += weight * math.Log1p(small)
			continue
		}
		if i%mostFactors == 0 {
			loss += math.Log(product)
			product = 1
		}
		product *= 1 + small
	}
	return loss + math.Log(product)
}

// Softmax returns the log loss of a row of logits for each class number, and sets grad to its gradient.
// Grad must not overlap scores.
func Softmax(grad, scores, labels, weights []float32) float64 {
	var loss float64
	for i, label := range labels {
		classes, weight := len(scores)/len(labels), weightOf(weights, i)
		logits, out := row(scores, i, classes), row(grad, i, classes)
		top, total := slices.Max(logits), 0.0
		for k, logit := range logits {
			share := math.Exp(float64(logit - top))
			out[k], total = float32(share), total+share
		}
		loss += weight * (math.Log(total) - float64(logits[int(label)]-top))
		scale := float32(weight / total)
		for k := range out {
			out[k] *= scale
		}
		out[int(label)] -= float32(weight)
	}
	return loss
}

// Squared returns half the squared error of one estimate for each target, and sets grad to its gradient.
func Squared(grad, scores, labels, weights []float32) float64 {
	var loss float64
	for i, label := range labels {
		miss, weight := float64(scores[i])-float64(label), weightOf(weights, i)
		loss += weight * miss * miss / 2
		grad[i] = float32(weight * miss)
	}
	return loss
}

func weightOf(weights []float32, i int) float64 {
	if weights == nil {
		return 1
	}
	return float64(weights[i])
}
