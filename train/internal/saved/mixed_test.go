package saved

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestTheWeightsOfAnotherModelAreRefused(t *testing.T) {
	dir, weights, content := writeMany(t)
	description := filepath.Join(dir, descriptionFile)
	sum, err := hashFile(weights)
	testkit.NoError(t, err)
	testkit.NoError(t, os.WriteFile(weights, retrained(content), 0o644))
	if _, err := Open(t.Context(), dir); !errors.Is(err, errMixed) {
		t.Fatalf("got %v", err)
	}
	// Weights that were edited on purpose open once the checksum is taken out.
	text, err := os.ReadFile(description)
	testkit.NoError(t, err)
	testkit.NoError(t, os.WriteFile(description, bytes.ReplaceAll(text, []byte(sum), nil), 0o644))
	m, err := Open(t.Context(), dir)
	testkit.NoError(t, err)
	testkit.NoError(t, m.Close())
}
