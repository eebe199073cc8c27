package bench

import (
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestTableIsRestoredFromADelta(t *testing.T) {
	t.Parallel()
	// The usual size is just enough for deltas.
	line := benchmark(t, "table", testkit.Size("--rows=500000", "--rows=30000"), "--workers=1")
	wantPositive(t, line, "slowest_call_growing_ms", "restore_mib_per_s", "disk_read_mib_per_s", "disk_write_mib_per_s")
	if share := field[float64](t, line, "delta_over_full"); share < 0.01 || share > testkit.Size(0.05, 1.1) {
		t.Errorf("the delta is %v of a full checkpoint", share)
	}
	if runtime.GOOS == "linux" {
		wantPositive(t, line, "memory_over_raw", "peak_memory_over_raw")
	}
}

func TestATableThatOutgrowsItsServerSaysSo(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "100MiB")
	_, stderr, code := execute(t, "table", "--rows=5000000", "--workers=1")
	if code != exitFailed || !strings.Contains(stderr, `table "embeddings" cannot take more rows`) ||
		!strings.Contains(stderr, "100 MiB that GOMEMLIMIT allows") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}
