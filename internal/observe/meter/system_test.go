package meter

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAWholeLabelGivesANumber(t *testing.T) {
	path := filepath.Join(t.TempDir(), "status")
	if err := os.WriteFile(path, []byte("Name:\tps\n  wlo: 1 2\n   lo: 3 4\nVmRSS:\t  2048 kB\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	if lo, rss := numberIn(path, "lo"), numberIn(path, "VmRSS"); lo != 3 || rss != 2048 {
		t.Errorf("got %v and %v, want 3 and 2048", lo, rss)
	}
	for _, got := range []float64{numberIn(path, "Name"), numberIn(path, "RSS"), numberIn(path+".gone", "lo")} {
		if !math.IsNaN(got) {
			t.Errorf("got %v, want NaN", got)
		}
	}
	if bytes := resident(); bytes < 1<<20 {
		t.Errorf("%d bytes are resident", bytes)
	}
}
