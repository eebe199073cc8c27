package metric

import "math"

// Correction returns what must be added to every logit of a binary task for the predicted positives to equal the observed ones.
// It is 0 unless both classes occur.
func (t *Tally) Correction() float64 {
	var negatives, positives float64
	for _, bin := range t.Ranking.Bins {
		negatives += bin.Negative
		positives += bin.Positive
	}
	if negatives == 0 || positives == 0 {
		return 0
	}
	const widest, precision = 32.0, 1e-5
	low, high := -widest, widest
	for high-low > precision {
		middle := (low + high) / 2
		if t.Ranking.predicted(middle) < positives {
			low = middle
		} else {
			high = middle
		}
	}
	return (low + high) / 2
}

// predicted sums the probabilities of the rows, with each logit raised by a shift.
func (r *Ranking) predicted(shift float64) (sum float64) {
	for _, bin := range r.Bins {
		// A bin whose score was rounded is taken to lie in the middle of its range.
		order := bin.Order | 1<<r.Dropped>>1
		bits := order &^ (1 << 31)
		if order>>31 == 0 {
			bits = ^order
		}
		sum += (bin.Negative + bin.Positive) / (1 + math.Exp(-float64(math.Float32frombits(bits))-shift))
	}
	return sum
}
