package feature

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster/muster/train/internal/source"
)

// sampledLabels holds the sample's labels as numbers, so that a column can be judged by what it says about them.
// The float64 conversions in this file prevent fused multiply-adds, whose results differ between processors.
type sampledLabels struct {
	// places has each sampled row's index into each series, or -1 if it has no usable label.
	places []int
	// series has the target of a regression, or for each of the commonest classes a 1 in its rows and a 0 elsewhere.
	series [][]float64
	// heads has each of several labels by itself.
	heads []*sampledLabels
}

func (l *Learner) sampleLabels() *sampledLabels {
	const mostClasses = 8
	if l.headColumns != nil {
		return l.sampleHeads()
	}
	s := &sampledLabels{places: slices.Repeat([]int{-1}, len(l.sample.rows))}
	if l.enc.Task == Retrieval {
		// Every row has the same label, which therefore says nothing about any column.
		s.series = [][]float64{nil}
		return s
	}
	labellers := map[source.Mark]*labeller{}
	labels := make([]float64, 0, len(l.sample.rows))
	for _, c := range l.sample.column(l.label, l.enc.Missing) {
		mark := c.layout.Decimal
		if labellers[mark] == nil {
			labellers[mark] = newLabeller(l.enc, mark)
		}
		if label, cause := labellers[mark].read(c.text); cause == "" {
			s.places[c.row] = len(labels)
			labels = append(labels, float64(label))
		}
	}
	if l.enc.Task != Multiclass {
		s.series = [][]float64{labels}
		return s
	}
	counts, classes := make([]int, len(l.enc.Classes)), make([]int, len(l.enc.Classes))
	for class := range classes {
		classes[class] = class
	}
	for _, label := range labels {
		counts[int(label)]++
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(counts[b], counts[a]) })
	for _, class := range classes[:min(len(classes), mostClasses)] {
		series := make([]float64, len(labels))
		for i, label := range labels {
			if int(label) == class {
				series[i] = 1
			}
		}
		s.series = append(s.series, series)
	}
	return s
}

// point is a column's number in a row, and the row's place among the labels.
type point struct {
	x     float64
	place int
}

// points returns the numbers of the labelled rows, in ascending order.
func (s *sampledLabels) points(p *profile) []point {
	if p.points != nil {
		return p.points
	}
	points := make([]point, 0, len(p.numbers))
	for i := range p.cells {
		c := &p.cells[i]
		x, v := c.number()
		if place := s.places[c.row]; place >= 0 && v != source.Invalid && math.Abs(x) <= largest {
			points = append(points, point{x, place})
		}
	}
	slices.SortFunc(points, func(a, b point) int {
		if a.x == b.x {
			return a.place - b.place
		}
		return cmp.Compare(a.x, b.x)
	})
	p.points = points
	return points
}

// runs cuts sorted points wherever their group changes.
func runs[G comparable](points []point, group func(x float64) G) (cut [][]point) {
	for len(points) > 0 {
		first, end := group(points[0].x), 1
		for end < len(points) && group(points[end].x) == first {
			end++
		}
		cut = append(cut, points[:end])
		points = points[end:]
	}
	return cut
}

func itself(x float64) float64 { return x }

// valuesMatter reports whether rows with the same number have labels that are more alike than the number's bucket and slope explain.
// That is so of ids, and not of amounts. It is an analysis of variance of what a line through each bucket leaves over.
func (s *sampledLabels) valuesMatter(points []point, f *Field) bool {
	// significant is in standard errors. Chance exceeds it in a few columns of a thousand.
	const significant = 3
	buckets := runs(points, func(x float64) int { return bucket(f.Edges, x) })
	var excess, variance float64
	for _, labels := range s.series {
		for _, members := range buckets {
			e, v := excessLikeness(members, labels)
			excess += e
			variance += v
		}
	}
	return variance > 0 && excess > significant*math.Sqrt(variance)
}

// orderMatters reports whether the different numbers in a bucket have labels that are more alike than chance explains.
// That is so of amounts, and of ids that were given out in an order that matters.
func (s *sampledLabels) orderMatters(points []point, f *Field) bool {
	// significant is low, because to mistake ids for an amount costs little.
	const significant = 2
	buckets := runs(points, func(x float64) int { return bucket(f.Edges, x) })
	var excess, variance float64
	for _, labels := range s.series {
		mean, _ := meanOf(labels)
		for _, members := range buckets {
			var likeness products
			for _, rows := range runs(members, itself) {
				sum := 0.0
				for _, row := range rows {
					sum += labels[row.place] - mean
				}
				likeness.add(sum / math.Sqrt(float64(len(rows))))
			}
			excess += likeness.mean()
			variance += likeness.variance()
		}
	}
	return excess > significant*math.Sqrt(variance)
}

// products sums the products of every two different members of a group. Those of independent residuals sum to about 0.
type products struct{ count, sum, squares, fourths float64 }

func (p *products) add(x float64) {
	square := float64(x * x)
	p.count++
	p.sum += x
	p.squares += square
	p.fourths += float64(square * square)
}

// mean is the sum of the products for each member, and variance its variance if the members are independent.
func (p *products) mean() float64 { return (float64(p.sum*p.sum) - p.squares) / p.count }

func (p *products) variance() float64 {
	return 2 * max(float64(p.squares*p.squares)-p.fourths, 0) / (p.count * p.count)
}

// excessLikeness sums, over the numbers of one bucket, the products of the residuals of rows that share a number.
// If the numbers do not matter, the sum is about 0, with the variance that is returned.
func excessLikeness(members []point, labels []float64) (excess, variance float64) {
	values := runs(members, itself)
	if len(values) <= 2 {
		return 0, 0
	}
	residual := fitLine(members, labels)
	squares, repeated := 0.0, 0
	for _, rows := range values {
		var likeness products
		for _, row := range rows {
			likeness.add(residual(row))
		}
		excess += likeness.mean()
		variance += likeness.variance()
		squares += likeness.squares
		repeated += len(rows) - 1
	}
	// The line's two parameters took up some of the likeness.
	n := float64(len(members))
	return excess + 2*squares*float64(repeated)/(n*n), variance
}

// fitLine returns how far a row's label lies from the least-squares line through the points, whose numbers are not all equal.
func fitLine(points []point, labels []float64) (residual func(point) float64) {
	var meanX, meanY, xx, xy float64
	for _, p := range points {
		meanX += p.x
		meanY += labels[p.place]
	}
	meanX /= float64(len(points))
	meanY /= float64(len(points))
	for _, p := range points {
		xx += float64((p.x - meanX) * (p.x - meanX))
		xy += float64((p.x - meanX) * (labels[p.place] - meanY))
	}
	return func(p point) float64 {
		const roundingError = 1e-6
		r := labels[p.place] - meanY - float64(xy/xx*(p.x-meanX))
		if math.Abs(r) < roundingError*math.Abs(meanY) {
			return 0
		}
		return r
	}
}
