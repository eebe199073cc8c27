package model

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/train/internal/feature"
)

// withShared returns copies of the sample's rows, in which the shared fields are all those of one row.
func (s sample) withShared(shared []bool, from int) (*feature.Rows, []int32) {
	rows, index := &feature.Rows{Offsets: []uint32{0}}, []int32(nil)
	for i := range fewestSharing {
		for field := range shared {
			row := i % s.rows.Len()
			if shared[field] {
				row = from
			}
			for entry := s.rows.Offsets[row]; entry < s.rows.Offsets[row+1]; entry++ {
				if int(s.rows.Fields[entry]) == field {
					index = append(index, s.index[entry])
					rows.Fields, rows.Values = append(rows.Fields, uint16(field)), append(rows.Values, s.rows.Values[entry])
				}
			}
		}
		rows.Offsets = append(rows.Offsets, uint32(len(index)))
		rows.Dense = append(rows.Dense, rowOf(s.rows.Dense, i%s.rows.Len(), 2)...)
	}
	return rows, index
}

func TestSharingFieldsChangesNoScore(t *testing.T) {
	sharing := 0
	eachModel(t, func(t *testing.T, s sample) {
		fields := len(s.enc.Fields)
		s.chunkRows = fewestSharing / 2
		for pattern := range 1 << fields {
			shared := []bool{pattern&1 != 0, pattern&2 != 0, pattern&4 != 0}[:fields]
			for from := range s.rows.Len() {
				rows, index := s.withShared(shared, from)
				s.Load(rows, index, testKeys)
				want := slices.Clone(s.Scores())
				near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }
				if got := s.SharedScores(shared); !slices.EqualFunc(got, want, near) {
					t.Fatalf("sharing %v of row %d gives %v, want %v", shared, from, got, want)
				}
			}
		}
		if e := s.Network.(*network).embedded; e != nil && e.sharing != nil {
			sharing++
		}
	})
	// Those are mlp in every task, and deepfm with one output.
	if sharing != 5 {
		t.Errorf("%d models have shared their fields", sharing)
	}
}
