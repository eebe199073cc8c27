package train

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/muster/muster/train/internal/assess"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/metric"
	"github.com/muster/muster/train/internal/source"
)

// The values of [Comparison.Better] and [Difference.Better]. Both are empty if neither model is clearly better.
const (
	ThisModel  = "this"
	OtherModel = "other"
)

// Comparison sets a model against another, on the same rows.
type Comparison struct {
	// Other holds the other model's metrics.
	Other Metrics `json:"other"`
	// Differences has this model's metrics minus the other's.
	Differences map[string]Difference `json:"differences"`
	// Better names the model that is better in one of the deciding metrics and worse in none. Those are each label's loss, and its group
	// AUC, or failing that its AUC or accuracy. In retrieval they are NDCG and recall. Verdict says the same in a sentence,
	// and adds one for a calibration that is clearly worse in either model.
	Better  string `json:"better,omitempty"`
	Verdict string `json:"verdict"`
	// Notes say how the intervals were made, and why any is absent.
	Notes []string `json:"notes"`
}

// Difference is one metric's difference between two models.
type Difference struct {
	Interval
	// Better is empty unless the interval excludes 0.
	// It is always empty for calibration, whose interval says that the models differ, and not which of them is nearer to 1.
	Better string `json:"better,omitempty"`
}

// Outcome says in a word or two how this model does against the other.
func (d Difference) Outcome() string {
	switch {
	case d.Better == ThisModel:
		return "better"
	case d.Better == OtherModel:
		return "worse"
	case d.excludesZero():
		return "different"
	}
	return "not clearly different"
}

func differenceOf(name string, this, other float64, margins map[string]float64) Difference {
	d := Difference{Interval: intervalOf(this-other, margins, name)}
	switch plain, _ := metric.SplitName(name); {
	case plain == "calibration" || !d.excludesZero():
	case gain(name)*d.Value > 0:
		d.Better = ThisModel
	default:
		d.Better = OtherModel
	}
	return d
}

func (e *evaluator) newComparison(these, others Metrics, margins map[string]float64) *Comparison {
	c := &Comparison{Other: others, Differences: map[string]Difference{}}
	for name, this := range these {
		c.Differences[name] = differenceOf(name, this, others[name], margins)
	}
	c.decide(e.heads, e.model.dir, e.otherModel.dir)
	for _, head := range e.heads {
		c.mentionCalibration(metricName("calibration", e.heads, head), these, e.model.dir, e.otherModel.dir)
	}
	return c
}

// mentionCalibration adds a sentence to the verdict if one model's calibration is further from 1 than the other's, by more than chance
// explains and by enough to matter. It does not decide, as a shift of the base rate moves it.
func (c *Comparison) mentionCalibration(name string, these Metrics, this, other string) {
	const matters = 0.05
	d := c.Differences[name]
	if d.Low == nil {
		return
	}
	worse, far, near := this, these[name], c.Other[name]
	if math.Abs(far-1) < math.Abs(near-1) {
		worse, far, near = other, near, far
	}
	if math.Abs(far-1)-math.Abs(near-1) > max(*d.High-d.Value, matters) {
		c.Verdict += fmt.Sprintf(
			" The %s is clearly worse in %s: %.2f against %.2f, where 1 is right.",
			MetricLabel(name),
			worse,
			far,
			near,
		)
	}
}

// compare measures the differences once all rows have been tallied.
func (e *evaluator) compare(ctx context.Context, result *Evaluation) (*Comparison, error) {
	spread, err := e.paired.Spread(ctx)
	if err != nil {
		return nil, err
	}
	c := e.newComparison(result.Metrics, e.all.other.Metrics(e.heads), spread.Margins)
	units, method := "rows", "the intervals treat the rows as independent; if one user has many, group by user"
	if e.in.Options.Group != "" {
		units = "groups"
		method = fmt.Sprintf("the intervals resample %d whole groups of %s", spread.Units, source.Show(e.in.Options.Group))
	}
	if spread.Units < assess.FewestUnits {
		method = fmt.Sprintf("no intervals, because they need %d %s to resample, and there are %d", assess.FewestUnits, units, spread.Units)
	}
	c.Notes = append(c.Notes, method)
	if spread.Rows < result.Rows {
		c.Notes = append(c.Notes, fmt.Sprintf("the differences are of all rows, and their spread is estimated from %d", spread.Rows))
	}
	if spread.Units >= assess.FewestUnits && len(spread.Margins) < len(c.Differences) {
		c.Notes = append(c.Notes, "a metric has no interval if it is undefined without a few of the "+units)
	}
	return c, nil
}

// metricName returns the name in [Metrics] of a metric of one of the heads.
func metricName(plain string, heads []feature.Head, head feature.Head) string {
	if len(heads) == 1 {
		return plain
	}
	return metric.Name(plain, head.Name)
}

// decidingMetrics returns the names of the metrics that say most about a head: one of ranking unless it is a regression, and its loss.
// Retrieval has NDCG and recall instead.
func decidingMetrics(heads []feature.Head, head feature.Head, known Metrics) (names []string) {
	for _, choices := range [][]string{{"group_auc", "auc", "accuracy", "ndcg_at_20"}, {"log_loss", "rmse", "recall_at_20"}} {
		for _, plain := range choices {
			name := metricName(plain, heads, head)
			if _, ok := known[name]; ok {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

// decide sets the verdict.
func (c *Comparison) decide(heads []feature.Head, this, other string) {
	wins := map[string][]string{}
	for _, head := range heads {
		for _, name := range decidingMetrics(heads, head, c.Other) {
			if d := c.Differences[name]; d.Low != nil {
				wins[d.Better] = append(wins[d.Better], MetricLabel(name))
			}
		}
	}
	ours, theirs, unclear := listed(wins[ThisModel], "and"), listed(wins[OtherModel], "and"), listed(wins[""], "or")
	switch {
	case ours != "" && theirs != "":
		c.Verdict = fmt.Sprintf("Neither is better throughout: %s is better in %s, and %s in %s", this, ours, other, theirs)
	case ours != "":
		c.Better, c.Verdict = ThisModel, fmt.Sprintf("%s is better than %s in %s", this, other, ours)
	case theirs != "":
		c.Better, c.Verdict = OtherModel, fmt.Sprintf("%s is worse than %s in %s", this, other, theirs)
	case unclear != "":
		c.Verdict = fmt.Sprintf("There is no clear difference between %s and %s in %s", this, other, unclear)
	default:
		c.Verdict = fmt.Sprintf("There is too little data to tell %s from %s", this, other)
	}
	if ours+theirs != "" && unclear != "" {
		c.Verdict += ", with no clear difference in " + unclear
	}
	c.Verdict += "."
}

// listed joins words as in "a, b and c".
func listed(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}
