package train

import (
	"context"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/saved"
)

// Publish says how a job that follows a stream hands its model to muster serve.
type Publish struct {
	Every, Keep time.Duration
}

func (p *Publish) settings() setting.Table {
	return setting.Table{
		{Key: "publish.every", To: &p.Every, Default: 5 * time.Second, Min: 100 * time.Millisecond, Max: 24 * time.Hour, Live: true,
			Help: "How often a job that follows a stream publishes a version of its model, if the weights have changed."},
		{Key: "publish.keep", To: &p.Keep, Default: 10 * time.Minute, Min: time.Second, Max: 366 * 24 * time.Hour, Live: true,
			Help: "How long a version stays in the job's folder once a later one is published."},
	}
}

// publish writes a version every publish.every, while the weights change, and a last one when ctx ends by a stop.
// It reports each version and each failure, and returns only when ctx ends or the job cannot go on.
func (f *fitting) publish(ctx context.Context, report func(latest *job.Published, failure error)) error {
	files, err := f.publishedFiles()
	if err != nil {
		return err
	}
	variables := make([]coordinator.PublishedVariable, len(f.weights))
	for i, v := range f.weights {
		frozen := v.Dense != nil && f.spec.Module != nil && f.spec.Module.Tensors[i].Frozen
		variables[i] = coordinator.PublishedVariable{Table: v.Table, Dense: v.Dense, Constant: frozen}
	}
	if f.itemTables != nil {
		variables = append(variables, coordinator.PublishedVariable{Table: &f.itemTables.Catalog})
	}
	return f.c.Publish(ctx, coordinator.Publication{
		Variables: variables, Files: files, Examples: f.counter, Warm: f.data.Origin != nil, Pace: f.publishingPace,
		Report: func(latest coordinator.Version, failure error) {
			if latest.Number == 0 {
				report(nil, failure)
				return
			}
			report(&job.Published{Version: latest.Number, At: latest.At, Examples: latest.Examples}, failure)
		},
	})
}

func (j Job) publishingPace() (every, keep time.Duration) {
	inForce := j.Config.Publish
	if j.Publish != nil {
		inForce = j.Publish()
	}
	return inForce.Every, inForce.Keep
}

// publishedFiles returns the model's description, and the values that it keeps.
func (f *fitting) publishedFiles() (files []coordinator.PublishedFile, err error) {
	description := saved.Description{Network: f.spec, Encoding: f.data.Encoding, NegativesKept: f.data.Negatives.Kept}
	if description.Values, err = f.data.valuesFiles(f.Config.Model, f.spec); err != nil {
		return nil, err
	}
	attachments, err := description.Attachments()
	for _, a := range attachments {
		files = append(files, coordinator.PublishedFile(a))
	}
	return files, err
}
