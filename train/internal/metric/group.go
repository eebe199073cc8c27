package metric

import (
	"cmp"
	"math"
	"slices"
)

// cutoff is the number of ranks that NDCG and recall look at.
const cutoff = 20

// discounts has the worth of a gain at each rank, from 0.
var discounts = func() (discounts [cutoff]float64) {
	for rank := range discounts {
		discounts[rank] = 1 / math.Log2(float64(rank+2))
	}
	return discounts
}()

// Group summarises the rows of one group. Its NDCG and recall are exact at any size.
type Group struct {
	Rows, Positives int64
	Ranking         Ranking
	// Top has the highest scores, down to the one that reaches the cutoff.
	Top []Tie
	// Gains has the largest weights of positive rows, which make the ideal ranking.
	Gains []float32
}

// Tie is the rows of a group that share a score. Gain sums the weights of the positive ones.
type Tie struct {
	_     struct{} `cbor:",toarray"`
	Score float32
	Rows  int64
	Gain  float64
}

func (g *Group) reset() {
	*g = Group{Ranking: Ranking{Bins: g.Ranking.Bins[:0]}, Top: g.Top[:0], Gains: g.Gains[:0]}
}

func (g *Group) add(row GroupRow) {
	g.Rows++
	g.Ranking.add(row.Score, row.Weight > 0, math.Abs(float64(row.Weight)))
	g.Top = append(g.Top, Tie{Score: row.Score, Rows: 1, Gain: float64(max(row.Weight, 0))})
	if row.Weight > 0 {
		g.Positives++
		g.Gains = append(g.Gains, row.Weight)
	}
}

func (g *Group) merge(other *Group) {
	g.Rows += other.Rows
	g.Positives += other.Positives
	g.Ranking.merge(&other.Ranking)
	g.Top = append(g.Top, other.Top...)
	g.Gains = append(g.Gains, other.Gains...)
}

func (g *Group) bound(bins int) {
	if len(g.Ranking.Bins) > 2*bins || len(g.Top) > bins+cutoff {
		g.compact(bins)
	}
}

// compact puts everything in order, and drops what can no longer reach the top.
func (g *Group) compact(bins int) {
	g.Ranking.compact(bins)
	slices.SortFunc(g.Gains, func(a, b float32) int { return cmp.Compare(b, a) })
	g.Gains = g.Gains[:min(len(g.Gains), cutoff)]

	slices.SortFunc(g.Top, func(a, b Tie) int { return cmp.Compare(b.Score, a.Score) })
	top, above := g.Top[:0], int64(0)
	for _, tie := range g.Top {
		if last := len(top) - 1; last >= 0 && top[last].Score == tie.Score {
			top[last].Rows += tie.Rows
			top[last].Gain += tie.Gain
		} else if above < cutoff {
			top = append(top, tie)
		} else {
			break
		}
		above += tie.Rows
	}
	g.Top = top
}

// top returns the discounted and the plain sum of the gains within the cutoff, as their means over every order of tied rows.
func (g *Group) top() (dcg, hits float64) {
	rank := 0
	for _, tie := range g.Top {
		gain := tie.Gain / float64(tie.Rows)
		for range min(tie.Rows, int64(cutoff-rank)) {
			dcg += gain * discounts[rank]
			hits += gain
			rank++
		}
	}
	return dcg, hits
}

func (g *Group) idealDCG() (dcg float64) {
	for rank, gain := range g.Gains {
		dcg += float64(gain) * discounts[rank]
	}
	return dcg
}
