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

	"github.com/muster/muster/internal/testkit"
)

// stalledStore serves a model's description. It answers no other request, and ends the context at the first.
func stalledStore(t *testing.T) (ctx context.Context, dir string) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	local := t.TempDir()
	testkit.NoError(t, writeLinear(t.Context(), t, local, 0, nil))
	ctx, cancel := context.WithCancel(t.Context())
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && path.Base(r.URL.Path) == descriptionFile {
			http.ServeFile(w, r, filepath.Join(local, descriptionFile))
			return
		}
		// Only then does the server notice that the client has gone.
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}))
	t.Cleanup(store.Close)
	return ctx, "s3://bucket/model?anonymous=true&region=test&endpoint=" + store.URL
}

func TestADownloadEndsWithItsContext(t *testing.T) {
	if _, err := Open(stalledStore(t)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnUploadEndsWithItsContext(t *testing.T) {
	ctx, dir := stalledStore(t)
	if err := writeLinear(ctx, t, dir, 0, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
