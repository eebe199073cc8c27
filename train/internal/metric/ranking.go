package metric

import (
	"cmp"
	"math"
	"slices"
)

// maxBins is the number of distinct scores up to which the AUC is exact.
const maxBins = 1 << 17

// sharedBins bounds the bins of all a model's heads, so that their tallies fit in one message.
const sharedBins = 4 * maxBins

// Ranking holds the weight of each class at each score. Beyond maxBins scores
// it rounds them, so its size is bounded and neighbours count as ties.
type Ranking struct {
	Bins []Bin
	// Dropped is how many low bits of the scores were rounded away.
	Dropped uint8
	// Limit takes the place of maxBins, unless it is 0.
	Limit int
}

// Bin is the rows that share a score.
type Bin struct {
	_ struct{} `cbor:",toarray"`
	// Order rises with the score.
	Order              uint32
	Negative, Positive float64
}

func (r *Ranking) add(score float32, positive bool, weight float64) {
	bits := math.Float32bits(score)
	bin := Bin{Order: bits | 1<<31}
	if score < 0 {
		bin.Order = ^bits
	}
	if positive {
		bin.Positive = weight
	} else {
		bin.Negative = weight
	}
	r.Bins = append(r.Bins, bin)
}

func (r *Ranking) merge(other *Ranking) {
	r.Bins, r.Dropped = append(r.Bins, other.Bins...), max(r.Dropped, other.Dropped)
	r.Limit = cmp.Or(r.Limit, other.Limit)
}

func (r *Ranking) limit() int { return cmp.Or(r.Limit, maxBins) }

func (r *Ranking) bound() {
	if len(r.Bins) > 2*r.limit() {
		r.compact(r.limit())
	}
}

// compact sorts the bins and joins them until at most limit are left.
func (r *Ranking) compact(limit int) {
	slices.SortFunc(r.Bins, func(a, b Bin) int { return cmp.Compare(a.Order, b.Order) })
	for r.join(); len(r.Bins) > limit; r.join() {
		r.Dropped++
	}
}

func (r *Ranking) join() {
	joined := r.Bins[:0]
	for _, bin := range r.Bins {
		bin.Order = bin.Order >> r.Dropped << r.Dropped
		if last := len(joined) - 1; last >= 0 && joined[last].Order == bin.Order {
			joined[last].Negative += bin.Negative
			joined[last].Positive += bin.Positive
		} else {
			joined = append(joined, bin)
		}
	}
	r.Bins = joined
}

// auc returns the chance that a positive row outranks a negative one, a tie counting half, and the weight of each class.
// The bins must have been compacted.
func (r *Ranking) auc() (auc, negative, positive float64) {
	var won float64
	for _, bin := range r.Bins {
		won += bin.Positive * (negative + bin.Negative/2)
		negative += bin.Negative
		positive += bin.Positive
	}
	return won / (negative * positive), negative, positive
}
