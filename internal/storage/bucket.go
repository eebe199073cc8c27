package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	gcaws "gocloud.dev/aws"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

const (
	// A connection on which nothing moves for this long is given up.
	silence = 20 * time.Second
	// partTries outlasts about as long an outage as patience does.
	partTries       = 24
	idleConnections = 64
)

// bucket is a process's way to one bucket under one set of parameters.
type bucket struct {
	// once sends each request once. uploads repeats the parts of a stream, which only it still holds.
	once, uploads *blob.Bucket
	// tries is the AWS setting max_attempts, or 0 for as many as there is time for.
	tries int
	// conditional is set once the store has been seen to honour conditions.
	conditional atomic.Bool
}

// buckets keeps connections and credentials for as long as the process lives.
var buckets struct {
	sync.Mutex
	open map[URL]*bucket
}

func bucketOf(ctx context.Context, u URL) (*bucket, error) {
	u.Key = ""
	buckets.Lock()
	defer buckets.Unlock()
	if b := buckets.open[u]; b != nil {
		return b, nil
	}
	b, err := dial(ctx, u)
	if err != nil {
		return nil, err
	}
	if buckets.open == nil {
		buckets.open = map[URL]*bucket{}
	}
	buckets.open[u] = b
	return b, nil
}

// dial reads the settings. It sends nothing.
func dial(ctx context.Context, u URL) (*bucket, error) {
	settings, err := u.settings()
	if err != nil {
		return nil, err
	}
	take := func(name string) string {
		defer settings.Del(name)
		return settings.Get(name)
	}
	endpoint, style := take("endpoint"), take("use_path_style")
	options := &s3blob.Options{EncryptionType: types.ServerSideEncryption(take("ssetype")), KMSEncryptionID: take("kmskeyid")}
	if known := options.EncryptionType.Values(); options.EncryptionType != "" && !slices.Contains(known, options.EncryptionType) {
		return nil, fmt.Errorf("ssetype must be one of %v", known)
	}
	config, err := gcaws.V2ConfigFromURLParams(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be used: %w", err)
	}
	options.RequestChecksumCalculation = config.RequestChecksumCalculation
	base := s3.NewFromConfig(config).Options()
	if endpoint = cmp.Or(endpoint, aws.ToString(base.BaseEndpoint)); endpoint != "" {
		if err := checkEndpoint(endpoint); err != nil {
			return nil, err
		}
		base.BaseEndpoint, base.UsePathStyle = &endpoint, true
	}
	if style != "" {
		if base.UsePathStyle, err = strconv.ParseBool(style); err != nil {
			return nil, errors.New("use_path_style must be true or false")
		}
	}
	base.Region, base.Logger, base.RetryMaxAttempts = cmp.Or(base.Region, "us-east-1"), logging.Nop{}, 0
	// Some stores send a whole object's checksum with a range of it.
	base.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	if base.Credentials != nil {
		base.Credentials = &discreet{provider: base.Credentials}
	}
	if client, ok := base.HTTPClient.(*awshttp.BuildableClient); ok {
		base.HTTPClient = client.WithTransportOptions(bound)
	}
	b := &bucket{tries: maxAttempts(ctx, config)}
	base.Retryer = aws.NopRetryer{}
	if b.once, err = s3blob.OpenBucket(ctx, s3.New(base), u.Bucket, options); err != nil {
		return nil, err
	}
	base.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff, o.RateLimiter = cmp.Or(b.tries, partTries), slowestRetry, ratelimit.None
	})
	b.uploads, err = s3blob.OpenBucket(ctx, s3.New(base), u.Bucket, options)
	return b, err
}

// maxAttempts asks the sources themselves, as the SDK passes the setting over once gocloud.dev has chosen a retryer.
func maxAttempts(ctx context.Context, config aws.Config) int {
	for _, source := range config.ConfigSources {
		if source, ok := source.(interface {
			GetRetryMaxAttempts(context.Context) (int, bool, error)
		}); ok {
			if tries, set, _ := source.GetRetryMaxAttempts(ctx); set {
				return tries
			}
		}
	}
	return 0
}

func bound(t *http.Transport) {
	t.MaxIdleConnsPerHost, t.IdleConnTimeout = idleConnections, silence/2
	t.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: silence}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn}, nil
	}
}

// watchedConn bounds silence and not a request, whose length depends on the link. Writing also extends the wait for the reply.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}

// discreet replaces a provider's errors, which may quote what a credential process has printed.
type discreet struct {
	provider aws.CredentialsProvider
	worked   atomic.Bool
}

func (d *discreet) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := d.provider.Retrieve(ctx)
	if err == nil {
		d.worked.Store(true)
		return found, nil
	}
	text := "no AWS credentials could be had: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role"
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		text += " (" + word(refusal.ErrorCode()) + ")"
	}
	return found, &failure{text: text, passing: d.worked.Load() || ctx.Err() != nil}
}
