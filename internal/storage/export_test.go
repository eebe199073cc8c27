package storage

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

// ForgetBuckets has the settings read again, as in a new process, now and when the test ends.
func ForgetBuckets(t *testing.T) {
	forget := func() {
		buckets.Lock()
		defer buckets.Unlock()
		buckets.open = nil
	}
	forget()
	t.Cleanup(forget)
}

func SetPatience(t *testing.T, d time.Duration) {
	was := patience
	patience = d
	t.Cleanup(func() { patience = was })
}

func SetPartBytes(t *testing.T, size func(before int) int) {
	was := partBytes
	partBytes = size
	t.Cleanup(func() { partBytes = was })
}

func PartBytes(before int) int { return partBytes(before) }

// NewCredentialCache returns the cache that a bucket would have, fed by a provider of the test's.
func NewCredentialCache(provider aws.CredentialsProviderFunc) *aws.CredentialsCache {
	return newCredentialCache([]func(*config.LoadOptions) error{config.WithCredentialsProvider(provider)})
}
