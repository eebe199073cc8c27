package variable

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

// catchUp brings a copy from the last mark to the present, as a checkpoint and a restore would.
func (h held) catchUp(other held) (caughtUp held, deltaBytes int) {
	h.t.Helper()
	defer h.Mark()
	if _, _, known := h.Sizes(); !known {
		return h.reloaded(), -1
	}
	var head pb.Share
	body := bytes.NewReader(h.exported(Share.ExportChanges, &head))
	if err := other.Import(spool.Space{}, &head, body); err != nil || body.Len() > 0 {
		h.t.Fatalf("%v, with %d bytes unread", err, body.Len())
	}
	return other, int(body.Size())
}

func (h held) equals(other held) bool {
	var a, b pb.Share
	same := bytes.Equal(h.exported(Share.Export, &a), other.exported(Share.Export, &b))
	return same && a.Clock == b.Clock && slices.Equal(a.Words, b.Words)
}

func TestDeltasRebuildATableToTheBit(t *testing.T) {
	testkit.SeedProperties(100)
	rapid.Check(t, func(r *rapid.T) {
		v := tableOf(1)
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_ADAGRAD, Rate: 1, Start: 0.1}
		v.MinCount, v.MaxAge = rapid.Uint32Range(0, 3).Draw(r, "count"), rapid.SampledFrom([]uint32{0, 2, 9}).Draw(r, "age")
		v.MaxBytes = rapid.SampledFrom([]uint64{0, 1000}).Draw(r, "budget")
		table, restored := hold(t, v), held{}
		table.Share.(*Table).clock = rapid.SampledFrom([]uint32{0, math.MaxUint32 - 5}).Draw(r, "clock")
		keys := rapid.SliceOfN(rapid.Uint64Range(0, 60), 1, 40)
		push := func(r *rapid.T) {
			ids := keys.Draw(r, "keys")
			table.push(ids, slices.Repeat([]float32{1}, len(ids)*table.Share.(*Table).pushed)...)
		}
		r.Repeat(map[string]func(*rapid.T){
			"push": push, "push too": push,
			"set":  func(r *rapid.T) { table.write(frame.Set, 1, keys.Draw(r, "keys")[:1], 7) },
			"save": func(*rapid.T) { table.save() },
			"checkpoint": func(r *rapid.T) {
				restored, _ = table.catchUp(restored)
				if !table.equals(restored) {
					r.Fatal("the restored table differs")
				}
			},
		})
	})
}

func TestADeltaHoldsOnlyWhatChanged(t *testing.T) {
	const rowSize = 4 * 5
	table := hold(t, tableOf(1))
	for key := range uint64(100) {
		table.push([]uint64{key}, 1)
	}
	table.save()
	restored, _ := table.catchUp(held{})
	table.push([]uint64{3, 200}, 1, 1)
	table.push([]uint64{3}, 1)
	whole, changes, _ := table.Sizes()
	if _, size := table.catchUp(restored); size != 2*rowSize || changes != size || whole != 201*rowSize {
		t.Errorf("a delta of %d bytes, expected to be %d of %d", size, changes, whole)
	}
	if _, size := table.catchUp(restored); size != 0 {
		t.Errorf("a delta of %d bytes after no change", size)
	}
}

func TestAWholeTurnOfTheClockHidesNoChange(t *testing.T) {
	table := hold(t, tableOf(1))
	restored, _ := table.catchUp(held{})
	table.push([]uint64{1}, 1)
	inner := table.Share.(*Table)
	inner.clock, inner.sinceMark = inner.clock+math.MaxUint32, inner.sinceMark+math.MaxUint32
	restored, _ = table.catchUp(restored)
	if !table.equals(restored) {
		t.Error("the row was missed")
	}
}

func TestEvictionsAreRememberedOnlyUpToABound(t *testing.T) {
	v := tableOf(1)
	v.MaxAge = 1
	table := hold(t, v)
	table.Mark()
	for key := range uint64(3 * spareEvictions) {
		table.push([]uint64{key}, 1)
	}
	if _, _, known := table.Sizes(); known || len(table.Share.(*Table).rows.evicted) > 0 {
		t.Error("they are still remembered")
	}
}
