package train

import (
	"context"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

// Publish says how a job that follows a stream hands its model to muster serve.
type Publish struct{}

func (p *Publish) settings() setting.Table { return nil }

// publish writes a version every publish.every, while the weights change, and a last one when ctx ends by a stop.
// It reports each version and each failure, and returns only when ctx ends or the job cannot go on.
func (f *fitting) publish(ctx context.Context, report func(latest *job.Published, failure error)) error {
	<-ctx.Done() // SKELETON
	return ctx.Err()
}
