package metric

import (
	"math"
	"slices"

	"github.com/muster/muster/train/internal/feature"
)

// Tally holds weighted sums over scored rows. The zero value is empty.
type Tally struct {
	// Weightless counts those of the Rows that have the weight 0.
	Rows, Weightless int64
	Weight           float64
	// Loss sums the log loss, or a regression's squared error.
	Loss    float64
	Correct float64
	// The rest is for a binary task. Negative and Positive sum the weights of each class, and Predicted the probabilities.
	Negative, Positive, Predicted float64
	Ranking                       Ranking
	// Groups is filled by the caller, if the rows have groups.
	Groups Groups
}

// Add counts a row. Its scores are one logit, a logit for each class, or an estimate.
func (t *Tally) Add(task feature.Task, scores []float32, label float32, weight float64) {
	t.count(weight)
	score, correct := float64(scores[0]), false
	switch task {
	case feature.Binary:
		t.Loss += weight * (max(score, 0) - score*float64(label) + math.Log1p(math.Exp(-math.Abs(score))))
		t.Negative += weight * float64(1-label)
		t.Positive += weight * float64(label)
		t.Predicted += weight / (1 + math.Exp(-score))
		t.Ranking.add(scores[0], label == 1, weight)
		t.Ranking.bound()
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

func (t *Tally) count(weight float64) {
	t.Rows++
	if weight == 0 {
		t.Weightless++
	}
	t.Weight += weight
}

// Merge adds the rows of another tally.
func (t *Tally) Merge(other *Tally) {
	t.Rows += other.Rows
	t.Weightless += other.Weightless
	t.Weight += other.Weight
	t.Loss += other.Loss
	t.Correct += other.Correct
	t.Negative += other.Negative
	t.Positive += other.Positive
	t.Predicted += other.Predicted
	t.Ranking.merge(&other.Ranking)
	t.Ranking.bound()
	t.Groups.merge(&other.Groups)
}

func (t *Tally) compact() {
	if len(t.Ranking.Bins) > t.Ranking.limit() {
		t.Ranking.compact(t.Ranking.limit())
	}
	t.Groups.compact()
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

// Metrics returns the metrics that suit the task and are defined for these rows. [Tally.Notes] explains the others.
func (t *Tally) Metrics(task feature.Task) map[string]float64 {
	switch {
	case t.Weight == 0:
		return map[string]float64{}
	case task == feature.Regression:
		return map[string]float64{"rmse": t.MeanLoss(task)}
	}
	metrics := map[string]float64{"log_loss": t.MeanLoss(task), "accuracy": t.Correct / t.Weight}
	if t.Positive > 0 {
		metrics["calibration"] = t.Predicted / t.Positive
	}
	if t.Negative > 0 && t.Positive > 0 {
		t.Ranking.compact(t.Ranking.limit())
		metrics["auc"], _, _ = t.Ranking.auc()
		metrics["normalized_entropy"] = t.Loss / t.constantLoss()
	}
	means := t.Groups.measure()
	for name, m := range map[string]mean{"group_auc": means.auc, "ndcg_at_20": means.ndcg, "recall_at_20": means.recall} {
		if m.weight > 0 {
			metrics[name] = m.sum / m.weight
		}
	}
	return metrics
}

// constantLoss returns the summed log loss of a model that always predicts these rows' share of positives.
func (t *Tally) constantLoss() float64 {
	return t.Positive*math.Log1p(t.Negative/t.Positive) + t.Negative*math.Log1p(t.Positive/t.Negative)
}
