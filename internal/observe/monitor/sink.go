package monitor

import (
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

// A label's values may be a user's text, so both their number and their length are bounded.
const (
	maxLabelValues = 32
	maxLabelBytes  = 128
)

// sink takes the metrics of one scrape, named without their prefix.
type sink chan<- prometheus.Metric

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("muster_"+name, help, labels, nil)
}

func (s sink) gauge(name, help string, value float64) {
	s <- prometheus.MustNewConstMetric(describe(name, help), prometheus.GaugeValue, value)
}

func (s sink) counter(name, help string, value int64) {
	s <- prometheus.MustNewConstMetric(describe(name, help), prometheus.CounterValue, float64(value))
}

func (s sink) gaugesBy(label, name, help string, values map[string]float64) {
	s.series(describe(name, help, label), prometheus.GaugeValue, values)
}

func (s sink) time(name, help string, t Time) {
	s.series(describe(name, help, "activity"), prometheus.CounterValue,
		map[string]float64{"reading": t.Reading, "pulling": t.Pulling, "computing": t.Computing, "pushing": t.Pushing})
}

// series sends one metric for each key. It leaves out a key that is not a valid label, because repairing it could merge two keys.
func (s sink) series(desc *prometheus.Desc, kind prometheus.ValueType, values map[string]float64) {
	unfit := func(key string) bool { return len(key) > maxLabelBytes || !utf8.ValidString(key) }
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), unfit)
	for _, key := range keys[:min(len(keys), maxLabelValues)] {
		s <- prometheus.MustNewConstMetric(desc, kind, values[key], key)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
