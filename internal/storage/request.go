package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// brief is how long a request may take where a person or an exit waits for it.
	brief                    = 10 * time.Second
	firstRetry, slowestRetry = 50 * time.Millisecond, 5 * time.Second
)

// patience is how long a request that keeps failing is repeated. Only tests change it.
var patience = 2 * time.Minute

// Briefly bounds operations that should report an outage rather than sit it out.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, brief)
}

var standardRetryer = retry.NewStandard(func(o *retry.StandardOptions) {
	// The SDK's default is a bucket of 100 retries for the whole client, which an outage would empty long before patience ends.
	o.RateLimiter = ratelimit.None
	o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
		longest := min(firstRetry<<min(attempt, 10), slowestRetry)
		return longest/2 + rand.N(longest/2), nil
	})
})

// retryer is the SDK's standard retryer for one request. It bounds the attempts by time, and renews credentials that are refused.
type retryer struct {
	*retry.Standard
	bucket *bucket
	ctx    context.Context
	// giveUp is set at the first failure.
	giveUp  time.Time
	renewed bool
	// last is the latest failure that the end of ctx did not cause, and transient says whether a retry may succeed.
	last      *failure
	transient bool
}

// MaxAttempts is 0 for no limit.
func (r *retryer) MaxAttempts() int { return r.bucket.maxAttempts }

// IsErrorRetryable is called by the SDK once after each attempt that fails.
func (r *retryer) IsErrorRetryable(err error) bool {
	if r.ctx.Err() != nil {
		return false
	}
	if r.giveUp.IsZero() {
		r.giveUp = time.Now().Add(patience)
	}
	r.last = explain(err)
	r.transient = r.last.transient || r.last.status != 0 && r.Standard.IsErrorRetryable(err)
	again := r.transient
	// If new credentials are refused too, the refusal is final, unless it says that they have expired.
	if r.last.refusesCredentials() && r.bucket.credentials != nil && (r.transient || !r.renewed) {
		r.bucket.credentials.Invalidate()
		r.renewed = true
		again = true
	}
	return again && time.Now().Before(r.giveUp)
}

// request makes one call of the SDK about u. Its error is an *fs.PathError, which has the reason
// fault.StorageOutage if the call was given up for want of time or of attempts.
func request[In, Out any](
	ctx context.Context, op string, u URL,
	method func(*s3.Client, context.Context, *In, ...func(*s3.Options)) (*Out, error), input *In, options ...func(*s3.Options),
) (*Out, error) {
	b, err := bucketOf(ctx, u)
	if err != nil {
		return nil, err
	}
	r := &retryer{Standard: standardRetryer, bucket: b, ctx: ctx}
	output, err := method(b.client, ctx, input, append(options, func(o *s3.Options) { o.Retryer = r })...)
	switch {
	case err == nil:
		return output, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, pathError(op, u, ctx.Err())
	case r.transient:
		return nil, pathError(op, u, outage(r.last))
	case ctx.Err() != nil:
		return nil, pathError(op, u, outage(&failure{text: "the store has not answered in time"}))
	}
	return nil, pathError(op, u, explain(err))
}
