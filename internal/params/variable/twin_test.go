package variable

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/params/spool/spooltest"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

var savedOp = frame.Op{Kind: frame.Lookup, Saved: 1}

func (h held) fill(keys []uint64) {
	values := make([]float32, max(len(keys), 1)*int(h.v.Size))
	for i := range values {
		values[i] = rand.Float32()
	}
	h.write(frame.Set, 1, keys, values...)
}

func (h held) scanned(saved bool) (keys []uint64, rows []float32) {
	for from, more := uint64(0), true; more; more = from != 0 {
		page := testkit.Must(h.Share.(*Table).Scan(saved, from))
		keys, rows, from = append(keys, page.Keys...), append(rows, page.Rows...), page.Next
	}
	return keys, rows
}

func TestATwinInAFileOrInMemoryIsTheTableAsItWas(t *testing.T) {
	for _, space := range []spool.Space{{}, {Guard: &spooltest.Guard{}}} {
		// The last two take several pages, and a row of the last is larger than a block.
		for _, c := range []struct{ width, rows int }{{1, 0}, {1, 1}, {3, 1000}, {20, 50_000}, {1000, 2500}} {
			h, keys := hold(t, tableOf(uint64(c.width))), series(0, c.rows+50)
			if c.rows > 0 {
				h.fill(keys[:c.rows])
			}
			wantLookup := h.lookup(keys...)
			wantKeys, wantRows := h.scanned(false)
			testkit.NoError(t, h.Save(space))
			h.fill(keys)
			var head pb.Share
			body, again := h.exported(Share.Export, &head), hold(t, h.v)
			testkit.NoError(t, again.Import(space, &head, bytes.NewReader(body)))
			for _, table := range []held{h, again} {
				gotKeys, gotRows := table.scanned(true)
				if !slices.Equal(gotKeys, wantKeys) || !slices.Equal(gotRows, wantRows) || table.Share.(*Table).Len(true) != c.rows {
					t.Errorf("%+v in %+v: a scan of the twin gives %d rows, or other ones", c, space, len(gotKeys))
				}
				if !slices.Equal(table.read(savedOp, keys...), wantLookup) {
					t.Errorf("%+v in %+v: a look-up in the twin differs", c, space)
				}
			}
		}
	}
}

func TestADenseTwinInAFileIsTheVariableAsItWas(t *testing.T) {
	h := hold(t, denseOf(200_000))
	h.fill(nil)
	want := h.pull()
	testkit.NoError(t, h.Save(spool.Space{Guard: &spooltest.Guard{}}))
	h.fill(nil)
	if !slices.Equal(h.read(savedOp), want) || !slices.Equal(h.reloaded().read(savedOp), want) {
		t.Error("the twin differs")
	}
}

func TestALargeTwinTakesNoMemoryEvenIfThereIsSome(t *testing.T) {
	for v, keys := range map[*pb.Variable][]uint64{denseOf(smallTwinBytes/4 + 1): nil, tableOf(1 << 10): series(0, smallTwinBytes>>12)} {
		h, guard := hold(t, v), &spooltest.Guard{Free: 1 << 40}
		h.fill(keys)
		testkit.NoError(t, h.Save(spool.Space{Guard: guard}))
		if guard.Free != 1<<40 {
			t.Errorf("the twin of %s took %d bytes", v.Name, 1<<40-guard.Free)
		}
	}
}

func TestAStoredTwinMayHaveItsRowsInAnyOrder(t *testing.T) {
	// With SGD a table's rows are laid out as a twin's, so they can stand in for one in the order of their insertion.
	h, keys := hold(t, tableOf(2)), series(0, 5000)
	h.fill(keys)
	var head pb.Share
	body, again := h.exported(Share.Export, &head), hold(t, h.v)
	head.Words = []uint64{0, 0, uint64(len(keys) * (slab.HeadWords + 2))}
	testkit.NoError(t, again.Import(spool.Space{Guard: &spooltest.Guard{}}, &head, bytes.NewReader(body)))
	if !slices.Equal(again.read(savedOp, keys...), h.lookup(keys...)) {
		t.Error("a look-up in the twin differs")
	}
}

func TestHashesThatDifferOnlyInTheirLowestBitsAreOrdered(t *testing.T) {
	hashOf := func(row uint32) uint64 { return uint64(row%3)<<60 | compute.HashKey(uint64(row))%1024 }
	order := orderByHash(1000, hashOf)
	sorted := slices.IsSortedFunc(order, func(a, b uint64) int { return cmp.Compare(hashOf(uint32(a)), hashOf(uint32(b))) })
	if !sorted || !slices.Equal(slices.Sorted(slices.Values(order)), series(0, 1000)) {
		t.Errorf("the order is %v", order)
	}
}
