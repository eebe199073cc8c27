package feature

import (
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// describesItem reports whether a column is a feature of the stated item. On the user's side such a column would give the item away.
func (l *Learner) describesItem(column int) bool {
	item := l.enc.entityColumn(EntityItem)
	if c := l.enc.Columns[column]; item < 0 || c.Role != RoleFeature || c.Entity != "" {
		return false
	}
	items := l.sampledValues(item)
	follows := items.determines(l.sampledValues(column)) || l.staysNear(items, column) || l.mostlyFollows(items, column)
	return follows && !l.suitsUser(column)
}

// mostlyFollows reports whether the item tells most of a column, as it does of a category that sometimes changes, and tells more of it
// than the user does. Times and the columns that share another's values, such as the item before, are about the moment.
func (l *Learner) mostlyFollows(items sampledValues, column int) bool {
	const tolerance = 0.5
	if l.tellsTime(column) || l.isShared(column) {
		return false
	}
	values := l.sampledValues(column)
	byItem := items.disagreement(values)
	if byItem > tolerance {
		return false
	}
	user := l.enc.entityColumn(EntityUser)
	return user < 0 || byItem < l.sampledValues(user).disagreement(values)
}

func (l *Learner) tellsTime(column int) bool {
	return l.enc.HoldsTimes(column) || l.enc.Columns[column].Name == l.roles.Time
}

// disagreement returns how often rows with one value differ in another column, as a share of how often any two rows do.
// It is 1 if that cannot be told.
func (v sampledValues) disagreement(other sampledValues) float64 {
	// If chance would make fewer repeats differ, they might well agree by accident.
	const fewestDiffering = 20
	least := 1.0
	for _, emptyIsValue := range []bool{true, false} {
		agreement, chance, repeats := v.agreement(other, emptyIsValue)
		if repeats*(1-chance) >= fewestDiffering {
			least = min(least, (1-agreement)/(1-chance))
		}
	}
	return least
}

// staysNear reports whether a column has numbers that vary little within an item, as a price or a count of reviews does, and less than
// within a user. Times are left out: they say when a row happened, even if each item is on offer for only a day.
func (l *Learner) staysNear(items sampledValues, column int) bool {
	const tolerance = 0.1
	isNumeric := func(f Field) bool { return f.Column == column && f.Kind == Numeric }
	if !slices.ContainsFunc(l.enc.Fields, isNumeric) || l.tellsTime(column) {
		return false
	}
	ranks := l.sampledRanks(column)
	byItem := items.unexplained(ranks)
	if byItem > tolerance {
		return false
	}
	user := l.enc.entityColumn(EntityUser)
	return user < 0 || byItem < l.sampledValues(user).unexplained(ranks)
}

// sampledRanks returns, for each sampled row, how many of a column's numbers are below its own, or NaN if it has none.
// Unlike the numbers, the ranks are not swayed by a few huge ones.
func (l *Learner) sampledRanks(column int) []float64 {
	ranks := slices.Repeat([]float64{math.NaN()}, len(l.sample.rows))
	var sorted []float64
	for _, c := range l.sample.column(column, l.enc.Missing) {
		if x, verdict := c.number(); verdict == source.Valid {
			ranks[c.row] = x
			sorted = append(sorted, x)
		}
	}
	slices.Sort(sorted)
	for row, x := range ranks {
		if !math.IsNaN(x) {
			below, _ := slices.BinarySearch(sorted, x)
			ranks[row] = float64(below)
		}
	}
	return ranks
}

// unexplained returns the share of some numbers' variance that remains among the rows of one value. It is 1 if that cannot be told.
func (v sampledValues) unexplained(numbers []float64) float64 {
	// With fewer rows that repeat a value, the numbers might well agree by chance.
	const fewestRepeats = 20
	first := map[uint64]float64{}
	var known []float64
	var repeats, squares float64
	for row, value := range v {
		x := numbers[row]
		if value == noValue || math.IsNaN(x) {
			continue
		}
		known = append(known, x)
		earlier, seen := first[value]
		if !seen {
			first[value] = x
			continue
		}
		repeats++
		squares += (x - earlier) * (x - earlier)
	}
	// Numbers that never differ within a value are for determines to judge, which allows for the chance that they are nearly all alike.
	if repeats < fewestRepeats || squares == 0 {
		return 1
	}
	_, deviation, _ := moments(known)
	return squares / repeats / (2 * deviation * deviation)
}

// suitsUser reports whether a column that the item determines is the user's all the same. Where people take only their own town's items,
// both determine the town. It then goes to the one that determines it more exactly, or else to the one that its name begins like.
func (l *Learner) suitsUser(column int) bool {
	user := l.enc.entityColumn(EntityUser)
	if user < 0 {
		return false
	}
	users, values := l.sampledValues(user), l.sampledValues(column)
	if !users.determines(values) {
		return false
	}
	byUser, byItem := users.exceptions(values), l.sampledValues(l.enc.entityColumn(EntityItem)).exceptions(values)
	if byUser != byItem {
		return byUser < byItem
	}
	stem := strings.TrimSuffix(source.FoldName(l.enc.Columns[user].Name), "id")
	return stem != "" && strings.HasPrefix(source.FoldName(l.enc.Columns[column].Name), stem)
}

// exceptions returns the share of the rows that repeat a value, in which another column differs from the first row with that value.
func (v sampledValues) exceptions(other sampledValues) float64 {
	first := map[uint64]uint64{}
	var repeats, differing float64
	for row, value := range v {
		if value == noValue || other[row] == noValue {
			continue
		}
		earlier, seen := first[value]
		if !seen {
			first[value] = other[row]
			continue
		}
		repeats++
		if earlier != other[row] {
			differing++
		}
	}
	return differing / max(repeats, 1)
}
