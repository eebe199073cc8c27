package storage_test

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/storage/s3test"
)

func completes(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func TestTenThousandPartsHoldTheLargestObjects(t *testing.T) {
	total := 0
	for before := range 10_000 {
		size := storage.PartBytes(before)
		if size < smallestPart || size > 5<<30 || size > max(16<<20, total/500) {
			t.Fatalf("after %d bytes comes a part of %d", total, size)
		}
		total += size
	}
	if total < 5e12 {
		t.Errorf("they hold %d bytes", total)
	}
}

func TestPartsGrowAsAnUploadGoesOn(t *testing.T) {
	var sizes sync.Map
	s := storage.Open(behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		sizes.Store(r.URL.Query().Get("partNumber"), r.ContentLength)
		server.ServeHTTP(w, r)
	}))
	storage.SetPartBytes(t, func(before int) int { return smallestPart + before })
	content := noise(3*smallestPart + 3)
	write(t, s, "large", content)
	wantContent(t, s, "large", content)
	for part, want := range map[string]any{"1": int64(smallestPart), "2": int64(smallestPart + 1), "3": int64(smallestPart + 2), "4": nil} {
		if got, _ := sizes.Load(part); got != want {
			t.Errorf("part %s has %v bytes, want %v", part, got, want)
		}
	}
}

func TestAnUploadWhoseLastReplyIsLostKnowsIfItLanded(t *testing.T) {
	for _, landed := range []bool{true, false} {
		var lost atomic.Bool
		s := storage.Open(behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			switch {
			case !completes(r):
				server.ServeHTTP(w, r)
			case lost.Swap(true):
				s3test.Refuse(w, r, http.StatusNotFound, "NoSuchUpload")
			default:
				if landed {
					server.ServeHTTP(httptest.NewRecorder(), r)
				}
				panic(http.ErrAbortHandler)
			}
		}))
		storage.SetPartBytes(t, func(int) int { return smallestPart })
		if err := storage.Write(t.Context(), s, "a/file", make([]byte, smallestPart+1)); (err == nil) != landed {
			t.Errorf("landed is %v, and it got %v", landed, err)
		}
	}
}

func TestAFailedUploadShowsNoMessageOfTheStore(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	for step, fails := range map[string]func(*http.Request) bool{
		"a part": func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "1" }, "the end": completes,
	} {
		var aborts atomic.Int32
		s := storage.Open(behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method == http.MethodDelete {
				aborts.Add(1)
			}
			if fails(r) {
				s3test.Refuse(w, r, http.StatusBadRequest, "InvalidRequest")
				return
			}
			server.ServeHTTP(w, r)
		}))
		storage.SetPartBytes(t, func(int) int { return smallestPart })
		err := storage.Write(t.Context(), s, "a/file", make([]byte, smallestPart+1))
		if !strings.Contains(fmt.Sprint(err), "400 InvalidRequest") || aborts.Load() != 1 || logged.Len() > 0 {
			t.Errorf("%s: got %v after %d aborts, and the log has %q", step, err, aborts.Load(), &logged)
		}
		wantDiscreet(t, fmt.Sprint(err))
		wantContent(t, s, "a/file", "content")
	}
}
