package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster/cmd/internal/child"
	"github.com/muster/muster/cmd/internal/pipeline"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/versions"
	"github.com/muster/muster/job"
)

// drop is the numbers of the versions that one second's rows have led to.
type drop []int64

// recordVersions has a job follow some drops of rows, and then hides the manifests of their versions. To show those again is to
// publish them, with no trainer to take the server's cores, as when that runs on other machines.
func (s *servingSite) recordVersions(ctx context.Context, count int) ([]drop, error) {
	stream, err := pipeline.NewStream(s.dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.path("hidden", versions.Folder), 0o777); err != nil {
		return nil, err
	}
	trainer, err := s.muster("run", "--follow", "--train="+pipeline.Events, "--init-from=job", "--label=clicked", "--out=following",
		"--set=train.batch_size=1024", "--set=publish.every=500ms", "--set=publish.keep=24h", "--dashboard=off")
	if err != nil {
		return nil, err
	}
	// Entry i is the version that has the first i drops.
	var last []int64
	for i := range count + 1 {
		if i > 0 {
			if err := stream.Add(s.data.csv(s.dropRows)); err != nil {
				return nil, err
			}
		}
		version, err := s.awaitVersion(ctx, trainer, int64(i*s.dropRows))
		if err != nil {
			return nil, err
		}
		last = append(last, version)
	}
	trainer.Stop()
	return s.hideVersions(ctx, last)
}

// awaitVersion returns the latest version, once that has learned from some examples.
func (s *servingSite) awaitVersion(ctx context.Context, trainer *child.Process, examples int64) (version int64, _ error) {
	err := child.Await(ctx, fmt.Sprint("a version with ", examples, " examples"), func() bool {
		status, err := job.ReadStatus(s.path("following"))
		if err != nil || status.Following == nil || status.Following.Published == nil {
			return false
		}
		version = status.Following.Published.Version
		return status.Following.Published.Examples >= examples
	}, trainer)
	return version, err
}

func (s *servingSite) hideVersions(ctx context.Context, last []int64) ([]drop, error) {
	numbers, err := versions.List(ctx, storage.Open(s.path("following")))
	if err != nil {
		return nil, err
	}
	drops := make([]drop, len(last)-1)
	for _, number := range numbers {
		if number <= last[0] {
			continue
		}
		if err := os.Rename(s.path("following", versions.Path(number)), s.path("hidden", versions.Path(number))); err != nil {
			return nil, err
		}
		for i := range drops {
			if last[i] < number && number <= last[i+1] {
				drops[i] = append(drops[i], number)
			}
		}
	}
	return drops, nil
}

// replay publishes a drop each second, and checks that the server has moved to each one before the next.
func (s *servingSite) replay(ctx context.Context, drops []drop, server *pipeline.Server) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for _, numbers := range drops {
		for _, number := range numbers {
			if err := os.Rename(s.path("hidden", versions.Path(number)), s.path("following", versions.Path(number))); err != nil {
				return err
			}
		}
		<-ticker.C
		newest := numbers[len(numbers)-1]
		served := func() bool { return server.Serving(ctx).Version == newest }
		if err := await(ctx, fmt.Sprint("version ", newest, " to be served"), 20*time.Millisecond, served); err != nil {
			return err
		}
	}
	return nil
}
