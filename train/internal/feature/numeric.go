package feature

import (
	"math"
	"slices"
)

const (
	defaultBuckets = 16
	// largest keeps the squares and cubes of numbers finite. Beyond it they are left out of statistics.
	largest = 1e100
	// logSkew is the skewness from which the logarithm is tried.
	logSkew = 2
	// roundoff is twice the share of a number by which float32 may change it.
	roundoff = 0x1p-23
	// lastDigits is the share of a number by which a little arithmetic in float64, or a hasty parser, may change it.
	lastDigits = 0x1p-46
)

// fitNumbers sets the buckets and the scale of a field from sampled numbers, which it reorders.
func (f *Field) fitNumbers(numbers []float64, buckets int) {
	numbers = slices.DeleteFunc(numbers, func(x float64) bool { return math.Abs(x) > largest })
	slices.Sort(numbers)
	f.Scale = fitScale(numbers)
	mergeLastDigits(numbers)
	distinct := slices.Compact(slices.Clone(numbers))
	f.Distinct = len(distinct)
	if len(distinct) == 0 {
		return
	}
	f.cutBuckets(numbers, distinct, buckets)
	if f.Kind == Numeric {
		f.allowForRounding(distinct)
	}
}

// mergeLastDigits makes one value of sorted numbers such as 0.3 and 0.30000000000000004. Whole numbers are exact, and stay apart.
func mergeLastDigits(sorted []float64) {
	for i := 1; i < len(sorted); i++ {
		before, x := sorted[i-1], sorted[i]
		bothWhole := before == math.Trunc(before) && x == math.Trunc(x)
		if !bothWhole && x-before <= lastDigits*math.Abs(x) {
			sorted[i] = before
		}
	}
}

// cutBuckets chooses the edges and the common value among some sorted numbers, which it overwrites.
func (f *Field) cutBuckets(numbers, distinct []float64, buckets int) {
	// Few values that each come often get a bucket each.
	if len(distinct) <= buckets || len(distinct) <= 2*buckets && len(numbers) >= 20*len(distinct) {
		f.Edges = slices.Clone(distinct[1:])
		return
	}
	if lo, hi := longestRun(numbers); hi-lo > 1 && (hi-lo)*2*buckets >= len(numbers) {
		f.Common = new(numbers[lo])
		numbers = slices.Delete(numbers, lo, hi)
	}
	for i := 1; i < buckets; i++ {
		if edge := numbers[i*len(numbers)/buckets]; edge > numbers[0] {
			f.Edges = append(f.Edges, edge)
		}
	}
	f.Edges = slices.Compact(f.Edges)
}

// allowForRounding lowers the edges and widens the common value, so that a sampled number keeps its key when it has been rounded.
// No margin reaches past halfway to the next sampled number, so each of those stays in its bucket.
func (f *Field) allowForRounding(distinct []float64) {
	for i, edge := range f.Edges {
		place, _ := slices.BinarySearch(distinct, edge)
		before := distinct[place-1]
		// There may be no float64 between two huge numbers.
		f.Edges[i] = max(edge-margin(edge, before), math.Nextafter(before, edge))
	}
	if f.Common == nil {
		return
	}
	place, _ := slices.BinarySearch(distinct, *f.Common)
	f.CommonMargin = math.Inf(1)
	for _, neighbour := range distinct[max(place-1, 0):min(place+2, len(distinct))] {
		if neighbour != *f.Common {
			f.CommonMargin = min(f.CommonMargin, margin(*f.Common, neighbour))
		}
	}
}

// margin returns how far a number may lie from x, towards a neighbour, and still be taken for x.
func margin(x, neighbour float64) float64 { return min(roundoff*math.Abs(x), math.Abs(x-neighbour)/2) }

// longestRun returns where the commonest of some sorted numbers starts and ends.
func longestRun(sorted []float64) (lo, hi int) {
	for start, end := 0, 0; start < len(sorted); start = end {
		for end < len(sorted) && sorted[end] == sorted[start] {
			end++
		}
		if end-start > hi-lo {
			lo, hi = start, end
		}
	}
	return lo, hi
}

func fitScale(numbers []float64) Scale {
	mean, deviation, skew := moments(numbers)
	if math.Abs(skew) > logSkew {
		logs := make([]float64, len(numbers))
		for i, x := range numbers {
			logs[i] = signedLog(x)
		}
		if mean, deviation, after := moments(logs); math.Abs(after) < 0.9*math.Abs(skew) {
			return Scale{Log: true, Mean: mean, Deviation: deviation}
		}
	}
	return Scale{Mean: mean, Deviation: deviation}
}

// meanOf returns the mean, and whether the numbers are all the same. The mean is then exact, and 0 if there are none.
func meanOf(numbers []float64) (mean float64, constant bool) {
	if len(numbers) == 0 {
		return 0, true
	}
	if !slices.ContainsFunc(numbers, func(x float64) bool { return x != numbers[0] }) {
		return numbers[0], true
	}
	for _, x := range numbers {
		mean += x
	}
	return mean / float64(len(numbers)), false
}

// moments returns the deviation 1 for constant numbers. Its float64 conversions prevent fused multiply-adds, whose results differ
// between processors.
func moments(numbers []float64) (mean, deviation, skew float64) {
	mean, constant := meanOf(numbers)
	if constant {
		return mean, 1, 0
	}
	n := float64(len(numbers))
	var squares, cubes float64
	for _, x := range numbers {
		d := x - mean
		squares += float64(d * d)
		cubes += float64(d * d * d)
	}
	if deviation = math.Sqrt(squares / n); deviation < 1/largest {
		return mean, 1, 0
	}
	return mean, deviation, cubes / n / (deviation * deviation * deviation)
}

// bucket counts the edges that x has reached.
func bucket(edges []float64, x float64) int {
	lo, hi := 0, len(edges)
	for hi-lo > 32 {
		if middle := (lo + hi) / 2; edges[middle] <= x {
			lo = middle + 1
		} else {
			hi = middle
		}
	}
	count := lo
	for _, edge := range edges[lo:hi] {
		reached := 0 // compiled without a branch, which data would mispredict
		if edge <= x {
			reached = 1
		}
		count += reached
	}
	return count
}
