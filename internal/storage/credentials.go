package storage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
)

const (
	// expiryWindow is how long before their expiry credentials are renewed.
	expiryWindow = 5 * time.Minute
	// renewAgain is how long credentials that are due stay in use before the next try to renew them.
	renewAgain = 30 * time.Second
)

// credentialSource feeds the SDK's credential cache. It loads the AWS settings anew each time, because
// the SDK reads the shared files only as it loads them, and other programs rewrite the keys in those.
type credentialSource struct {
	options []func(*config.LoadOptions) error
	// worked is set once there have been credentials. A failure after that is taken to be transient.
	worked atomic.Bool
}

func newCredentialCache(options []func(*config.LoadOptions) error) *aws.CredentialsCache {
	return aws.NewCredentialsCache(&credentialSource{options: options}, func(o *aws.CredentialsCacheOptions) {
		o.ExpiryWindow = expiryWindow
	})
}

// Retrieve implements aws.CredentialsProvider.
func (s *credentialSource) Retrieve(ctx context.Context) (aws.Credentials, error) {
	settings, err := config.LoadDefaultConfig(ctx, s.options...)
	if err != nil {
		return aws.Credentials{}, s.explain(err)
	}
	found, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, s.explain(err)
	}
	s.worked.Store(true)
	return found, nil
}

// explain replaces a provider's error, which may quote a token or what a credential process has printed.
func (s *credentialSource) explain(err error) *failure {
	f := &failure{
		text: "no AWS credentials could be had: " +
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role",
		transient: s.worked.Load(),
	}
	// A machine that has no metadata service cannot be told from one whose service is away.
	if service := failedService(err); service != "" && service != imds.ServiceID {
		f.text = "no AWS credentials could be had from " + service
		f.transient = f.transient || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		f.text += " (" + word(refusal.ErrorCode()) + ")"
	}
	return f
}

// failedService names the service whose call has failed, if any. One call may wrap another, as when a role is assumed.
func failedService(err error) (service string) {
	for {
		call, ok := errors.AsType[*smithy.OperationError](err)
		if !ok {
			return service
		}
		service, err = call.ServiceID, call.Err
	}
}

// HandleFailToRefresh keeps credentials that the store has not refused, so that an outage of their source alone stops nothing.
func (s *credentialSource) HandleFailToRefresh(_ context.Context, old aws.Credentials, err error) (aws.Credentials, error) {
	if !old.HasKeys() {
		return aws.Credentials{}, err
	}
	return old, nil
}

// AdjustExpiresBy applies the expiry window. It leaves at least half of the remaining time, so that short-lived credentials are not
// fetched again for every request.
func (s *credentialSource) AdjustExpiresBy(found aws.Credentials, by time.Duration) (aws.Credentials, error) {
	if left := time.Until(found.Expires); left > 0 {
		found.Expires = found.Expires.Add(max(by, -left/2))
	} else {
		// They could not be renewed, or this machine's clock is fast. The store will say if they have expired.
		found.Expires = time.Now().Add(renewAgain)
	}
	return found, nil
}
