package assess

import (
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

// Amounts looks at the cells of a column, to decide whether it is sliced by value or into ranges.
type Amounts struct {
	stated bool
	counts [feature.AmountDate + 1]int64
	seen   uint64
	sample *Sample[feature.Amount]
}

// NewAmounts returns an empty Amounts. With stated, the user has asked for ranges.
func NewAmounts(stated bool) *Amounts {
	const sampled = 20_000
	return &Amounts{stated: stated, sample: NewSample[feature.Amount](sampled, 0)}
}

// Add takes the column's next cell.
func (a *Amounts) Add(amount feature.Amount) {
	if amount.Category && !a.stated {
		amount.Kind = feature.AmountText
	}
	a.counts[amount.Kind]++
	a.seen++
	if amount.Kind != feature.AmountText && amount.Kind != feature.AmountMissing {
		a.sample.Offer(a.seen, func() (feature.Amount, int) { return amount, 0 })
	}
}

func (a *Amounts) numbers() int64 {
	return a.counts[feature.AmountWhole] + a.counts[feature.AmountNumber]
}

func (a *Amounts) mostlyText() bool {
	return a.counts[feature.AmountText] > a.numbers()+a.counts[feature.AmountDate]
}

// Settled reports whether so many cells were text that no more need be read.
func (a *Amounts) Settled() bool {
	return !a.stated && a.counts[feature.AmountText] > 1000 && a.mostlyText()
}

// Scale returns how the column is sliced.
func (a *Amounts) Scale() Scale {
	scale := Scale{dates: a.counts[feature.AmountDate] > a.numbers()}
	var sorted []float64
	for _, amount := range a.sample.Items() {
		if scale.holds(amount) {
			sorted = append(sorted, amount.X)
		}
	}
	slices.Sort(sorted)
	distinct := len(slices.Compact(slices.Clone(sorted)))
	// Any whole numbers may be ids, and someone who slices by user wants users. That is of no use once nearly every row has its own.
	ids := a.counts[feature.AmountNumber] == 0 && 20*distinct < 19*len(sorted)
	switch {
	case distinct == 0, !a.stated && (a.mostlyText() || distinct <= MostValues):
	case scale.dates:
		scale.Ranges = DateRanges(sorted)
	case a.stated || !ids:
		scale.Ranges = NumberRanges(sorted)
	}
	return scale
}

// Scale says which cells of a column are sliced into ranges. With the zero value none is.
type Scale struct {
	Ranges Ranges
	dates  bool
}

func (s Scale) holds(amount feature.Amount) bool {
	if s.dates {
		return amount.Kind == feature.AmountDate
	}
	return amount.Kind == feature.AmountWhole || amount.Kind == feature.AmountNumber
}

// Slice identifies a slice: a range by its start, or a value by its text.
type Slice struct {
	Ranged bool
	Start  float64
	Text   string
}

// Slice returns the slice of a cell. Beside ranges, the missing values share one slice, and any other text has its own.
func (s Scale) Slice(amount feature.Amount, text string) Slice {
	switch {
	case s.Ranges == nil:
	case s.holds(amount):
		return Slice{Ranged: true, Start: s.Ranges.Start(amount.X)}
	case amount.Kind == feature.AmountMissing:
		return Slice{}
	}
	return Slice{Text: text}
}
