package train

import (
	"cmp"
	"slices"

	"github.com/muster/muster/train/internal/assess"
	"github.com/muster/muster/train/internal/feature"
)

const (
	curveRows, curveBytes = 200_000, 64 << 20
	// mostCurves is the number of classes that get a ROC curve each.
	mostCurves = 6
)

// Curve is a model's ROC or calibration curve for one label, from a random sample of up to 200,000 rows.
type Curve struct {
	// Kind is "roc", whose points are the false and the true positive rate, or "calibration", whose points are the mean prediction and
	// the mean outcome of each tenth of the rows. With several classes, the prediction is the likeliest one's probability.
	Kind string `json:"kind"`
	// Model is [ThisModel] or [OtherModel].
	Model string `json:"model"`
	Label string `json:"label"`
	// Class is set in a multiclass task, where each of the six commonest classes has a ROC curve against the rest.
	Class  string       `json:"class,omitempty"`
	Points [][2]float64 `json:"points"`
}

// The kinds of curve.
const (
	rocCurve         = "roc"
	calibrationCurve = "calibration"
)

// curveRow is a sampled row. The scores are this model's and then any other's.
type curveRow struct {
	labels, scores []float32
	weight         float64
}

// curves returns the curves of every head.
func (e *evaluator) curves() (curves []Curve) {
	models := []string{ThisModel, OtherModel}
	if e.other == nil {
		models = models[:1]
	}
	for h, head := range e.heads {
		rows := slices.DeleteFunc(e.drawn.Items(), func(row curveRow) bool { return feature.Missing(row.labels[h]) })
		for m, model := range models {
			add := func(kind, class string, draw func([]assess.Outcome) []assess.Point, outcome outcomeFunc) {
				outcomes := make([]assess.Outcome, len(rows))
				var p Prediction
				for i, row := range rows {
					p = predictionOf(head, head.Scores(row.scores[m*e.outputs:]), p.Probabilities)
					outcomes[i].Predicted, outcomes[i].Observed = outcome(p, row.labels[h])
					outcomes[i].Weight = row.weight
				}
				curve := Curve{Kind: kind, Model: model, Label: head.Name, Class: class}
				for _, point := range draw(outcomes) {
					curve.Points = append(curve.Points, [2]float64{point.X, point.Y})
				}
				if curve.Points != nil {
					curves = append(curves, curve)
				}
			}
			switch head.Task {
			case feature.Multiclass:
				for _, class := range commonestClasses(rows, h, len(head.Classes)) {
					add(rocCurve, head.Classes[class], assess.ROC, classOutcome(class))
				}
				add(calibrationCurve, "", assess.Calibration, likeliestOutcome)
			case feature.Binary:
				add(rocCurve, "", assess.ROC, plainOutcome)
				fallthrough
			default:
				add(calibrationCurve, "", assess.Calibration, plainOutcome)
			}
		}
	}
	return curves
}

// outcomeFunc says what a curve takes to be predicted and observed of a row.
type outcomeFunc func(p Prediction, label float32) (predicted, observed float64)

func plainOutcome(p Prediction, label float32) (predicted, observed float64) {
	return p.Value, float64(label)
}

func likeliestOutcome(p Prediction, label float32) (predicted, observed float64) {
	return classOutcome(slices.Index(p.Probabilities, p.Value))(p, label)
}

func classOutcome(class int) outcomeFunc {
	return func(p Prediction, label float32) (predicted, observed float64) {
		if int(label) == class {
			observed = 1
		}
		return p.Probabilities[class], observed
	}
}

func commonestClasses(rows []curveRow, head, count int) []int {
	weights, classes := make([]float64, count), make([]int, count)
	for _, row := range rows {
		weights[int(row.labels[head])] += row.weight
	}
	for class := range classes {
		classes[class] = class
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	return classes[:min(count, mostCurves)]
}
