package metric

import (
	"math"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

// Tally holds weighted sums over scored rows. The zero value is empty.
type Tally struct {
	Rows   int64
	Weight float64
	// Loss sums the log loss, or a regression's squared error.
	Loss    float64
	Correct float64
	Ranking Ranking
}

// Add counts a row. Its scores are one logit, a logit for each class, or an estimate.
func (t *Tally) Add(task feature.Task, scores []float32, label float32, weight float64) {
	t.Rows++
	t.Weight += weight
	score, correct := float64(scores[0]), false
	switch task {
	case feature.Binary:
		t.Loss += weight * (max(score, 0) - score*float64(label) + math.Log1p(math.Exp(-math.Abs(score))))
		t.Ranking.add(scores[0], label == 1, weight)
		correct = (score > 0) == (label == 1)
	case feature.Multiclass:
		top, total := slices.Max(scores), 0.0
		for _, logit := range scores {
			total += math.Exp(float64(logit) - float64(top))
		}
		t.Loss += weight * (math.Log(total) + float64(top) - float64(scores[int(label)]))
		correct = slices.Index(scores, top) == int(label)
	default:
		t.Loss += weight * (score - float64(label)) * (score - float64(label))
	}
	if correct {
		t.Correct += weight
	}
}

// Merge adds the rows of another tally.
func (t *Tally) Merge(other *Tally) {
	t.Rows += other.Rows
	t.Weight += other.Weight
	t.Loss += other.Loss
	t.Correct += other.Correct
	t.Ranking.merge(&other.Ranking)
}

// MeanLoss returns the log loss or the RMSE, or 0 if the rows weigh nothing.
func (t *Tally) MeanLoss(task feature.Task) float64 {
	switch {
	case t.Weight == 0:
		return 0
	case task == feature.Regression:
		return math.Sqrt(t.Loss / t.Weight)
	}
	return t.Loss / t.Weight
}

// Metrics returns the metrics that suit the task and are defined for these rows.
func (t *Tally) Metrics(task feature.Task) map[string]float64 {
	switch {
	case t.Weight == 0:
		return map[string]float64{}
	case task == feature.Regression:
		return map[string]float64{"rmse": t.MeanLoss(task)}
	}
	metrics := map[string]float64{"log_loss": t.MeanLoss(task), "accuracy": t.Correct / t.Weight}
	if auc, ok := t.Ranking.auc(); ok {
		metrics["auc"] = auc
	}
	return metrics
}
