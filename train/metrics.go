package train

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/source"
)

// Metrics holds the metrics that suit the task: auc, log_loss and accuracy, or rmse.
// A binary task also has calibration and normalized_entropy, and with DataOptions.Group group_auc, ndcg_at_20 and recall_at_20.
// A metric that the rows leave undefined is absent, as auc is where only one class occurs, and a note then says why.
//
// With several labels each name ends in a colon and its label's, as auc:clicked does. There is then also
// "loss": the mean of the labels' losses, each as a share of a constant guess's.
type Metrics map[string]float64

// Of returns the metrics of one of several labels, under their plain names.
func (m Metrics) Of(label string) Metrics {
	own := Metrics{}
	for name, value := range m {
		if plain, of := metric.SplitName(name); of == label {
			own[plain] = value
		}
	}
	return own
}

// String returns text such as "AUC 0.9184, log loss 0.2940, accuracy 0.8637". Each of several labels is named before its metrics.
func (m Metrics) String() string { return m.describeLabels(false) }

// Brief is [Metrics.String] for a line that has little room. It leaves out calibration, normalized entropy, NDCG and recall,
// unless there is nothing else, as in retrieval.
func (m Metrics) Brief() string { return cmp.Or(m.describeLabels(true), m.String()) }

func (m Metrics) describeLabels(brief bool) string {
	labels := map[string]bool{}
	for name := range m {
		if _, label := metric.SplitName(name); label != "" {
			labels[label] = true
		}
	}
	if len(labels) == 0 {
		return m.describe(brief)
	}
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, "label "+source.Show(label)+": "+m.Of(label).describe(brief))
	}
	return strings.Join(parts, "; ")
}

// describe is String for the metrics of one label.
func (m Metrics) describe(brief bool) string {
	var parts []string
	for _, name := range metric.Names {
		if value, ok := m[name.Key]; ok && (name.Brief || !brief) {
			parts = append(parts, fmt.Sprintf("%s %.4f", name.Label, value))
		}
	}
	return strings.Join(parts, ", ")
}
