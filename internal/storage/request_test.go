package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
	"github.com/muster/muster/internal/testing/testkit"
)

// smallestPart is the least that S3 takes.
const smallestPart = 5 << 20

// behind returns a folder that holds "a/file", and that is reached through a handler. The settings are read at its first use.
func behind(t *testing.T, handle s3test.Handler) (location string) {
	t.Helper()
	location = s3test.Folder(t)
	write(t, storage.Open(location), "a/file", "content")
	storage.ForgetBuckets(t)
	return location + "?endpoint=" + s3test.Proxy(t, handle)
}

func expect(got, want any, err error) error {
	if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
}

// everyOperation calls try for each kind of operation on a folder from behind.
func everyOperation(t *testing.T, location string, try func(name string, operation func() error)) {
	storage.SetPartBytes(t, func(int) int { return smallestPart })
	ctx, s, file := t.Context(), storage.Open(location), storage.Join(location, "a/file")
	try("stat", func() error {
		info, err := storage.Stat(ctx, file)
		return expect(info.Size, len("content"), err)
	})
	try("read", func() error {
		content, err := storage.Read(ctx, s, "a/file")
		return expect(string(content), "content", err)
	})
	try("range", func() error {
		some := make([]byte, 3)
		_, _, err := storage.ReadRange(ctx, file, some, 2)
		return expect(string(some), "nte", err)
	})
	try("list", func() error {
		names, err := s.List(ctx, "a")
		return expect(names, []string{"a/file"}, err)
	})
	try("replace", func() error { return storage.Write(ctx, s, "a/file", []byte("content")) })
	try("create", func() error { return s.Create(ctx, "b/new", nil) })
	try("upload", func() error { return storage.Write(ctx, s, "b/large", make([]byte, smallestPart+1)) })
	try("delete", func() error { return s.Delete(ctx, "b/large") })
}

func wantEveryOperationToWork(t *testing.T, location string, before func()) {
	t.Helper()
	everyOperation(t, location, func(name string, operation func() error) {
		before()
		if err := operation(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	})
}

func wantDiscreet(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{s3test.AccessKey, s3test.SecretKey, s3test.TokenPrefix} {
		if strings.Contains(text, secret) {
			t.Errorf("a credential was shown: %s", text)
		}
	}
}

// wantOutage also checks that no layer above can take the error for something else.
func wantOutage(t *testing.T, what string, err error, cause string) {
	t.Helper()
	if !fault.HasReason(err, fault.StorageOutage) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("%s: got %v, want an outage with %q", what, err, cause)
	}
	onServer := fault.From(err, fault.Node{Role: pb.RoleServer})
	for _, other := range []error{fault.ErrUnavailable, fs.ErrNotExist, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded} {
		if errors.Is(err, other) || errors.Is(onServer, other) || status.Code(err) == codes.DataLoss {
			t.Errorf("%s: %v passes for %v, or for damage", what, err, other)
		}
	}
	wantDiscreet(t, err.Error())
}

func TestAClockThatIsOffIsCorrected(t *testing.T) {
	for _, ahead := range []time.Duration{time.Hour, -time.Hour} {
		wantEveryOperationToWork(t, behind(t, s3test.Skewed(ahead)), func() { storage.ForgetBuckets(t) })
	}
}

func TestThrottlingIsWaitedOut(t *testing.T) {
	for code, status := range map[string]int{"ThrottlingException": 400, "SlowDown": 503, "TooManyRequests": 429} {
		var refusals atomic.Int32
		location := behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if refusals.Add(-1) >= 0 {
				s3test.Refuse(w, r, status, code)
				return
			}
			server.ServeHTTP(w, r)
		})
		wantEveryOperationToWork(t, location, func() { refusals.Store(2) })
	}
}

func TestManyRequestsDoNotUseUpTheRetries(t *testing.T) {
	// The SDK's default allows a client 100 retries until some succeed.
	const readers = 120
	var refused atomic.Int32
	location := behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if refused.Add(1) <= 2*readers {
			s3test.Refuse(w, r, http.StatusServiceUnavailable, "ServiceUnavailable")
			return
		}
		server.ServeHTTP(w, r)
	})
	var reading errgroup.Group
	for range readers {
		reading.Go(func() error {
			_, err := storage.Read(t.Context(), storage.Open(location), "a/file")
			return err
		})
	}
	testkit.NoError(t, reading.Wait())
}

func TestAnOutageOutlastsTheAttemptsThatAreSet(t *testing.T) {
	var attempts atomic.Int32
	location := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		attempts.Add(1)
		s3test.Refuse(w, r, http.StatusServiceUnavailable, "ServiceUnavailable")
	})
	t.Setenv("AWS_MAX_ATTEMPTS", "2")
	everyOperation(t, location, func(name string, operation func() error) {
		wantOutage(t, name, operation(), "503")
		if made := attempts.Swap(0); made != 2 {
			t.Errorf("%s was tried %d times", name, made)
		}
	})
}

func TestAnOutageOutlastsThePatience(t *testing.T) {
	location := behind(t, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	storage.SetPatience(t, time.Millisecond)
	everyOperation(t, location, func(name string, operation func() error) { wantOutage(t, name, operation(), "cannot be reached") })
}

func TestAnOutageOutlastsADeadline(t *testing.T) {
	location := behind(t, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantOutage(t, "a write", storage.Write(ctx, storage.Open(location), "file", nil), "has not answered in time")
}

func TestRepliesThatAlwaysBreakOffAreAnOutage(t *testing.T) {
	location := behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(&breaking{w, 0}, r)
	})
	t.Setenv("AWS_MAX_ATTEMPTS", "2")
	_, err := storage.Read(t.Context(), storage.Open(location), "a/file")
	wantOutage(t, "a read", err, "broke off")
	_, _, err = storage.ReadRange(t.Context(), storage.Join(location, "a/file"), make([]byte, 3), 1)
	wantOutage(t, "a range", err, "broke off")
}

func TestARefusalIsNoOutage(t *testing.T) {
	for code, status := range map[string]int{"AccessDenied": 403, "InvalidArgument": 400} {
		location := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) { s3test.Refuse(w, r, status, code) })
		everyOperation(t, location, func(name string, operation func() error) {
			if err := operation(); fault.Restartable(err) || !strings.Contains(fmt.Sprint(err), code) {
				t.Errorf("%s: got %v, want a final %s", name, err, code)
			}
		})
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for query, want := range map[string]string{"?endpoint=" + untrusted.URL: "AWS_CA_BUNDLE", "?region=no_such": "region"} {
		_, err := storage.Stat(t.Context(), s3test.Folder(t)+query)
		if fault.Restartable(err) || !strings.Contains(strings.TrimPrefix(fmt.Sprint(errors.Unwrap(err)), query), want) {
			t.Errorf("got %v, want a final error with %q", err, want)
		}
	}
}

func TestAFrontEndMayChangeAcceptEncoding(t *testing.T) {
	// The server checks the signature, as Google's does behind a front end that adds this.
	wantEveryOperationToWork(t, behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Accept-Encoding") != "identity" {
			t.Errorf("a reply to %s might be compressed", r.Method)
		}
		r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
		server.ServeHTTP(w, r)
	}), func() {})
}

func TestEncryptionIsAskedForInEveryNewObject(t *testing.T) {
	var asked sync.Map
	location := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		asked.Store(r.Method, r.Header.Get("X-Amz-Server-Side-Encryption")+" "+r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"))
		w.WriteHeader(map[bool]int{true: http.StatusNotFound, false: http.StatusForbidden}[r.Method == http.MethodHead])
	})
	everyOperation(t, location+"&ssetype=aws:kms&kmskeyid=alias/muster", func(_ string, operation func() error) { _ = operation() })
	for _, method := range []string{http.MethodPut, http.MethodPost} {
		if got, _ := asked.Load(method); got != "aws:kms alias/muster" {
			t.Errorf("%s asked for %q", method, got)
		}
	}
}

func TestADirectoryBucketIsListedByWholeFolders(t *testing.T) {
	location := behind(t, s3test.DirectoryBucket)
	s := storage.Open(location)
	for _, name := range []string{"a/part-1", "a/part-2/x"} {
		write(t, s, name, "")
	}
	wantNames(t, s, "a/file", "a/part-1", "a/part-2/x")
	var found []string
	for key, err := range storage.Keys(t.Context(), storage.Split(storage.Join(location, "a/part-"))) {
		testkit.NoError(t, err)
		found = append(found, strings.TrimPrefix(key, storage.Split(location).Prefix()))
	}
	testkit.NoError(t, expect(found, []string{"a/part-2/x", "a/part-1"}, nil))
}
