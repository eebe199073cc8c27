package variable

import (
	"math"
	"slices"
	"testing"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

func wantFloats(t *testing.T, got []float32, want ...float32) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func series(from, n int) []uint64 {
	keys := make([]uint64, n)
	for i := range keys {
		keys[i] = uint64(from + i)
	}
	return keys
}

func TestAnAbsentRowIsItsStartToPullAndZerosToLookUp(t *testing.T) {
	v := tableOf(2)
	v.Init = &pb.Init{Kind: pb.Init_NORMAL, Scale: 1}
	h := hold(t, v)
	start := h.pull(math.MaxUint64, 0)
	wantFloats(t, h.lookup(0), 0, 0)
	if h.rows() != 0 || start[0] == start[2] || start[2] == start[3] {
		t.Errorf("%d rows after reading %v", h.rows(), start)
	}
	h.push([]uint64{0}, 1, 0)
	wantFloats(t, h.lookup(math.MaxUint64, 0), 0, 0, start[2]-1, start[3])
}

func TestStartingValuesHaveTheirDistribution(t *testing.T) {
	for kind, deviation := range map[pb.Init_Kind]float64{pb.Init_UNIFORM: 2 / math.Sqrt(3), pb.Init_NORMAL: 2} {
		v := tableOf(8)
		v.Init = &pb.Init{Kind: kind, Scale: 2}
		values := hold(t, v).pull(series(0, 10000)...)
		var mean, square float64
		for _, x := range values {
			mean, square = mean+float64(x)/80000, square+float64(x*x)/80000
		}
		if math.Abs(mean) > 0.03 || math.Abs(math.Sqrt(square)-deviation) > 0.02 {
			t.Errorf("%v: mean %v, deviation %v", kind, mean, math.Sqrt(square))
		}
		otherSeed := held{NewRule(v, &pb.Job{Seed: 2, Partitions: 1}).NewShare(0), t, v}
		v.Name = "other"
		if hold(t, v).pull(0)[0] == values[0] || otherSeed.pull(0)[0] == values[0] {
			t.Errorf("%v: the name or the seed makes no difference", kind)
		}
	}
}

func TestAKeyThatComesTwiceGetsOneRow(t *testing.T) {
	h := hold(t, tableOf(1))
	h.push([]uint64{5, 5}, 1, 2)
	if h.rows() != 1 {
		t.Errorf("%d rows", h.rows())
	}
	wantFloats(t, h.pull(5), -3)
}

func TestSumAddsUpRowsByKey(t *testing.T) {
	h := hold(t, tableOf(2))
	sum := h.Sum([]frame.Share{writeOp(frame.Push, []uint64{4, 9}, 1, 2, 3, 4), writeOp(frame.Push, []uint64{9, 1}, 10, 20, 30, 40)})
	if !slices.Equal(sum.IDs, []uint64{4, 9, 1}) {
		t.Errorf("keys %v", sum.IDs)
	}
	wantFloats(t, compute.Words[float32](sum.Values), 1, 2, 13, 24, 30, 40)
}

func TestARowIsAdmittedAtItsCount(t *testing.T) {
	v := tableOf(1)
	v.MinCount = 3
	h := hold(t, v)
	// Each row is a gradient and a count.
	h.push([]uint64{1, 2, 3}, 10, 1, 20, 2, 30, 3)
	wantFloats(t, h.lookup(1, 2, 3), 0, 0, -30)
	h = h.reloaded()
	h.push([]uint64{1, 2, 3}, 1, 1, 2, 1, 3, 1)
	wantFloats(t, h.lookup(1, 2, 3), 0, -2, -33)
	h.write(frame.Set, 1, []uint64{4}, 7)
	wantFloats(t, h.lookup(4), 7)
}

func TestIdleRowsAreEvictedAndMustBeEarnedAgain(t *testing.T) {
	v := tableOf(1)
	v.MinCount, v.MaxAge = 2, 8
	h := hold(t, v)
	h.push([]uint64{1}, 1, 1)
	h.push([]uint64{1, 2}, 1, 1, 1, 1)
	for age := 1; age <= 10; age++ {
		h.push([]uint64{3}, 1, 2)
		h = h.reloaded()
		if age <= 8 && h.lookup(1)[0] == 0 {
			t.Fatalf("evicted at age %d", age)
		}
	}
	h.push([]uint64{1, 2}, 1, 1, 1, 1)
	wantFloats(t, h.lookup(1, 2, 3), 0, 0, -10)
}

func TestABudgetKeepsTheRowsLastPushed(t *testing.T) {
	for _, minCount := range []uint32{0, 2} {
		v := tableOf(3)
		v.MinCount, v.MaxBytes = minCount, 20000
		h := hold(t, v)
		table := h.Share.(*Table)
		for i := range 200 {
			keys := append(series(1+20*i, 20), 0)
			h.push(keys, slices.Repeat([]float32{1}, len(keys)*table.pushed)...)
			h.push(keys[10:], slices.Repeat([]float32{1}, 11*table.pushed)...)
			if used := h.rows()*rowBytes(table.rule.record) + table.waiting.Len()*waitingBytes; used > 20000 || i > 50 && used < 15000 {
				t.Fatalf("%d bytes in use after %d batches", used, i)
			}
		}
		if got := h.lookup(0, 20, 4000); got[0] > -399 || got[3] != 0 || got[6] == 0 {
			t.Errorf("the hot, oldest and newest rows are %v", got)
		}
	}
}

func TestScanGivesEveryRowOnceInPages(t *testing.T) {
	const rows, width = 3000, 1000
	h, keys := hold(t, tableOf(width)), series(0, rows)
	values := make([]float32, rows*width)
	for i := range values {
		values[i] = float32(i / width)
	}
	h.write(frame.Set, 1, keys, values...)
	var hashes []uint64
	for from, more := uint64(0), true; more; more = from != 0 {
		page := testkit.Must(h.Share.(*Table).Scan(false, from))
		from = page.Next
		if len(page.Rows) > pageFloats*5/4 || len(page.Rows) != len(page.Keys)*width {
			t.Fatalf("a page has %d keys and %d floats", len(page.Keys), len(page.Rows))
		}
		for i, key := range page.Keys {
			wantFloats(t, page.Rows[i*width:][:1], float32(key))
			hashes = append(hashes, compute.HashKey(key))
		}
	}
	if len(hashes) != rows || !slices.IsSorted(hashes) || len(slices.Compact(hashes)) != rows {
		t.Errorf("%d rows, or out of order", len(hashes))
	}
	if page := testkit.Must(h.Share.(*Table).Scan(true, 0)); len(page.Keys) > 0 || page.Next != 0 {
		t.Errorf("the empty twin gave %v", page)
	}
}

func TestTheSavedTwinStaysBehind(t *testing.T) {
	for v, keys := range map[*pb.Variable][]uint64{denseOf(2): nil, tableOf(2): {7}} {
		v.Optimizer = &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 1}
		h, twin := hold(t, v), frame.Op{Kind: frame.Lookup, Saved: 1}
		h.push(keys, 1, 2)
		wantFloats(t, h.read(twin, keys...), 0, 0)
		h.save()
		h.push(keys, 1, 2)
		h = h.reloaded()
		wantFloats(t, h.read(twin, keys...), -1, -2)
		wantFloats(t, h.pull(keys...), -2, -4)
	}
}
