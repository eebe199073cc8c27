package train

import (
	"testing"
	"time"

	"github.com/muster/muster/train/internal/feature"
)

func TestACurveReachesTheEndOfItsEpochAfterALateCount(t *testing.T) {
	began := time.Now().Add(-time.Minute)
	f := &fitting{data: &prepared{dataState: dataState{Encoding: &feature.Encoding{}}}, firstPass: began}
	curves := &curveRecorder{fitting: f, end: 100, at: began}
	curves.add(stepResult{Loss: 50, Weight: 100})
	curves.reach(t.Context(), 40)
	if curves.step != 40 {
		t.Fatalf("the first point is at %d", curves.step)
	}
	curves.finish(t.Context())
	if curves.step != 100 {
		t.Errorf("the last point is at %d", curves.step)
	}
}
