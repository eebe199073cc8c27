package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
	"github.com/cenkalti/backoff/v4"
)

const (
	// patience is how long an operation is tried again, and brief how long where a person or an exit waits for it.
	patience, brief          = 2 * time.Minute, 10 * time.Second
	firstRetry, slowestRetry = 50 * time.Millisecond, 5 * time.Second
)

// Briefly bounds operations that should report an outage rather than sit it out.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, brief)
}

// failure is an error of S3 in this package's words. It keeps no cause: a store's own text may repeat
// a credential, and a reader would take a broken connection's EOF for the end of the file.
type failure struct {
	text string
	// status is that of the reply, if there was one.
	status int
	// passing says that another try may succeed.
	passing bool
	is      error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.is }

var (
	errMissing   = &failure{text: "no such object", status: http.StatusNotFound, is: fs.ErrNotExist}
	errContended = &failure{text: "others keep writing it, or the store refuses conditions that hold", passing: true}
	plainWord    = regexp.MustCompile(`^[\w .-]{1,48}$`)
)

func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "unknown"
}

func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.HTTPStatusCode() >= http.StatusMultipleChoices {
		return explainReply(reply)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return &failure{text: "the store answered " + word(refusal.ErrorCode()), passing: true}
	}
	cause := "its reply makes no sense"
	if request, ok := errors.AsType[*url.Error](err); ok {
		cause = request.Err.Error()
	} else if link, ok := errors.AsType[net.Error](err); ok {
		cause = link.Error()
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		cause = "its reply broke off"
	}
	return &failure{text: "the store cannot be reached: " + cause, passing: true}
}

func explainReply(reply *awshttp.ResponseError) *failure {
	status := reply.HTTPStatusCode()
	code := http.StatusText(status)
	if refusal, ok := errors.AsType[smithy.APIError](reply); ok {
		code = word(refusal.ErrorCode())
	}
	f := &failure{text: fmt.Sprintf("the store answered %d %s", status, code), status: status}
	switch region := reply.Response.Header.Get("X-Amz-Bucket-Region"); {
	case code == "NoSuchBucket":
		// This must not pass for a missing file, which would condemn a checkpoint.
		f.text = "the bucket does not exist"
	case code == "NoSuchKey", code == "NotFound" && reply.Response.Request.Method == http.MethodHead:
		return errMissing
	case region != "" && (status == http.StatusMovedPermanently || status == http.StatusBadRequest):
		f.text += ": the bucket is in the region " + word(region) + ", which AWS_REGION or ?region= must name"
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		f.text += ": check the AWS credentials and what they may do"
	default:
		f.passing = status >= http.StatusInternalServerError && status != http.StatusNotImplemented || code == "RequestTimeout" ||
			status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusConflict
	}
	return f
}

func hasStatus(err error, status int) bool { return err != nil && explain(err).status == status }

// persist repeats an operation on an object while its failures may pass. Its error is an *fs.PathError.
func persist(ctx context.Context, op string, u URL, try func(*bucket) error) error {
	if err := Check(u.String()); err != nil {
		return err
	}
	b, err := bucketOf(ctx, u)
	if err != nil {
		return &fs.PathError{Op: op, Path: u.String(), Err: err}
	}
	var pace backoff.BackOff = backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(firstRetry), backoff.WithMaxInterval(slowestRetry), backoff.WithMaxElapsedTime(patience))
	if b.tries > 0 {
		pace = backoff.WithMaxRetries(pace, uint64(b.tries-1))
	}
	// When time runs out, the last real failure says more than that.
	last := &failure{text: "the store has not answered in time"}
	if backoff.Retry(func() error {
		err := try(b)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if last = explain(err); !last.passing {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(pace, ctx)) == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return &fs.PathError{Op: op, Path: u.String(), Err: ctx.Err()}
	}
	return &fs.PathError{Op: op, Path: u.String(), Err: last}
}
