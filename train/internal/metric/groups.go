package metric

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/feature"
)

const (
	// GroupRows is the number of rows up to which the metrics within groups are exact.
	GroupRows = 1 << 21
	// fewestGroupRows is the lowest limit that a head is given.
	fewestGroupRows = 1 << 8
	// largeGroup is the size beyond which a group is kept as a summary of at most so many scores, once the rows exceed the limit.
	largeGroup = 1 << 11
)

// Groups holds what the metrics within groups need. A group's rows may be spread over any number of tallies.
//
// It keeps every row up to a limit. Beyond that it summarises the large groups, and if the rest is still too much, keeps only the groups
// whose hash begins with enough zeros. Both steps depend on the rows alone, and not on the order in which they were added or merged.
type Groups struct {
	// Limit takes the place of [GroupRows], unless it is 0.
	Limit int
	// Grouped counts the rows that have a group, kept or not, and Ungrouped those that have none. Neither counts rows that weigh nothing.
	Grouped, Ungrouped int64
	// Halvings is the number of zeros that a kept group's hash begins with.
	Halvings uint8
	// Rows are those of the kept groups that are not in Large.
	Rows  []GroupRow
	Large map[uint64]*Group
}

// GroupRow is a scored row of a group.
type GroupRow struct {
	_     struct{} `cbor:",toarray"`
	Group uint64
	Score float32
	// Weight has a minus sign in a negative row.
	Weight float32
}

// Add counts a row of a binary task.
func (g *Groups) Add(group uint64, score float32, positive bool, weight float64) {
	row := GroupRow{Group: group, Score: score, Weight: float32(weight)}
	if row.Weight == 0 {
		return
	}
	if group == feature.NoGroup {
		g.Ungrouped++
		return
	}
	if !positive {
		row.Weight = -row.Weight
	}
	g.Grouped++
	g.keep(row)
}

func (g *Groups) limit() int { return cmp.Or(g.Limit, GroupRows) }

// summaryBins is the most scores that a large group keeps apart. Many such groups must fit within even a small limit.
func (g *Groups) summaryBins() int { return min(largeGroup, g.limit()/64) }

func (g *Groups) sampled(group uint64) bool {
	return g.Halvings == 0 || compute.HashKey(group)>>(64-g.Halvings) == 0
}

func (g *Groups) keep(row GroupRow) {
	if !g.sampled(row.Group) {
		return
	}
	if large := g.Large[row.Group]; large != nil {
		large.add(row)
		large.bound(g.summaryBins())
		return
	}
	g.Rows = append(g.Rows, row)
	if len(g.Rows) > g.limit()+g.limit()/2 {
		g.compact()
	}
}

func (g *Groups) merge(other *Groups) {
	g.Limit = cmp.Or(g.Limit, other.Limit)
	g.Grouped += other.Grouped
	g.Ungrouped += other.Ungrouped
	g.Halvings = max(g.Halvings, other.Halvings)
	for id, large := range other.Large {
		if g.sampled(id) {
			g.summaryOf(id).merge(large)
			g.Large[id].bound(g.summaryBins())
		}
	}
	if len(g.Large)*g.summaryBins() > g.limit() {
		g.compact()
	}
	for _, row := range other.Rows {
		g.keep(row)
	}
}

func (g *Groups) summaryOf(id uint64) *Group {
	if g.Large == nil {
		g.Large = map[uint64]*Group{}
	}
	if g.Large[id] == nil {
		g.Large[id] = &Group{}
	}
	return g.Large[id]
}

// compact brings what is kept within the limit.
//
// A group costs its rows, or summaryBins if it has more. That cost never falls as rows are added, so a part of the data is never halved
// more often than the whole must be.
func (g *Groups) compact() {
	if g.Grouped <= int64(g.limit()) {
		return
	}
	g.summariseLarge()
	for {
		g.Rows = slices.DeleteFunc(g.Rows, func(row GroupRow) bool { return !g.sampled(row.Group) })
		maps.DeleteFunc(g.Large, func(id uint64, _ *Group) bool { return !g.sampled(id) })
		if len(g.Rows)+len(g.Large)*g.summaryBins() <= g.limit() {
			return
		}
		g.Halvings++
	}
}

// summariseLarge moves the rows of the large groups into their summaries.
func (g *Groups) summariseLarge() {
	small := g.Rows[:0]
	g.eachGroup(func(rows []GroupRow) {
		id := rows[0].Group
		if len(rows) <= g.summaryBins() && g.Large[id] == nil {
			small = append(small, rows...)
			return
		}
		large := g.summaryOf(id)
		for _, row := range rows {
			large.add(row)
			large.bound(g.summaryBins())
		}
	})
	g.Rows = small
	for _, large := range g.Large {
		large.compact(g.summaryBins())
	}
}

// eachGroup visits the groups in Rows. Their order, and that of a group's rows, does not depend on how they were added.
func (g *Groups) eachGroup(visit func(rows []GroupRow)) {
	slices.SortFunc(g.Rows, func(a, b GroupRow) int {
		if a.Group != b.Group {
			return cmp.Compare(a.Group, b.Group)
		}
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Weight, b.Weight))
	})
	for rest := g.Rows; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].Group == rest[0].Group {
			size++
		}
		visit(rest[:size])
		rest = rest[size:]
	}
}

// groupMeans holds the metrics within groups.
type groupMeans struct {
	auc, ndcg, recall mean
	// groups and rows count what was kept, and rounded the groups whose scores were rounded.
	groups, rows, rounded int64
}

type mean struct{ sum, weight float64 }

func (m *mean) add(value, weight float64) {
	m.sum += weight * value
	m.weight += weight
}

func (g *Groups) measure() (means groupMeans) {
	g.compact()
	var small Group
	g.eachGroup(func(rows []GroupRow) {
		small.reset()
		for _, row := range rows {
			small.add(row)
		}
		small.compact(len(rows))
		means.add(&small)
	})
	for _, id := range slices.Sorted(maps.Keys(g.Large)) {
		means.add(g.Large[id])
	}
	return means
}

// add takes a group that has been compacted.
func (m *groupMeans) add(group *Group) {
	m.groups++
	m.rows += group.Rows
	if group.Ranking.Dropped > 0 {
		m.rounded++
	}
	auc, negative, positive := group.Ranking.auc()
	if negative > 0 && positive > 0 {
		m.auc.add(auc, negative+positive)
	}
	if positive > 0 {
		dcg, hits := group.top()
		// A group counts as much as its positive rows do on average, which is 1 without weights.
		weight := positive / float64(group.Positives)
		m.ndcg.add(dcg/group.idealDCG(), weight)
		m.recall.add(hits/positive, weight)
	}
}
