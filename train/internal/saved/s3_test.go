package saved

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
)

// interruptedStore returns a model's folder on a mock of S3. The context ends at the first request for the weights.
func interruptedStore(t *testing.T, handle http.HandlerFunc) (ctx context.Context, dir string) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	ctx, cancel := context.WithCancel(t.Context())
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Only after the body does the server notice a client that has gone.
		_, _ = io.Copy(io.Discard, r.Body)
		if path.Base(r.URL.Path) == weightsFile {
			cancel()
		}
		handle(w, r)
	}))
	t.Cleanup(store.Close)
	return ctx, "s3://bucket/model?anonymous=true&region=test&endpoint=" + store.URL
}

func setLastMoment(t *testing.T, to time.Duration) {
	usual := lastMoment
	lastMoment = to
	t.Cleanup(func() { lastMoment = usual })
}

func TestADownloadEndsWithItsContext(t *testing.T) {
	local := t.TempDir()
	testkit.NoError(t, writeLinear(t.Context(), t, local, 0, nil))
	_, err := Open(interruptedStore(t, func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == descriptionFile {
			http.ServeFile(w, r, filepath.Join(local, descriptionFile))
		} else {
			<-r.Context().Done()
		}
	}))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAStalledUploadEndsAfterItsContext(t *testing.T) {
	setLastMoment(t, time.Millisecond)
	ctx, dir := interruptedStore(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if err := writeLinear(ctx, t, dir, 0, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnUploadThatIsStoppedHasAMomentToFinish(t *testing.T) {
	setLastMoment(t, time.Hour)
	written := make(chan string, 8)
	ctx, dir := interruptedStore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			written <- path.Base(r.URL.Path)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	testkit.NoError(t, writeLinear(ctx, t, dir, 0, nil))
	if len(written) != 2 || <-written != weightsFile || <-written != descriptionFile {
		t.Error("the store should have got the weights, and then their description")
	}
}
