package model

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/feature"
)

// Negatives says how the negatives among some rows of a binary task are sampled. Its zero value takes all rows as they are.
type Negatives struct {
	// Kept is the share of all negatives that the rows hold, and Drawn the share of those that is used. 0 stands for 1.
	Kept, Drawn float64
}

// Rate returns the share of all negatives that is used.
func (n Negatives) Rate() float64 { return orAll(n.Kept) * orAll(n.Drawn) }

// Draws reports whether training leaves some of the rows out.
func (n Negatives) Draws() bool { return orAll(n.Drawn) != 1 }

func orAll(share float64) float64 {
	if share == 0 {
		return 1
	}
	return share
}

// Draw appends to drawn the indexes of all the positive rows, and of a share of the negative ones.
// Whether a row is drawn depends only on the seed and its index.
func (n Negatives) Draw(drawn []int32, rows *feature.Rows, indexes []int32, seed uint64) []int32 {
	if !n.Draws() {
		return append(drawn, indexes...)
	}
	bar := uint64(n.Drawn * (1 << 53))
	for _, i := range indexes {
		if rows.Labels[i] == 1 || compute.HashKey(seed+uint64(i+1)*compute.HashStep)>>11 < bar {
			drawn = append(drawn, i)
		}
	}
	return drawn
}

// Unsample returns a copy of the rows that are drawn, in which each negative weighs as much as all those that it stands for.
func (n Negatives) Unsample(rows *feature.Rows, seed uint64) *feature.Rows {
	all := make([]int32, rows.Len())
	for i := range all {
		all[i] = int32(i)
	}
	drawn := new(feature.Rows)
	drawn.Take(rows, n.Draw(nil, rows, all, seed))
	weights := make([]float32, drawn.Len())
	for i, label := range drawn.Labels {
		weights[i] = float32(drawn.Weight(i))
		if label == 0 {
			weights[i] /= float32(n.Rate())
		}
	}
	drawn.Weights = weights
	return drawn
}
