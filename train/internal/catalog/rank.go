package catalog

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/muster/muster/internal/compute/kernel"
)

// Pick is an item, by its place among the [Values], and its score for a user.
type Pick struct {
	Item  int32
	Score float32
}

// order puts the higher score first. Of two items with one score, the earlier one is the more frequent.
func order(a, b Pick) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Item, b.Item)) }

// Best keeps one user's best items, out of those that it is offered in the order of their places.
type Best struct {
	top int
	// excluded has the ascending places of the items that are left out.
	excluded []int32
	// picks has up to twice as many as are wanted. An item must score above floor to join them.
	picks []Pick
	floor float32
}

// NewBest returns a selection of the top items, other than those at some places, which must ascend.
func NewBest(top int, excluded []int32) Best {
	return Best{top: top, excluded: excluded, floor: float32(math.Inf(-1))}
}

// Offer takes the scores of consecutive items, from the one at the place first.
func (b *Best) Offer(first int, scores []float32) {
	floor := b.floor
	for i, score := range scores {
		if score > floor {
			b.add(Pick{int32(first + i), score})
			floor = b.floor
		}
	}
}

func (b *Best) add(pick Pick) {
	if _, excluded := slices.BinarySearch(b.excluded, pick.Item); excluded {
		return
	}
	b.picks = append(b.picks, pick)
	if len(b.picks) >= 2*b.top {
		b.picks = b.Picks()
		b.floor = b.picks[b.top-1].Score
	}
}

// Picks returns the best items in order. They are fewer than wanted if no more were offered.
func (b *Best) Picks() []Pick {
	slices.SortFunc(b.picks, order)
	return b.picks[:min(b.top, len(b.picks))]
}

// Vectors is a matrix with a row for each of some users or items. A pair's score is the inner product of their rows.
type Vectors struct {
	Width   int
	Numbers []float32
}

// Bytes returns the memory that the vectors hold.
func (v Vectors) Bytes() int { return 4 * cap(v.Numbers) }

// Len returns the number of rows.
func (v Vectors) Len() int { return len(v.Numbers) / max(v.Width, 1) }

// Rows returns the rows from lo up to hi.
func (v Vectors) Rows(lo, hi int) []float32 { return v.Numbers[lo*v.Width : hi*v.Width] }

// Rank offers each of the users all the items. There is one of best for each user.
func Rank(ctx context.Context, best []Best, users, items Vectors) error {
	// The scores of so many users and items stay in the processor's cache until they have been read.
	const tileUsers, tileItems = 256, 512
	scores := make([]float32, min(tileUsers, len(best))*tileItems)
	for lo := 0; lo < len(best); lo += tileUsers {
		hi := min(lo+tileUsers, len(best))
		for first := 0; first < items.Len(); first += tileItems {
			if err := ctx.Err(); err != nil {
				return err
			}
			count := min(tileItems, items.Len()-first)
			kernel.MatMulTB(scores[:(hi-lo)*count], users.Rows(lo, hi), items.Rows(first, first+count), hi-lo, count, items.Width)
			for user := range hi - lo {
				best[lo+user].Offer(first, scores[user*count:][:count])
			}
		}
	}
	return nil
}
