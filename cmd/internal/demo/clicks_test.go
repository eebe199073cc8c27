package demo

import (
	"math"
	"slices"
	"testing"
)

func TestAUCCountsOrderedPairs(t *testing.T) {
	log := []impression{{chance: 0.9, clicked: 1}, {chance: 0.1}, {chance: 0.3, clicked: 1}, {chance: 0.5}}
	if got := aucOf(slices.Values(log)); got != 0.75 {
		t.Errorf("got %v, want 3 of 4 pairs", got)
	}
}

func TestClicksFollowTheirChances(t *testing.T) {
	var clicks, expected float64
	log := slices.Collect(testLog())
	for _, m := range log {
		clicks, expected = clicks+float64(m.clicked), expected+m.chance
	}
	if math.Abs(clicks-expected) > 4*math.Sqrt(expected) {
		t.Errorf("there are %v clicks where %v were expected", clicks, expected)
	}
	if !slices.Equal(log, slices.Collect(testLog())) || slices.Equal(log, slices.Collect(impressions(0, 1, TrainRows))[:len(log)]) {
		t.Error("the test rows must be the same each time, and apart from the training rows")
	}
}
