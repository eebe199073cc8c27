package assess

import (
	"cmp"
	"slices"
)

// Outcome is what was predicted of a row and what was observed: a probability and 0 or 1, or an estimate and its target.
type Outcome struct{ Predicted, Observed, Weight float64 }

// Point is a point of a curve.
type Point struct{ X, Y float64 }

func sortOutcomes(outcomes []Outcome) {
	slices.SortFunc(outcomes, func(a, b Outcome) int { return cmp.Compare(a.Predicted, b.Predicted) })
}

// ROC returns the true positive rate against the false one, from (0, 0) to (1, 1), in at most 402 points. It returns nil unless both
// classes occur. It reorders the outcomes.
func ROC(outcomes []Outcome) []Point {
	const step = 0.01
	var negative, positive float64
	for _, o := range outcomes {
		positive += o.Weight * o.Observed
		negative += o.Weight * (1 - o.Observed)
	}
	if negative == 0 || positive == 0 {
		return nil
	}
	sortOutcomes(outcomes)
	curve := []Point{{}}
	var at, corner Point
	for i, o := range slices.Backward(outcomes) {
		// Rounding could take a sum past 1.
		at.X = min(at.X+o.Weight*(1-o.Observed)/negative, 1)
		at.Y = min(at.Y+o.Weight*o.Observed/positive, 1)
		if i > 0 && outcomes[i-1].Predicted == o.Predicted {
			continue
		}
		if i == 0 {
			at = Point{1, 1}
		}
		if last := curve[len(curve)-1]; at.X+at.Y-last.X-last.Y >= step || i == 0 {
			// A long step, as over many ties, is drawn from where it starts.
			if corner != last && at.X+at.Y-corner.X-corner.Y >= step {
				curve = append(curve, corner)
			}
			curve = append(curve, at)
		}
		corner = at
	}
	return curve
}

// Calibration returns the mean observed against the mean predicted, for up to ten bins of about equal weight. Equal predictions share
// a bin. It reorders the outcomes.
func Calibration(outcomes []Outcome) (curve []Point) {
	const bins = 10
	sortOutcomes(outcomes)
	var total float64
	for _, o := range outcomes {
		total += o.Weight
	}
	var sum Point
	// The bin that is being filled has the weight, and those before it have the weight done.
	var weight, done float64
	for i, o := range outcomes {
		sum.X += o.Weight * o.Predicted
		sum.Y += o.Weight * o.Observed
		weight += o.Weight
		full := int(bins*(done+weight)/total) > int(bins*done/total)
		if weight > 0 && (i+1 == len(outcomes) || full && outcomes[i+1].Predicted != o.Predicted) {
			curve = append(curve, Point{sum.X / weight, sum.Y / weight})
			done += weight
			sum, weight = Point{}, 0
		}
	}
	return curve
}
