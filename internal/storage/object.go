package storage

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// toEnd is the length of a range that goes to the end of its object.
const toEnd = -1

// attributes describe one version of an object.
type attributes struct {
	size int64
	etag string
	// writer is the signature under writerKey, if there is one.
	writer string
}

func (a attributes) info() Info {
	sum := fnv.New64a()
	_, _ = io.WriteString(sum, a.etag)
	return Info{Size: a.size, Revision: int64(sum.Sum64())}
}

func head(ctx context.Context, op string, u URL) (found attributes, err error) {
	reply, err := request(ctx, op, u, (*s3.Client).HeadObject, &s3.HeadObjectInput{Bucket: &u.Bucket, Key: &u.Key})
	if err == nil {
		return attributes{aws.ToInt64(reply.ContentLength), aws.ToString(reply.ETag), reply.Metadata[writerKey]}, nil
	}
	if hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusForbidden) {
		// A reply to HEAD has no body, so it cannot say that a token has expired, a clock is off or requests
		// come too fast. A reply to GET says so, and the retryer then acts on it.
		err = get(ctx, op, u, 0, toEnd, func(body io.ReadCloser, got attributes) error {
			found = got
			_ = body.Close()
			return nil
		})
	}
	return found, err
}

// get starts to read a range, and gives its body to use, which owns the body unless it fails. Past the end the body is empty.
// As use runs within each of the SDK's attempts, a reply that breaks off there is retried like any other failure.
func get(ctx context.Context, op string, u URL, offset, length int64, use func(io.ReadCloser, attributes) error) error {
	input := &s3.GetObjectInput{Bucket: &u.Bucket, Key: &u.Key}
	if length != toEnd {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+max(length, 1)-1))
	} else if offset > 0 {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-", offset))
	}
	_, err := request(ctx, op, u, (*s3.Client).GetObject, input, withinAttempt(func(reply *s3.GetObjectOutput) error {
		found, err := attributesOf(reply, offset)
		if err == nil {
			err = use(reply.Body, found)
		}
		if err != nil {
			_ = reply.Body.Close()
		}
		return err
	}))
	if input.Range == nil || !hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return err
	}
	found, err := head(ctx, op, u)
	if err != nil {
		return err
	}
	if err := use(http.NoBody, found); err != nil {
		return pathError(op, u, err)
	}
	return nil
}

// withinAttempt makes the handling of a good reply a part of the attempt that brought it.
func withinAttempt(handle func(*s3.GetObjectOutput) error) func(*s3.Options) {
	step := middleware.FinalizeMiddlewareFunc("HandleObject", func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleFinalize(ctx, in)
		if err == nil {
			err = handle(out.Result.(*s3.GetObjectOutput))
		}
		return out, metadata, err
	})
	return s3.WithAPIOptions(func(stack *middleware.Stack) error { return stack.Finalize.Add(step, middleware.After) })
}

func attributesOf(reply *s3.GetObjectOutput, offset int64) (attributes, error) {
	found := attributes{etag: aws.ToString(reply.ETag), writer: reply.Metadata[writerKey]}
	if reply.ContentRange == nil && offset > 0 {
		return found, &failure{text: "the store ignores ranges"}
	}
	if reply.ContentRange == nil && reply.ContentLength != nil {
		found.size = *reply.ContentLength
		return found, nil
	}
	_, total, _ := strings.Cut(aws.ToString(reply.ContentRange), "/")
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil {
		return found, &failure{text: "the store does not give the object's size"}
	}
	found.size = size
	return found, nil
}
