package model

import (
	"math"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

// On a million rows of 39 fields, one epoch at a rate of 1.8 ends near a linear model's AUC, and one at 0.7 far above it.
func TestEmbeddingsOfManyFieldsLearnMoreSlowly(t *testing.T) {
	for fields, want := range map[int]float64{10: 1.8, 14: 1.8, 39: 0.65} {
		enc := &feature.Encoding{Task: feature.Binary, Fields: make([]feature.Field, fields)}
		got := tunePairs(Spec{Evidence: Evidence{Rows: 2_000_000}}, enc).embeddingRate
		if math.Abs(got-want) > 0.01 {
			t.Errorf("with %d fields the rate is %.2f, want %.2f", fields, got, want)
		}
	}
}
