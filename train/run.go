package train

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/saved"
)

// Run trains the model, scores it and writes it. In a folder that it has run in before, it resumes.
// With Data.Follow it publishes versions of the model as it trains, and returns only when ctx ends or the job fails.
func (j Job) Run(ctx context.Context, c *coordinator.Coordinator) error {
	if j.Out = cmp.Or(j.Out, job.Folder(ctx)); j.Out == "" {
		return setting.Invalid("name the job's folder, in which the model is written")
	}
	j.report = func(p Progress, training *job.Training) {
		job.Report(ctx, func(s *job.Status) {
			s.Progress.ExamplesTotal, s.Progress.ExamplesApplied = p.Total, p.Applied
			s.Training = training
		})
	}
	// Whoever has forgotten --follow hears so before any scan.
	if unused := j.Config.unusedByFollowing(); len(unused) > 0 {
		return unused[0].Err()
	}
	if resumed := c.Resumed(); resumed != "" {
		j.note("%s", resumed)
	}
	if j.Config.Data.Follow {
		return j.follow(ctx, c)
	}
	data, err := j.prepareFit(ctx, c)
	if err != nil {
		return err
	}
	job.Report(ctx, func(s *job.Status) { s.Progress.BadRows = data.badRows() })
	if err := j.keepValues(ctx, c, data, j.Config.Model); err != nil {
		return err
	}
	f, err := j.fit(ctx, c, data)
	if err != nil {
		return err
	}
	f.beginCheckpoint(ctx)
	defer f.checkpoint.Wait()
	result := Result{Model: j.modelFolder(), Epochs: f.epochs, BestEpoch: f.bestEpoch, Examples: f.examples, HeldOut: f.heldOut}
	result.HeldOutRows = data.validatedOn().Rows()
	if result.Test, err = f.test(ctx); err != nil {
		return err
	}
	result.HeldOutNotes, result.TestNotes = f.state.HeldOutNotes, f.testNotes
	if err := f.export(ctx, j.Out, saved.Folder, j.replacing(c, data)); err != nil {
		return err
	}
	if err := j.finish(ctx, c, data); err != nil {
		return err
	}
	job.Report(ctx, func(s *job.Status) { s.Metrics, s.MetricNotes = result.Test, result.TestNotes })
	if j.Observer.Finished != nil {
		j.Observer.Finished(result)
	}
	return nil
}

func (j Job) note(format string, args ...any) {
	if j.Observer.Note != nil {
		j.Observer.Note(fmt.Sprintf(format, args...))
	}
}
