package feature

import (
	"fmt"
	"math"
	"slices"
)

// Leak is how a column all but gives the label away.
type Leak string

// The kinds of leak.
const (
	// LeakFilled is a column that is filled for some labels and empty for the others.
	LeakFilled Leak = "filled"
	// LeakValue is a column whose value tells the label.
	LeakValue Leak = "value"
)

// findLeak judges a column whose fields have been decided. It returns nothing for most.
func (s *sampledLabels) findLeak(p *profile, v *verdict) Leak {
	// A column that explains nine tenths of a balanced label's variance is right about 39 rows in 40.
	const fewestRows, givenAway = 30, 0.9
	if s.heads != nil {
		return s.findLeakOfHeads(p, v)
	}
	if len(s.series[0]) < fewestRows || v.fields == nil && v.vector == nil {
		return ""
	}
	// Group 0 always holds the rows where the column is empty.
	groups := make([]int32, len(s.series[0]))
	s.group(groups, p, func(int32) int32 { return 1 })
	if s.explained(groups) >= givenAway {
		return LeakFilled
	}
	s.group(groups, p, func(value int32) int32 { return value + 1 })
	if s.explained(groups) >= givenAway {
		return LeakValue
	}
	if v.fields == nil || v.fields[0].Kind != Numeric || v.fields[0].bucketsEachValue() {
		return ""
	}
	groupNeighbours(groups, s.points(p))
	if s.explained(groups) >= givenAway {
		return LeakValue
	}
	return ""
}

// group sets the group of each labelled row in which the column is filled.
func (s *sampledLabels) group(groups []int32, p *profile, groupOf func(value int32) int32) {
	for i := range p.cells {
		if place := s.places[p.cells[i].row]; place >= 0 {
			groups[place] = groupOf(p.cells[i].value)
		}
	}
}

// groupNeighbours puts a few rows with close numbers in each group. A number that fills a group by itself gets its own.
func groupNeighbours(groups []int32, points []point) {
	clear(groups)
	size := max(int(math.Sqrt(float64(len(points))))/4, 3)
	group, members := int32(0), size
	for _, rows := range runs(points, itself) {
		if members >= size || len(rows) >= size {
			group++
			members = 0
		}
		members += len(rows)
		for _, row := range rows {
			groups[row.place] = group
		}
	}
}

// explained returns the share of the label's variance that is removed by predicting each row from the other rows of its group.
// A row that is alone in its group is predicted by the mean.
func (s *sampledLabels) explained(groups []int32) float64 {
	type tally struct{ rows, sum float64 }
	tallies := make([]tally, slices.Max(groups)+1)
	var total, left float64
	for _, labels := range s.series {
		mean, _ := meanOf(labels)
		clear(tallies)
		for place, label := range labels {
			tallies[groups[place]].rows++
			tallies[groups[place]].sum += label
		}
		for place, label := range labels {
			predicted := mean
			if t := tallies[groups[place]]; t.rows > 1 {
				predicted = (t.sum - label) / (t.rows - 1)
			}
			total += float64((label - mean) * (label - mean))
			left += float64((label - predicted) * (label - predicted))
		}
	}
	if total == 0 {
		return 0
	}
	return 1 - left/total
}

// describeLeaks returns a line for each kind of leak among the features.
func (e *Encoding) describeLeaks() (lines []string) {
	for _, kind := range []struct {
		leak Leak
		how  string
	}{{LeakFilled, "whether it is filled"}, {LeakValue, "its value"}} {
		var names []string
		for _, c := range e.Columns {
			if c.Leak == kind.leak && c.Role == RoleFeature {
				names = append(names, c.Name)
			}
		}
		if names != nil {
			lines = append(lines, fmt.Sprintf("likely leak (%s all but gives %s away; use data.ignore if it is not known in advance): %s",
				kind.how, e.describeLabel(), listNames(names)))
		}
	}
	return lines
}
