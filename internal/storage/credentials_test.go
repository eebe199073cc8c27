package storage_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
)

// withRole is behind for a process that has a web identity and no region.
func withRole(t *testing.T) (sts *s3test.STS, location string) {
	t.Helper()
	sts = s3test.NewSTS(t)
	location = behind(t, sts.Guard)
	for name, value := range sts.Env {
		t.Setenv(name, value)
	}
	return sts, location
}

// setting points a variable at a new file, and returns a function that rewrites the file.
func setting(t *testing.T, variable string) (path string, rewrite func(format string, args ...any)) {
	path = filepath.Join(t.TempDir(), "file")
	t.Setenv(variable, path)
	return path, func(format string, args ...any) {
		if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
			t.Error(err)
		}
	}
}

const keysFile = "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\naws_session_token = %s\n"

func TestCredentialsThatAreRefusedEarlyAreRenewed(t *testing.T) {
	// Each source returns what it does when the old credentials end.
	for name, source := range map[string]func(*testing.T, *s3test.STS) (renew func()){
		"a web identity": func(*testing.T, *s3test.STS) func() { return func() {} },
		"an assumed role": func(t *testing.T, sts *s3test.STS) func() {
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
			_, rewrite := setting(t, "AWS_CONFIG_FILE")
			rewrite("[default]\nrole_arn = %s\nsource_profile = keys\n[profile keys]\naws_access_key_id = a\naws_secret_access_key = b\n",
				sts.Env["AWS_ROLE_ARN"])
			return func() {}
		},
		"the shared file": func(t *testing.T, sts *s3test.STS) func() {
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
			_, rewrite := setting(t, "AWS_SHARED_CREDENTIALS_FILE")
			return func() { rewrite(keysFile, "a", "b", sts.NewToken()) }
		},
		"a process": func(t *testing.T, sts *s3test.STS) func() {
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
			_, configure := setting(t, "AWS_CONFIG_FILE")
			configure("[default]\ncredential_process = cat \"$OUTPUT\"\n")
			_, rewrite := setting(t, "OUTPUT")
			return func() {
				rewrite(`{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": %q}`, sts.NewToken())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			sts, location := withRole(t)
			renew := source(t, sts)
			var operations int64
			wantEveryOperationToWork(t, location, func() {
				operations++
				sts.Expire()
				renew()
			})
			if sts.Issued.Load() != operations {
				t.Errorf("%d rollovers took %d tokens", operations, sts.Issued.Load())
			}
		})
	}
}

func TestKeysThatAreRotatedInTheSharedFileAreFound(t *testing.T) {
	var current atomic.Value
	location := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if !strings.Contains(r.Header.Get("Authorization"), fmt.Sprintf("Credential=%s/", current.Load())) {
			s3test.Refuse(w, r, http.StatusForbidden, "InvalidAccessKeyId")
		}
	})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, rewrite := setting(t, "AWS_SHARED_CREDENTIALS_FILE")
	for _, key := range []string{"first", "second"} {
		current.Store(key)
		rewrite(keysFile, key, "secret", "")
		testkit.NoError(t, storage.Open(location).Delete(t.Context(), "file"))
	}
}

func TestCredentialsThatStayExpiredAreAnOutage(t *testing.T) {
	location := behind(t, s3test.NewSTS(t).Guard)
	t.Setenv("AWS_MAX_ATTEMPTS", "3")
	_, err := storage.Stat(t.Context(), location)
	wantOutage(t, "stat", err, "credentials have expired")
}

func TestAnOutageOfSTSIsToldFromItsRefusal(t *testing.T) {
	sts, location := withRole(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	sts.Status.Store(http.StatusServiceUnavailable)
	_, err := storage.Stat(t.Context(), location)
	wantOutage(t, "stat", err, "from STS")

	sts.Status.Store(http.StatusForbidden)
	_, err = storage.Stat(t.Context(), location)
	if fault.Restartable(err) || !strings.Contains(fmt.Sprint(err), "from STS (Refused)") {
		t.Errorf("got %v", err)
	}
	wantDiscreet(t, fmt.Sprint(err))
}

func TestCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	s3test.Folder(t)
	for life, window := range map[time.Duration]time.Duration{time.Hour: 5 * time.Minute, 4 * time.Minute: time.Minute} {
		expiry, fetched := time.Now().Add(life), 0
		cache := storage.NewCredentialCache(func(context.Context) (aws.Credentials, error) {
			fetched++
			return aws.Credentials{AccessKeyID: "a", SecretAccessKey: "b", CanExpire: true, Expires: expiry}, nil
		})
		for range 2 {
			found, err := cache.Retrieve(t.Context())
			if early := expiry.Sub(found.Expires); err != nil || early < window || fetched != 1 {
				t.Errorf("credentials for %v are renewed %v early, and were fetched %d times: %v", life, early, fetched, err)
			}
		}
	}
}

func TestCredentialsThatCannotBeRenewedServeUntilTheyAreRefused(t *testing.T) {
	s3test.Folder(t)
	fetched := 0
	cache := storage.NewCredentialCache(func(context.Context) (aws.Credentials, error) {
		fetched++
		if fetched > 1 {
			return aws.Credentials{}, errors.New("the source is away")
		}
		expires := time.Now().Add(100 * time.Millisecond)
		return aws.Credentials{AccessKeyID: "a", SecretAccessKey: "b", CanExpire: true, Expires: expires}, nil
	})
	for fetched < 2 {
		_, err := cache.Retrieve(t.Context())
		testkit.NoError(t, err)
	}
	cache.Invalidate()
	if _, err := cache.Retrieve(t.Context()); err == nil {
		t.Error("credentials that were refused are still given out")
	}
}
