package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/follow"
)

// samplePoll is how often a job that waits for a larger sample looks at it.
const samplePoll = 250 * time.Millisecond

// newStreamScanner returns a scanner for a stream's sample. It keeps no journal, as the sample may be another after a restart.
func newStreamScanner(c *coordinator.Coordinator) *scanner {
	scan := &scanner{c: c}
	scan.Gather, scan.Stream = scan.gather, true
	return scan
}

// scales returns the sample that scales the rows' weights. A warm start has begun without one, so it waits here for its first rows.
func (f *following) scales(ctx context.Context) (sample, error) {
	if f.data.Origin == nil || !f.data.Encoding.Weighted() {
		return f.data.Sample, nil
	}
	kept := coordinator.NewKept[sample](f.c, "train/stream-scales")
	if taken, found, err := kept.Load(); err != nil || found {
		return taken, err
	}
	listed, err := f.source.Sample(ctx)
	if err != nil {
		return sample{}, err
	}
	options := f.sampleOptions()
	options.Check = new(false)
	taken := f.data.Sample
	found, err := f.scan.Describe(ctx, listed, options, f.data.Encoding)
	if err == nil {
		taken, err = f.scan.sample(ctx, found, f.data.Encoding, f.data.Negatives)
	}
	// What is wrong with the rows shows when they are trained on.
	if err != nil && !isRefusal(explain(err)) {
		return taken, err
	}
	return taken, kept.Store(ctx, taken)
}

// awaitSample waits until the stream has enough rows to judge its columns by, and learns their encoding.
func (j Job) awaitSample(ctx context.Context, scan *scanner, source follow.Source) (*dataset.Description, *feature.Encoding, error) {
	var told string
	wait := func(what string) {
		job.Report(ctx, func(s *job.Status) { s.Waiting = what })
		if told == "" && what != "" {
			j.note("%s", what)
		}
		told = what
	}
	defer wait("")
	defer j.describeUntilStopped(ctx, source)()

	var (
		found      *dataset.Description
		enc        *feature.Encoding
		unsettled  error
		learnedOf  string
		enoughFrom time.Time
	)
	wait("waiting for the stream's first rows")
	for {
		listed, err := source.Sample(ctx)
		if err != nil {
			return nil, nil, err
		}
		if state := sampleState(ctx, listed); state != learnedOf {
			learnedOf = state
			// Waiting counts as progress, so a sample that crashes the job would be tried for ever.
			job.Report(ctx, func(s *job.Status) { s.Waiting = "" })
			found, enc, unsettled = scan.Learn(ctx, listed, j.sampleOptions())
		}
		if unsettled != nil && !mayBeSettled(unsettled) {
			return nil, nil, unsettled
		}
		if enoughFrom.IsZero() && !errors.Is(unsettled, dataset.ErrNoRows) {
			enoughFrom = time.Now().Add(j.Config.Follow.SampleWait)
		}
		switch wanted := j.Config.Follow.SampleRows; {
		case unsettled != nil:
			wait(fmt.Sprintf("waiting for more rows, as the first do not show what to learn: %v", unsettled))
		case found.Rows < wanted && time.Now().Before(enoughFrom):
			const text = "waiting up to %s for %d rows to judge the columns by; %d have come"
			wait(fmt.Sprintf(text, j.Config.Follow.SampleWait, wanted, found.Rows))
		default:
			return found, enc, nil
		}
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(samplePoll):
		}
	}
}

// sampleState returns a text that changes when a sample gains a file, or when its last file grows.
func sampleState(ctx context.Context, listed []dataset.Listed) string {
	last := listed[len(listed)-1].Path
	// A file that cannot be read is named by the scan.
	info, _ := storage.Stat(ctx, last)
	return fmt.Sprint(len(listed), last, info)
}

// sampleOptions allow any number of bad rows. They are counted and limited when they are trained on.
func (j Job) sampleOptions() dataset.Options {
	options := dataset.Options(j.Config.Data.DataOptions)
	options.MaxBadRows = math.MaxInt64
	return options
}

// mayBeSettled reports whether further rows could mend what kept an encoding from being learned.
func mayBeSettled(err error) bool {
	option, ok := errors.AsType[*dataset.OptionError](err)
	return ok && option.Unsettled || errors.Is(err, dataset.ErrNoRows)
}
