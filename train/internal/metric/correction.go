package metric

import "math"

// Correction returns what must be added to every logit of a binary task for the predicted positives to equal the observed ones,
// if the negatives' weights are multiplied by scale. It is 0 unless both classes occur.
func (t *Tally) Correction(scale float64) float64 {
	if t.Negative == 0 || t.Positive == 0 {
		return 0
	}
	const widest, precision = 64.0, 1e-5
	low, high := -widest, widest
	for high-low > precision {
		middle, predicted := (low+high)/2, 0.0
		for _, bin := range t.Ranking.Bins {
			predicted += (scale*bin.Negative + bin.Positive) * t.Ranking.probability(bin, middle)
		}
		if predicted < t.Positive {
			low = middle
		} else {
			high = middle
		}
	}
	return (low + high) / 2
}

// NegativeSpread returns the variance of the negatives' probabilities over the square of their mean. There must be a negative.
func (t *Tally) NegativeSpread() float64 {
	var sum, squares float64
	for _, bin := range t.Ranking.Bins {
		p := t.Ranking.probability(bin, 0)
		sum += bin.Negative * p
		squares += bin.Negative * p * p
	}
	return max(t.Negative*squares/(sum*sum)-1, 0)
}

// probability returns that of a bin's rows, with their logit raised by a shift.
func (r *Ranking) probability(bin Bin, shift float64) float64 {
	// A bin whose score was rounded is taken to lie in the middle of its range.
	order := bin.Order | 1<<r.Dropped>>1
	bits := order &^ (1 << 31)
	if order>>31 == 0 {
		bits = ^order
	}
	return 1 / (1 + math.Exp(-float64(math.Float32frombits(bits))-shift))
}
