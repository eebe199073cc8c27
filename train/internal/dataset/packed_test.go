package dataset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

func TestPackedPiecesGiveTheSameBatches(t *testing.T) {
	for _, tags := range [][]string{{"a", "b", "c"}, {"a|b", "", "a|b|c"}} {
		path := write(t, lines("y,x,tags", 3000, func(i int) string { return fmt.Sprintf("%d,%d.5,%s", i, i%17, tags[i%3]) }))
		d, enc := scanned(t, Options{Label: "y"}, path)
		plan := d.Plans(Division{Seed: 3, HoldOut: 0.1})[0]
		// Many open bundles leave no room in memory, so the second reader has its rows in a file.
		for _, interleave := range []int{1, 1 << 20} {
			reader := testkit.Must(Open(d, enc))
			reader.Expect(interleave, 1)
			for i := range plan.Pieces(Training) - 1 {
				checkPackedPair(t, reader, plan, i)
			}
			testkit.NoError(t, reader.Close())
			same(t, len(reader.open.entries), 0)
		}
	}
}

// checkPackedPair opens a piece and the next at once, of which at most one may hold the bundle open.
func checkPackedPair(t *testing.T, reader *Reader, plan Plan, first int) {
	t.Helper()
	// The batch has held weighted rows, as one that has been scored may have.
	batch := feature.Rows{Weights: []float32{2}}
	for i := first; i < first+2; i++ {
		packed := testkit.Must(reader.Packed(t.Context(), plan, Training, i))
		defer packed.Close()
		rows := testkit.Must(reader.Piece(t.Context(), plan, Training, i))
		same(t, packed.Len(), rows.Len())
		var indexes []int32
		for _, row := range rand.New(rand.NewPCG(1, uint64(i))).Perm(rows.Len())[:rows.Len()/2] {
			indexes = append(indexes, int32(row))
		}
		var got, want feature.Rows
		packed.Take(&batch, indexes)
		got.TakeRange(&batch, 0, batch.Len())
		want.Take(rows, indexes)
		same(t, got, want)
	}
	if users := reader.open.entries[0].users; users > 1 {
		t.Errorf("%d pieces hold the bundle open", users)
	}
}
