package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
)

const (
	// A connection on which nothing moves for this long is given up.
	silence         = 20 * time.Second
	idleConnections = 64
	defaultRegion   = "us-east-1"
)

// bucket is a process's client for one bucket under one set of URL parameters.
type bucket struct {
	client *s3.Client
	// credentials is nil if requests are not signed.
	credentials *aws.CredentialsCache
	// maxAttempts is the AWS setting max_attempts, or 0 for as many as there is time for.
	maxAttempts int
	// These apply to what is written. Each may be empty.
	encryption types.ServerSideEncryption
	kmsKey     *string
	checksum   types.ChecksumAlgorithm
	// conditional is set once the store has been seen to honour conditions.
	conditional atomic.Bool
}

// buckets keeps connections and credentials for as long as the process lives.
var buckets struct {
	sync.Mutex
	open map[URL]*bucket
}

func bucketOf(ctx context.Context, u URL) (*bucket, error) {
	if err := Check(u.String()); err != nil {
		return nil, err
	}
	root := URL{Bucket: u.Bucket, Query: u.Query}
	buckets.Lock()
	defer buckets.Unlock()
	if b := buckets.open[root]; b != nil {
		return b, nil
	}
	b, err := newBucket(ctx, root)
	if err != nil {
		return nil, pathError("open", u, err)
	}
	if buckets.open == nil {
		buckets.open = map[URL]*bucket{}
	}
	buckets.open[root] = b
	return b, nil
}

// newBucket reads the settings. It sends nothing.
func newBucket(ctx context.Context, u URL) (*bucket, error) {
	params, err := u.settings()
	if err != nil {
		return nil, err
	}
	b := &bucket{encryption: types.ServerSideEncryption(params.Get("ssetype"))}
	if known := b.encryption.Values(); b.encryption != "" && !slices.Contains(known, b.encryption) {
		return nil, fmt.Errorf("ssetype must be one of %v", known)
	}
	if key := params.Get("kmskeyid"); key != "" {
		b.kmsKey = &key
	}
	anonymous, err := boolParameter(params, "anonymous", false)
	if err != nil {
		return nil, err
	}
	// The clients that fetch credentials, such as that of STS, get these options too.
	load := []func(*config.LoadOptions) error{
		config.WithRegion(params.Get("region")),
		config.WithDefaultRegion(defaultRegion),
		config.WithSharedConfigProfile(params.Get("profile")),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(bound)),
	}
	settings, err := config.LoadDefaultConfig(ctx, append(load, config.WithCredentialsProvider(aws.AnonymousCredentials{}))...)
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be used: %w", err)
	}
	b.maxAttempts = settings.RetryMaxAttempts
	if settings.RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired {
		b.checksum = types.ChecksumAlgorithmCrc32
	}
	options, err := clientOptions(settings, params)
	if err != nil {
		return nil, err
	}
	if !anonymous {
		b.credentials = newCredentialCache(load)
		options.Credentials = b.credentials
	}
	b.client = s3.New(options)
	return b, nil
}

func clientOptions(settings aws.Config, params url.Values) (s3.Options, error) {
	options := s3.NewFromConfig(settings).Options()
	endpoint := cmp.Or(params.Get("endpoint"), aws.ToString(options.BaseEndpoint))
	if endpoint != "" {
		if err := checkEndpoint(endpoint); err != nil {
			return options, err
		}
		options.BaseEndpoint = &endpoint
	}
	// Each request brings its own retryer.
	options.Retryer = aws.NopRetryer{}
	options.RetryMaxAttempts = 0
	// Some stores send a whole object's checksum with a range of it.
	options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	options.APIOptions = append(options.APIOptions, leaveEncodingUnsigned)
	if client, ok := options.HTTPClient.(*awshttp.BuildableClient); ok {
		// Under AWS_DEFAULTS_MODE the SDK has put in a dialer of its own.
		options.HTTPClient = client.WithTransportOptions(bound)
	}
	var err error
	options.UsePathStyle, err = boolParameter(params, "use_path_style", endpoint != "")
	return options, err
}

func boolParameter(params url.Values, name string, unset bool) (bool, error) {
	if params.Get(name) == "" {
		return unset, nil
	}
	value, err := strconv.ParseBool(params.Get(name))
	if err != nil {
		return false, errors.New(name + " must be true or false")
	}
	return value, nil
}

// leaveEncodingUnsigned has Accept-Encoding set after a request is signed.
// Google's front end, like some proxies, changes that header before the signature is checked.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	setHeader, err := stack.Finalize.Remove("DisableAcceptEncodingGzip")
	if err != nil {
		return err
	}
	return stack.Finalize.Insert(setHeader, "Signing", middleware.After)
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

// watchedConn limits how long a connection may be silent. It does not limit a whole request, whose duration depends on the link. A write
// also extends the wait for the reply.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}
