package torch

import (
	"context"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/python"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

// Step is a batch to train on.
type Step struct {
	Rows *feature.Rows
	// Candidates is nil outside retrieval.
	Candidates *Candidates
	Objective  model.Objective
	// Seed starts the random generators.
	Seed uint32
	// Share multiplies the gradient of the batch's mean loss.
	Share float32
}

// Gradients is what a step has computed. It lasts until the next call.
type Gradients struct {
	// Loss and Weight are as [model.Model.Gradient] returns them.
	Loss, Weight float64
	// Stepped lists the parameters whose Grad is set. Changed lists the buffers and frozen parameters whose Value the module has changed.
	Stepped, Changed []int
	// Rows has the gradients of each read of a table that got any.
	Rows []TableRows
}

// Train runs the module forward and backward, in training mode.
func (s *Session) Train(ctx context.Context, step Step, read Reader) (g Gradients, err error) {
	memory := s.child.Memory
	defer memory.Release(memory.Mark())
	c, err := s.newCall(step.Rows)
	if err != nil {
		return g, err
	}
	c.Seed, c.Share, c.Offset = step.Seed, step.Share, s.model.Offset()+step.Objective.Shift
	labels, weights, weight := s.model.LoadTargets(step.Rows, step.Objective)
	if c.Batch.Labels, err = python.Share(memory, labels); err != nil {
		return g, err
	}
	if c.Batch.Weights, err = python.Share(memory, weights); err != nil {
		return g, err
	}
	if c.Candidates, err = step.Candidates.share(memory, s.batch); err != nil {
		return g, err
	}
	var answer struct {
		Stepped, Changed []int
		Rows             []sharedRows
		Loss             float64
		// Scores are set if the loss is the module's own, as the node has then not seen them.
		Scores *python.Span
	}
	err = s.run(ctx, "train", c, &answer, read, func(scores []float32) {
		var gradient []float32
		g.Loss, gradient = s.model.LossFrom(scores, step.Objective.Shift, weight)
		kernel.Scale(scores, gradient, step.Share/float32(step.Rows.Len()))
	})
	if err != nil {
		return g, err
	}
	if answer.Scores != nil {
		scores, err := python.View[float32](memory, *answer.Scores)
		if err != nil {
			return g, err
		}
		s.model.NoteScores(scores, step.Objective.Shift)
	}
	g.Weight, g.Stepped, g.Changed = weight, answer.Stepped, answer.Changed
	if s.module.OwnLoss {
		g.Loss, g.Weight = answer.Loss*float64(step.Rows.Len()), float64(step.Rows.Len())
	} else if step.Candidates != nil {
		g.Loss = answer.Loss * float64(step.Rows.Len())
	}
	g.Rows = make([]TableRows, len(answer.Rows))
	for i, shared := range answer.Rows {
		if g.Rows[i], err = s.view(shared); err != nil {
			return g, err
		}
	}
	return g, nil
}
