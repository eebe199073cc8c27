package variable

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/testing/testkit"
)

const (
	day      = 24 * 60 * 60
	someYear = 1_700_000_000
)

func expiring(t *testing.T, age uint32) held {
	v := tableOf(1)
	v.ExpireAfter = age
	return hold(t, v)
}

func timedPush(time uint32, events uint16, keys ...uint64) frame.Share {
	op := writeOp(frame.Push, keys, slices.Repeat([]float32{1}, len(keys))...)
	op.Time, op.Events = time, events
	return op
}

func (h held) pushAt(time uint32, events uint16, keys ...uint64) {
	op := timedPush(time, events, keys...)
	h.Write(&op, 1)
}

func (h held) has(key uint64) bool { return !h.Share.(*Table).Lacks([]uint64{key}) }

func (h held) wantKeys(when string, keys ...uint64) {
	h.t.Helper()
	if h.rows() != len(keys) || h.Share.(*Table).Lacks(keys) {
		h.t.Errorf("%s the table has %d rows, want those of %v", when, h.rows(), keys)
	}
}

func TestRowsExpireByTheTimeOfTheirEventsThroughRestores(t *testing.T) {
	testkit.SeedProperties(100)
	rapid.Check(t, func(r *rapid.T) {
		const age = 32 * day
		table := expiring(t, age)
		table.Share.(*Table).clock = rapid.SampledFrom([]uint32{0, math.MaxUint32 - 5}).Draw(r, "clock")
		restored, twin := held{}, table.reloaded()
		now, last := uint32(someYear), map[uint64]uint32{}
		for range 60 {
			// Some events come late, and some after a gap that is longer than the age.
			time := now + uint32(rapid.SampledFrom([]int{-40 * day, 0, 3600, day, 3 * day, 11 * day, 50 * day}).Draw(r, "step"))
			if len(last) == 0 {
				time = now
			}
			now = max(now, time)
			keys := rapid.SliceOfNDistinct(rapid.Uint64Range(0, 30), 1, 3, rapid.ID).Draw(r, "keys")
			table.pushAt(time, quorum, keys...)
			twin.pushAt(time, quorum, keys...)
			for _, key := range keys {
				last[key] = now
			}
			for key, seen := range last {
				if idle := now - seen; idle <= age && !table.has(key) || idle > age+age/sweepsPerAge && table.has(key) {
					r.Fatalf("key %d has been idle for %.1f days, and it is %v that it has a row", key, float64(idle)/day, table.has(key))
				}
			}
			if rapid.Bool().Draw(r, "restore") {
				restored, _ = table.catchUp(restored)
				twin = restored.reloaded()
			}
			if !twin.equals(table) || len(table.Share.(*Table).calendar.past) > sweepsPerAge+2 {
				r.Fatalf("a restored table has come to differ, or the calendar grows: %+v", table.Share.(*Table).calendar)
			}
		}
	})
}

func TestAStrayTimeEvictsNothing(t *testing.T) {
	table := expiring(t, 30*day)
	table.write(frame.Set, 1, []uint64{1}, 5)
	table.pushAt(1000, 1, 2)
	table.pushAt(someYear, 100, 3)
	table.pushAt(someYear+29*day, 100, 4)
	table.wantKeys("29 days after a warm start", 1, 2, 3, 4)

	for range 10 {
		table.pushAt(someYear+900*day, 1, 5)
		table.pushAt(someYear+29*day, 1, 4)
	}
	round := table.Sum([]frame.Share{timedPush(someYear+900*day, 1, 5), timedPush(someYear+30*day, 9, 4), writeOp(frame.Push, nil)})
	table.Write(&round, 1)
	table.wantKeys("after stray times", 1, 2, 3, 4, 5)

	// Events that come one by one move the time too, also across a restore, and their own rows are not old.
	for key := range uint64(quorum) {
		table = table.reloaded()
		table.pushAt(someYear+100*day, 1, 10+key)
	}
	table.wantKeys("after a gap", 10, 11, 12, 13)
	table.pushAt(someYear+200*day, quorum)
	table.wantKeys("after a push with no keys")
}

func TestAnOldRowDoesNotSeemNewWhenTheClockComesRound(t *testing.T) {
	table := expiring(t, 32*day)
	share := table.Share.(*Table)
	for key := range uint64(3) {
		table.pushAt(someYear+uint32(key)*10*day, quorum, key)
	}
	table.pushAt(someYear+30*day, quorum, 3)
	table.Mark()
	// Each turn stands for the 2²⁹ pushes up to a sweep of the ages.
	for range 17 {
		share.clock |= 1<<29 - 1
		table.pushAt(someYear+30*day, quorum, 3)
		table.pushAt(someYear+30*day, quorum, 3)
	}
	if head, _ := share.rows.Row(share.rows.Find(0)); share.clock-head.Clock < 3<<30 {
		t.Errorf("a row that has been idle for 2³³ pushes has the age %d", share.clock-head.Clock)
	}
	if _, _, known := table.Sizes(); known {
		t.Error("a delta checkpoint would lack the rows whose clocks were changed")
	}
	table.pushAt(someYear+33*day, quorum)
	table.wantKeys("after 33 days", 1, 2, 3)
	table.pushAt(someYear+43*day, quorum)
	table.wantKeys("after 43 days", 2, 3)
	if share.rows.Stride() != slab.HeadWords+1 {
		t.Errorf("a row takes %d words", share.rows.Stride())
	}
}
