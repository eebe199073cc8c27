package feature

import (
	"math"
	"slices"
)

// PairFields returns, in order, the fields that a matrix factorisation pairs: a user and an item, or all sparse fields.
// It returns nil if the data has no two such columns.
func (e *Encoding) PairFields() (fields []int) {
	if likeliest := e.IDFields(); e.Version == 1 && len(likeliest) >= 2 {
		return slices.Sorted(slices.Values(likeliest[:2]))
	}
	for i, f := range e.Fields {
		if f.Kind == Sparse || slices.Contains(e.Pair, f.Name) {
			fields = append(fields, i)
		}
	}
	if len(fields) < 2 && !e.Sparse() {
		return nil
	}
	return fields
}

// choosePair names the fields of the stated user and item. For one that is not stated it takes the likeliest field of ids
// that neither determines the other nor is determined by it, since the product of an item and its own title says nothing new.
func (l *Learner) choosePair() []string {
	// The bound keeps the comparisons few in a wide table.
	const mostCandidates = 32
	enc := l.enc
	names := func(a, b int) []string { return []string{enc.Fields[a].Name, enc.Fields[b].Name} }
	user, item := enc.UserField(), enc.ItemField()
	if user >= 0 && item >= 0 {
		return names(user, item)
	}
	candidates := enc.IDFields()
	candidates = candidates[:min(len(candidates), mostCandidates)]
	firsts := candidates
	if stated := max(user, item); stated >= 0 {
		firsts = []int{stated}
	}
	values := map[int]sampledValues{}
	valuesOf := func(field int) sampledValues {
		if values[field] == nil {
			values[field] = l.sampledValues(enc.Fields[field].Column)
		}
		return values[field]
	}
	var untold []string
	for _, first := range firsts {
		for _, second := range candidates {
			a, b := valuesOf(first), valuesOf(second)
			switch {
			case first == second || a.determines(b) || b.determines(a):
			case a.repeats() || b.repeats():
				return names(first, second)
			case untold == nil:
				// The sample cannot tell two such columns from an item and its title, so any other pair comes first.
				untold = names(first, second)
			}
		}
	}
	return untold
}

// sampledValues has a hash of a column's value in each sampled row, or noValue.
type sampledValues []uint64

const noValue = 0

// sampledValues reads a column whose fields have been decided, so that two spellings of a value are one.
func (l *Learner) sampledValues(column int) sampledValues {
	f := &Field{Kind: Categorical, Numbers: true}
	if field := l.enc.keyField(column); field >= 0 {
		f = &l.enc.Fields[field]
	}
	values := make(sampledValues, len(l.sample.rows))
	var scratch []byte
	for row, c := range l.sample.everyCell(column) {
		if f.holdsNothing(c.text, l.enc.Missing) {
			continue
		}
		f.eachValue(c, func(written []byte) {
			text, _ := f.spell(&scratch, written, c.layout.Decimal)
			values[row] = hash(values[row], text)
		})
	}
	return values
}

// repeats reports whether some value is in two rows.
func (v sampledValues) repeats() bool {
	seen := map[uint64]bool{}
	for _, value := range v {
		if value != noValue && seen[value] {
			return true
		}
		seen[value] = true
	}
	return false
}

// determines reports whether rows that agree in one column nearly always agree in another, as an item's rows do in its title.
// The other column may be empty for certain items, or in rows here and there.
func (v sampledValues) determines(other sampledValues) bool {
	return v.predicts(other, true) || slices.Contains(other, noValue) && v.predicts(other, false)
}

// predicts compares how often two rows with the same value agree in the other column with how often any two rows do.
func (v sampledValues) predicts(other sampledValues, emptyIsValue bool) bool {
	// A tenth of the disagreement by chance may remain, because titles are corrected and prices change.
	const tolerance, significance = 0.1, 0.05
	agreement, chance, repeats := v.agreement(other, emptyIsValue)
	// Among sparse ids a single repeat can be proof, as two rows hardly ever have one title by chance.
	return repeats > 0 && 1-agreement <= tolerance*(1-chance) && math.Pow(chance, repeats) <= significance
}

// agreement returns how often two rows with the same value agree in another column, how often any two rows do,
// and how many rows repeat a value.
func (v sampledValues) agreement(other sampledValues, emptyIsValue bool) (agreement, chance, repeats float64) {
	own, others, both := map[uint64]float64{}, map[uint64]float64{}, map[[2]uint64]float64{}
	counts := func(row int) bool { return v[row] != noValue && (emptyIsValue || other[row] != noValue) }
	rows := 0.0
	for row := range v {
		if counts(row) {
			own[v[row]]++
			others[other[row]]++
			both[[2]uint64{v[row], other[row]}]++
			rows++
		}
	}
	var repeated float64
	for row := range v {
		if !counts(row) {
			continue
		}
		chance += others[other[row]]
		if alike := own[v[row]] - 1; alike > 0 {
			repeated++
			agreement += (both[[2]uint64{v[row], other[row]}] - 1) / alike
		}
	}
	if repeated == 0 {
		return 0, 0, 0
	}
	return agreement / repeated, chance / (rows * rows), rows - float64(len(own))
}
