package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/launch/setting"
)

const (
	// reasonLost is stored in status.json, so it never changes.
	reasonLost = "records_lost"
	// patience is how long a failure must last to count as one. A change of leader, or one dead broker among several, takes less.
	patience = 2 * time.Second
)

// outlast runs try until it succeeds, and tells failing why it does not, once that has lasted a while.
// It gives up on a [fault.Error] at once, and on wrong settings once they have seemed wrong for as long.
func (t *topic) outlast(ctx context.Context, newJob bool, failing func(why string), try func() error) error {
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	var failingSince, wrongSince time.Time
	return backoff.Retry(func() error {
		err := try()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return backoff.Permanent(ctx.Err())
		case is[*fault.Error](err), errors.Is(err, kgo.ErrClientClosed):
			return backoff.Permanent(err)
		case errors.Is(err, kgo.ErrMaxDecompress):
			return backoff.Permanent(t.unreadable("a batch of records is larger than the limit of %d MiB", batchBytes>>20))
		}
		now, wrong := time.Now(), t.wrongSettings(err, newJob)
		failingSince, wrongSince = cmp.Or(failingSince, now), cmp.Or(wrongSince, now)
		switch {
		case wrong != nil && now.Sub(wrongSince) >= patience:
			return backoff.Permanent(wrong)
		case wrong != nil:
			return err
		case now.Sub(failingSince) >= patience:
			failing(explain(t.name, err))
		}
		wrongSince = time.Time{}
		return err
	}, backoff.WithContext(pauses, ctx))
}

// wrongSettings returns the error to end a job with, if a failure points to its settings and not to an outage. That is so for a refusal of
// a process that has never been let in. For a job that has begun, a missing topic or a closed connection may be a cluster that is starting.
func (t *topic) wrongSettings(err error, newJob bool) error {
	switch why := explain(t.name, err); {
	case t.reached.Load():
		return nil
	case refusal(err) != "":
		return setting.Invalid("%s", why)
	case newJob && hungUp(err):
		return setting.Invalid("%s; check that kafka.tls, kafka.cert_file and kafka.sasl fit the broker's listener", why)
	case newJob && errors.Is(err, kerr.UnknownTopicOrPartition):
		return fault.Because(fault.BadData, codes.NotFound, "%s", why)
	}
	return nil
}

func (t *topic) unreadable(format string, args ...any) error {
	return fault.Because(fault.BadData, codes.FailedPrecondition, "the topic %s cannot be read: %s", t.name, fmt.Sprintf(format, args...))
}

// lost ends a job that can no longer count every event.
func lost(what string) error {
	return fault.Because(reasonLost, codes.OutOfRange,
		"%s. To go on without those records, resume with --set kafka.lost_records=skip", what)
}

func (t *topic) overtaken(partition int32, needed, start int64) string {
	return fmt.Sprintf("retention has overtaken the job, or records were deleted: it needs offset %d of partition %d of %s, "+
		"which now starts at %d", needed, partition, t.name, start)
}

func (t *topic) truncated(partition int32, known, end int64) string {
	return fmt.Sprintf(
		"partition %d of %s was truncated: it had records up to offset %d, and now ends at %d",
		partition,
		t.name,
		known,
		end,
	)
}

func (t *topic) rewritten(partition int32, offset int64) string {
	return fmt.Sprintf("partition %d of %s was truncated and written again: it has other records before offset %d than it had",
		partition, t.name, offset)
}

func (t *topic) remade() string {
	return fmt.Sprintf("the topic %s was deleted and made again, or the brokers are those of another cluster", t.name)
}
