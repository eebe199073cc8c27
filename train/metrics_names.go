package train

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/source"
)

// placeOf returns a metric's place in [metric.Names], or -1.
func placeOf(plain string) int {
	return slices.IndexFunc(metric.Names, func(n metric.Title) bool { return n.Key == plain })
}

// Names returns the metrics' names in the order of [Metrics.String], after the loss of all labels if there is one.
func (m Metrics) Names() []string {
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int {
		plainA, labelA := metric.SplitName(a)
		plainB, labelB := metric.SplitName(b)
		return cmp.Or(cmp.Compare(labelA, labelB), cmp.Compare(placeOf(plainA), placeOf(plainB)))
	})
}

// MetricLabel returns the name of one of [Metrics] as people write it, such as "log loss" or "AUC of clicked".
func MetricLabel(name string) string {
	text, label := metric.SplitName(name)
	if place := placeOf(text); place >= 0 {
		text = metric.Names[place].Label
	}
	if label != "" {
		text += " of " + source.Show(label)
	}
	return text
}
