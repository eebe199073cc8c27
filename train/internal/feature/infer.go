package feature

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// Notes on columns that are left out.
const (
	noteEmpty   = "no values"
	noteUnique  = "differs in every row"
	noteCounter = "numbers the rows"
)

const (
	// manyNumbers is how many different numbers are too many to serve well as categories.
	manyNumbers = 32
	// manyWords is more than a sample of a numeric column can hold.
	manyWords = sampleRows / 16
)

// profile is what the sample shows of a column.
type profile struct {
	// different holds the cells [tallied].
	cells, different []sampledCell
	// numbers are in the order of the data, and sorted has them ascending. distinct counts the different ones.
	numbers, sorted []float64
	distinct        int
	// points are set by the first call of [sampledLabels.points].
	points []point
	// words holds the texts that are not numbers, up to manyWords.
	words map[string]bool
	// fractions, padded and long count numbers that are not whole, start with 0, or are too long for a float64.
	fractions, padded, long int
	// unit is what was taken out of the cells.
	unit string
}

func newProfile(cells []sampledCell) *profile { return profileOf(cells, tallied(cells)) }

func profileOf(cells, different []sampledCell) *profile {
	p := &profile{cells: cells, different: different, words: map[string]bool{}}
	for i := range cells {
		c := &cells[i]
		x, v := c.number()
		if v == source.Invalid {
			if len(p.words) < manyWords && !p.words[string(c.text)] {
				p.words[string(c.text)] = true
			}
			continue
		}
		p.numbers = append(p.numbers, x)
		switch {
		case x != math.Trunc(x):
			p.fractions++
		case !isWhole(c.text):
		case math.Abs(x) >= exactWhole:
			p.long++
		case len(c.text) > 2 && c.text[0] == '0':
			p.padded++
		}
	}
	p.sorted = slices.Clone(p.numbers)
	slices.Sort(p.sorted)
	p.distinct = len(slices.Compact(slices.Clone(p.sorted)))
	return p
}

// verdict is what a column becomes. With neither fields nor a vector it is ignored.
type verdict struct {
	empty  bool
	fields []Field
	vector *Vector
	note   string
	// bracketed says that lists are written in brackets, so that one may be truncated.
	bracketed bool
	// ascending, leak and baseline are set after the rest.
	ascending bool
	leak      Leak
	baseline  *Baseline
}

// decide works out what a column holds, unless its kind is stated.
func (l *Learner) decide(column int, p *profile, labels *sampledLabels) verdict {
	if p.holdsMaps() {
		return p.keyed()
	}
	switch l.stated[column] {
	case Categorical:
		return p.categorical("")
	case List:
		return p.list(p.statedLists())
	case Numeric:
		if v := p.statedVector(); v != nil {
			return verdict{vector: v}
		}
		return cmp.Or(p.withUnit(), p).numeric(l.roles.Buckets)
	}
	if l.isShared(column) {
		return p.categorical("") // decideShared finds the lists among these.
	}
	if len(p.cells) == 0 {
		return verdict{note: noteEmpty, empty: true}
	}
	v := p.byContent(l.roles.Buckets)
	if v.fields == nil {
		return v
	}
	switch f := &v.fields[0]; {
	case f.Kind != Time && l.labelsRows(column, p):
		return verdict{note: noteCounter}
	case f.Kind == Categorical && l.unique(column, f.Distinct, len(p.cells)):
		return verdict{note: noteUnique}
	case f.Kind != Numeric || f.Unit != "" || p.hasKind(source.TimeOfDay):
	case l.countsRows(column, p, f, labels):
		return verdict{note: noteCounter}
	default:
		return l.withKeys(column, p, v, labels)
	}
	return v
}

// byContent works out what a column holds from its own cells alone.
func (p *profile) byContent(buckets int) verdict {
	isList := slices.ContainsFunc(p.different, func(c sampledCell) bool { return c.typ.List })
	isCategory := p.hasKind(source.Bytes) || p.hasKind(source.Token)
	if isCategory && isList {
		return p.list(p.statedLists())
	}
	if isCategory {
		return p.categorical("")
	}
	if p.holdsPrintedMaps() {
		return p.keyed()
	}
	if v, ok := p.dates(buckets); ok && !isList {
		return v
	}
	if spelling, ok := p.findLists(); ok {
		if v := p.vector(spelling, false); v != nil {
			return verdict{vector: v}
		}
		return p.list(spelling)
	}
	if amounts := p.withUnit(); amounts != nil && amounts.distinct > manyNumbers && !amounts.onlyIDs() {
		return amounts.numeric(buckets)
	}
	return p.numbersOrCategories(buckets)
}

func (p *profile) hasKind(kind source.Kind) bool {
	return slices.ContainsFunc(p.different, func(c sampledCell) bool { return c.typ.Kind == kind })
}

func (p *profile) numbersOrCategories(buckets int) verdict {
	words := len(p.cells) - len(p.numbers)
	// A few words among numbers are mistakes, and make their rows bad.
	stray := len(p.words) <= p.distinct &&
		(100*words <= len(p.numbers) || 20*words <= len(p.numbers) && (words <= 2 || p.distinct > manyNumbers))
	switch {
	case len(p.numbers) > words && p.onlyIDs():
		return p.categorical("ids")
	case p.holdsVersions():
		return p.categorical("versions")
	case stray:
		v := p.numeric(buckets)
		v.note = p.pairsNote()
		return v
	case p.distinct > manyNumbers && len(p.words) <= 3 && !slices.ContainsFunc(p.wordList(), hasDigit):
		v := p.numeric(buckets)
		v.fields[0].Missing, v.note = p.wordList(), "missing where it says "+listNames(p.wordList())
		return v
	case p.distinct > manyNumbers && p.distinct > len(p.words) && len(p.numbers) > words:
		return p.categorical("numbers mixed with words such as " + source.Quote(p.wordList()[0]))
	}
	return p.categorical("")
}

// holdsVersions reports whether the digits after the point count up, so that 1.10 comes after 1.9 and is not 1.1.
// Amounts that were written to varying widths also have 1.05 or 1.50.
func (p *profile) holdsVersions() bool {
	isAmount := func(c sampledCell) bool {
		_, minor, _ := bytes.Cut(c.text, []byte("."))
		return len(minor) > 2 || len(minor) == 2 && (minor[0] == '0' || minor[0] >= '5') || bytes.ContainsAny(c.text, ",-eE")
	}
	return p.fractions > 0 && !slices.ContainsFunc(p.different, isAmount) && p.tellsFractionsApart()
}

func (p *profile) wordList() []string { return slices.Sorted(maps.Keys(p.words)) }

func hasDigit(word string) bool { return strings.ContainsAny(word, "0123456789") }

// namesIndex matches what programs call the column of row numbers that they put first.
func namesIndex(name string) bool {
	return slices.Contains([]string{"1", "id", "index", "row", "rowid", "unnamed:0", "#"}, name)
}

func (p *profile) numeric(buckets int) verdict {
	f := Field{Kind: Numeric, Unit: p.unit}
	f.fitNumbers(slices.Clone(p.sorted), buckets)
	if p.unit != "" {
		return verdict{fields: []Field{f}, note: "in " + source.Show(p.unit)}
	}
	return verdict{fields: []Field{f}}
}

func (p *profile) dates(buckets int) (verdict, bool) {
	if len(p.numbers) > len(p.cells)/20 {
		return verdict{}, false
	}
	var votes source.OrderVotes
	others := 0
	for _, c := range p.cells {
		if !votes.Add(c.text) {
			others++
		}
		if others > len(p.cells)/20 {
			return verdict{}, false
		}
	}
	var seconds []float64
	orders, clock := votes.Orders(), false
	if orders.Dotted == source.DayFirst {
		// Day first is the default for dotted dates, and stored encodings leave it out.
		orders.Dotted = source.UnknownOrder
	}
	for _, c := range p.cells {
		if x, v := c.date(orders); v != source.Invalid {
			seconds, clock = append(seconds, x), clock || math.Mod(x, secondsPerDay) != 0
		}
	}
	fields := []Field{{Kind: Time}, {Kind: Weekday, Distinct: 7}}
	fields[0].fitNumbers(seconds, buckets)
	if clock {
		fields = append(fields, Field{Kind: Hour, Distinct: 24})
	}
	for i := range fields {
		fields[i].Dates, fields[i].DottedDates = orders.Plain, orders.Dotted
	}
	return verdict{fields: fields}, true
}

// fieldName is unique among the fields, even where columns share a name.
// If a column has keys beside its buckets, the keys take its name, because a program's own model looks for ids by name.
func fieldName(column string, kind Kind, keyed bool, taken map[string]bool) string {
	base := source.FoldName(column)
	if kind == Weekday || kind == Hour {
		base += "/" + string(kind)
	}
	if kind == Numeric && keyed {
		base += "/amount"
	}
	name := base
	for n := 2; taken[name]; n++ {
		name = fmt.Sprintf("%s#%d", base, n)
	}
	taken[name] = true
	return name
}
