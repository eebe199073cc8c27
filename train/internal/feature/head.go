package feature

import (
	"errors"
	"fmt"
	"slices"
)

// MultiLabel is the task of an encoding that has several heads, each with a task of its own.
const MultiLabel Task = "multi_label"

// Head is one label that a model predicts. Its fields mean what those of an [Encoding] with one label do.
type Head struct {
	Name string `json:"name"`
	// Column is an index into Encoding.Columns.
	Column          int      `json:"column"`
	Task            Task     `json:"task"`
	Classes         []string `json:"classes,omitempty"`
	Rest            bool     `json:"rest,omitempty"`
	TargetMean      float64  `json:"target_mean,omitempty"`
	TargetDeviation float64  `json:"target_deviation,omitempty"`
	// FirstScore is where the head's scores begin among those of a row.
	FirstScore int `json:"first_score"`
	// ConstantLoss is the log loss or the mean squared error of the best constant guess, in the training data.
	// It makes the losses of several heads comparable, and is 0 in an only head.
	ConstantLoss float64 `json:"constant_loss,omitempty"`
}

// Heads returns what the model predicts, in the order of a row's labels and scores.
func (e *Encoding) Heads() []Head {
	if !slices.Contains([]Task{Binary, Multiclass, Regression, Retrieval}, e.Task) {
		return e.Labels
	}
	only := Head{
		Column: e.target(), Task: e.Task, Classes: e.Classes, Rest: e.Rest,
		TargetMean: e.TargetMean, TargetDeviation: e.TargetDeviation,
	}
	if only.Column >= 0 {
		only.Name = e.Columns[only.Column].Name
	}
	return []Head{only}
}

// Outputs returns the number of scores for a row.
func (e *Encoding) Outputs() int {
	if e.Task != MultiLabel {
		return Head{Task: e.Task, Classes: e.Classes}.Outputs()
	}
	last := e.Labels[len(e.Labels)-1]
	return last.FirstScore + last.Outputs()
}

// Outputs returns the number of the head's scores for a row.
func (h Head) Outputs() int {
	if h.Task == Multiclass {
		return len(h.Classes)
	}
	return 1
}

// Scores returns the head's part of a row's scores.
func (h Head) Scores(row []float32) []float32 { return row[h.FirstScore:][:h.Outputs()] }

// TargetUnit returns what a regression's target is divided by.
func (h Head) TargetUnit() float64 {
	if h.TargetDeviation > 0 {
		return h.TargetDeviation
	}
	return 1
}

// checkHeads checks the tasks of an encoding that was loaded from a file.
func (e *Encoding) checkHeads() error {
	several := e.Task == MultiLabel
	if several && len(e.Labels) < 2 || !several && len(e.Labels) > 0 || len(e.Heads()) == 0 {
		return fmt.Errorf("task %q with %d labels", e.Task, len(e.Labels))
	}
	if e.Task == Retrieval {
		return e.checkPair()
	}
	scores := 0
	for _, h := range e.Heads() {
		classes := len(h.Classes)
		switch {
		case h.Task == Binary && classes == 2, h.Task == Multiclass && classes >= 2, h.Task == Regression:
		default:
			return fmt.Errorf("task %q with %d classes", h.Task, classes)
		}
		if h.Column < 0 || h.Column >= len(e.Columns) || e.Columns[h.Column].Role != RoleLabel {
			return errors.New("no column is the label")
		}
		if h.FirstScore != scores || several && h.ConstantLoss <= 0 {
			return fmt.Errorf("label %q has a bad first score or constant loss", h.Name)
		}
		scores += h.Outputs()
	}
	return nil
}

// sameHeads reports whether two encodings accept the same labels.
func (e *Encoding) sameHeads(other *Encoding) bool {
	return slices.EqualFunc(e.Heads(), other.Heads(), func(a, b Head) bool {
		return a.Task == b.Task && slices.Equal(a.Classes, b.Classes)
	})
}

// Missing reports whether a row's label stands for none.
func Missing(label float32) bool { return label != label }

// Label returns the label that row i has for a head.
func (r *Rows) Label(i, head int) float32 { return r.Labels[i*(len(r.Labels)/r.Len())+head] }

// Weight returns the weight of row i.
func (r *Rows) Weight(i int) float64 {
	if r.Weights == nil {
		return 1
	}
	return float64(r.Weights[i])
}
