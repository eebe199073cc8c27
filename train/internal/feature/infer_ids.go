package feature

import (
	"cmp"
	"math"
	"slices"
)

// idDamping is the [Field.Damping] of numbers whose order says nothing about the label.
const idDamping = 16

// Numbers between these seconds since 1970 may be times.
const year1990, year2040 = 631_152_000, 2_208_988_800

// wholeCounts estimates how many different values a column has in all the data, and how many cells that are not missing.
func (l *Learner) wholeCounts(column int, p *profile) (distinct, filled float64) {
	counts := slices.DeleteFunc(valueCounts(p.cells), func(count int32) bool { return count == 0 })
	var once, twice float64
	for _, count := range counts {
		switch count {
		case 1:
			once++
		case 2:
			twice++
		}
	}
	share := l.sample.share()
	distinct, filled = float64(len(counts)), float64(len(p.cells))/share
	if share < 1 && once > 0 {
		// This is Chao and Lin's estimate of the values that a sample drawn without replacement has missed.
		distinct += once * once / (2*twice + once*share/(1-share))
	}
	// A sample of huge data shows hardly any pair of rows, so values that repeat a few times are seen only by the scan's sketch.
	if atMost, cells := l.counts(column); share < 1 && cells > 0 {
		distinct = min(distinct, filled*atMost/cells)
	}
	return distinct, filled
}

// onlyIDs judges whether a column's whole numbers cannot be amounts, by how they are written.
func (p *profile) onlyIDs() bool {
	if p.fractions > 0 {
		return false
	}
	if 2*p.long > len(p.numbers) || 100*p.padded > len(p.numbers) {
		return true
	}
	// Amounts that are huge and not round seldom repeat, so such numbers that do repeat are ids.
	odd := 0
	for _, x := range p.numbers {
		if math.Abs(x) >= 1e7 && math.Mod(x, 100) != 0 {
			odd++
		}
	}
	return 2*odd > len(p.numbers) && 4*p.distinct <= len(p.numbers)
}

// withKeys gives each value of a numeric column a key beside its bucket and slope, if the column may hold ids.
// Whole numbers that repeat may, unless the sample shows them to be an amount.
func (l *Learner) withKeys(column int, p *profile, v verdict, labels *sampledLabels) verdict {
	f := &v.fields[0]
	if p.fractions > 0 || f.bucketsEachValue() {
		return v
	}
	// One filler, such as 0, does not make the other values repeat.
	sorted := p.sorted
	lo, hi := longestRun(sorted)
	distinct, filled := l.wholeCounts(column, p)
	rowsEach := filled * (1 - float64(hi-lo)/float64(len(sorted))) / max(distinct-1, 1)
	// With fewer rows for each value, keys would make a table with a row for nearly every example.
	const fewestIfProven, fewestOtherwise = 1.25, 1.75
	if rowsEach < fewestIfProven || f.holdsTimes() && comesInBursts(sorted) {
		return v
	}
	points := labels.points(p)
	proven, smooth := labels.valuesMatter(points, f), thinsOutSmoothly(sorted)
	if !proven && (rowsEach < fewestOtherwise || f.holdsTimes() || smooth && l.hasOtherColumns()) {
		return v
	}
	// Among ids, words such as guest are ids too, and not mistakes.
	const fewestWords = 5
	if proven && !smooth && f.Missing == nil && len(p.cells)-len(p.numbers) >= fewestWords {
		return p.categorical("ids")
	}
	if !smooth && l.enc.Task != Retrieval && !labels.orderMatters(points, f) {
		// The bucket and slope of ids are noise, which would hide the slow start of a factorisation from early stopping.
		f.Damping = idDamping
		f.Deviation *= idDamping
	}
	keys := p.categorical("").fields[0]
	keys.Tentative = !proven
	v.fields = append(v.fields, keys)
	return v
}

// hasOtherColumns reports whether the data is more than a log of pairs, such as users and items.
// Ids that are numbered by popularity look like counts, and in such a log they may matter only in combination.
func (l *Learner) hasOtherColumns() bool {
	const pairAndTime = 3
	features := 0
	for _, c := range l.enc.Columns {
		if c.Role == RoleFeature {
			features++
		}
	}
	return features > pairAndTime
}

// bucketsEachValue reports whether a numeric field gives each sampled number a bucket of its own.
func (f *Field) bucketsEachValue() bool { return f.Common == nil && len(f.Edges)+1 >= f.Distinct }

// holdsTimes reports whether a numeric field's numbers could count the seconds or milliseconds since 1970.
func (f *Field) holdsTimes() bool {
	if len(f.Edges) == 0 {
		return false
	}
	first, last := f.Edges[0], f.Edges[len(f.Edges)-1]
	return first >= year1990 && last <= year2040 || first >= 1000*year1990 && last <= 1000*year2040
}

// comesInBursts reports whether most sorted numbers lie far closer to the next than an even spread would put them.
// The times of a user's visit do. They say something about the label only because they stand for that user.
func comesInBursts(sorted []float64) bool {
	values := slices.Compact(slices.Clone(sorted))
	middle := values[len(values)/4 : len(values)-len(values)/4]
	evenGap := (middle[len(middle)-1] - middle[0]) / float64(len(middle))
	near := 0
	for i := 1; i < len(middle); i++ {
		if 10*(middle[i]-middle[i-1]) < evenGap {
			near++
		}
	}
	return 2*near > len(middle)
}

// thinsOutSmoothly reports whether sorted whole numbers are spread as counts and measurements are: neighbours are about equally
// frequent, and the largest numbers are far rarer than the middle ones. Ids are either all alike or popular here and there.
func thinsOutSmoothly(sorted []float64) bool {
	if !hasTail(sorted) {
		return false
	}
	counts := map[float64]float64{}
	for start, end := 0, 0; start < len(sorted); start = end {
		for end < len(sorted) && sorted[end] == sorted[start] {
			end++
		}
		counts[sorted[start]] = float64(end - start)
	}
	// The few smallest counts often have causes of their own, so they are left out.
	const special = 3
	var rough, judged int
	values := slices.Compact(slices.Clone(sorted))
	for _, x := range values[min(special, len(values)):] {
		count, expected := counts[x], (counts[x-1]+counts[x+1])/2
		judged += int(count)
		if count > 2*expected+3*math.Sqrt(expected+1) {
			rough += int(count)
		}
	}
	return 5*rough <= judged
}

// hasTail reports whether the largest of some sorted numbers lie much further apart than the middle ones.
func hasTail(sorted []float64) bool {
	quantile := func(share float64) float64 { return sorted[int(share*float64(len(sorted)-1))] }
	// Evenly spread numbers have a ratio of 1 here, and a bell curve has 4.
	tail := (quantile(0.995) - quantile(0.9)) / 0.095
	middle := (quantile(0.75) - quantile(0.25)) / 0.5
	return tail >= 2.5*middle
}

// IDFields returns the fields that have a key for each value of a column, those likeliest to hold ids first.
// Those are the ones with the most values. Numbers that may be times come last, and numbers that may be amounts
// give way if two other columns plainly hold ids.
func (e *Encoding) IDFields() []int {
	keyed, times := map[int]bool{}, map[int]bool{}
	for _, f := range e.Fields {
		keyed[f.Column] = keyed[f.Column] || f.Kind == Categorical
		times[f.Column] = times[f.Column] || f.Kind == Numeric && f.holdsTimes()
	}
	var plain, doubtful, last []int
	for i, f := range e.Fields {
		hasKeys := f.Kind == Categorical || f.Kind == List
		switch {
		case hasKeys && times[f.Column]:
			last = append(last, i)
		case hasKeys && !f.Tentative && f.Distinct > defaultBuckets:
			plain = append(plain, i)
		case hasKeys, f.Kind == Numeric && !keyed[f.Column] && f.holdsFewWholes(e.Version):
			doubtful = append(doubtful, i)
		}
	}
	if len(plain) < 2 {
		plain, doubtful = append(plain, doubtful...), nil
	}
	for _, fields := range [][]int{plain, doubtful, last} {
		slices.SortFunc(fields, func(a, b int) int { return cmp.Or(cmp.Compare(e.Fields[b].Distinct, e.Fields[a].Distinct), a-b) })
	}
	return slices.Concat(plain, doubtful, last)
}

// holdsFewWholes reports whether a numeric field's buckets are the keys of a few whole numbers.
func (f *Field) holdsFewWholes(version int) bool {
	// An edge lies up to a margin below its number, but in version 1 on it.
	slack := 2 * roundoff
	if version == 1 {
		slack = 0
	}
	isFraction := func(edge float64) bool { return math.Ceil(edge)-edge > slack*math.Abs(edge) }
	return f.Distinct > 1 && f.bucketsEachValue() && f.Unit == "" && !slices.ContainsFunc(f.Edges, isFraction)
}
