package model

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

// outcome returns the scores, those of a step, its loss, and every gradient.
func (s sample) outcome() []float32 {
	all := slices.Clone(s.Scores())
	loss, _ := s.Gradient(Objective{L1: 0.02, L2: new(float32(0.05)), WeightScale: 0.7, Shift: 0.3})
	all = append(append(all, s.TrainedScores(0.3)...), float32(loss))
	for _, p := range s.Parameters {
		all = append(all, p.Grad...)
	}
	return all
}

func TestChunksChangeNoResult(t *testing.T) {
	eachModel(t, func(t *testing.T, s sample) {
		want := s.outcome()
		s.chunkRows = 3
		near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }
		if got := s.outcome(); !slices.EqualFunc(got, want, near) {
			t.Errorf("in chunks the results are %v, want %v", got, want)
		}
	})
}

func TestARowScoresTheSameBitsInAnyChunk(t *testing.T) {
	s := clickSample(t, "deepfm", 39, 8, 3)
	if s.chunkRows >= s.rows.Len() {
		t.Fatalf("a chunk has %d rows, which is the whole batch", s.chunkRows)
	}
	want := slices.Clone(s.Scores())
	for _, s.chunkRows = range []int{7, s.rows.Len()} {
		if !slices.Equal(s.Scores(), want) {
			t.Errorf("chunks of %d rows change the scores", s.chunkRows)
		}
	}
}

func TestChunksChangeNoFactors(t *testing.T) {
	s := clickSample(t, "fm", 39, 8, 1)
	s.enc.Columns = append(s.enc.Columns, feature.Column{OfItem: true})
	s.enc.Fields[1].Column = 1
	got := s.Factors(false)
	s.chunkRows = s.rows.Len()
	if !slices.Equal(got, s.Factors(false)) {
		t.Error("the users' vectors depend on the chunks")
	}
}
