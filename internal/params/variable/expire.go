package variable

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

const (
	// The time moves only once this many events have reached it, so a stray one with a wrong time evicts nothing.
	quorum = 4
	// A table is swept this many times while a row ages, so a row outstays its age by at most that part of it.
	sweepsPerAge = 16
)

// calendar relates a table's clock, which counts pushes, to the time of the events in those pushes. Each row has the clock of its
// last push already, so rows expire by time without holding one.
//
// It follows from the pushes alone, in their order. Its time never goes back, so a late event counts as one of the present.
type calendar struct {
	// now is 0 until the first events have come. Rows that were set before that count as pushed to then.
	now uint32
	// past has the end of each period that has not expired, oldest first.
	past []moment
	// ahead is the time that some events have reached, too few so far, with the clock from before the first of them.
	ahead  moment
	events uint32
}

// moment is a time in seconds, with the table's clock.
type moment struct{ time, clock uint32 }

// advance takes the time of a push that is about to be applied at the clock after this one.
func (c *calendar) advance(op *frame.Op, clock, age uint32) {
	switch {
	case op.Events == 0:
		return
	case op.Time <= c.now:
		c.events = 0
		return
	case c.events == 0:
		c.ahead = moment{op.Time, clock}
	case op.Events >= quorum:
		c.ahead.time = op.Time
	default:
		c.ahead.time = min(c.ahead.time, op.Time)
	}
	c.events += uint32(op.Events)
	if c.events < quorum {
		return
	}
	period := max(age/sweepsPerAge, 1)
	if c.now != 0 && c.ahead.time/period != c.now/period {
		c.past = append(c.past, moment{c.now, c.ahead.clock})
	}
	c.now, c.events = c.ahead.time, 0
}

// expire evicts the rows whose last push came in a period that has ended longer ago than their age.
func (t *Table) expire() {
	c, ended := &t.calendar, 0
	for ended < len(c.past) && c.now-c.past[ended].time > t.rule.ExpireAfter {
		ended++
	}
	if ended == 0 {
		return
	}
	pushesSince := t.clock - c.past[ended-1].clock
	c.past = slices.Delete(c.past, 0, ended)
	young := func(h *slab.Head) bool { return t.clock-h.Clock < pushesSince }
	t.rows.retain(young)
	t.waiting.retain(young)
}

// sumTimes gives a round's sum the latest time that enough events agree on, or else the earliest that any has.
func sumTimes(sum *frame.Op, pushes []frame.Share) {
	var timed []frame.Op
	for _, push := range pushes {
		if push.Events > 0 {
			timed = append(timed, push.Op)
		}
	}
	slices.SortFunc(timed, func(a, b frame.Op) int { return cmp.Compare(b.Time, a.Time) })
	sum.Time, sum.Events = 0, 0
	for _, op := range timed {
		if sum.Events < quorum {
			sum.Time, sum.Events = op.Time, sum.Events+min(op.Events, quorum)
		}
	}
}

// export returns nil for a calendar that has seen no time, so other tables store nothing for it.
func (c *calendar) export() *pb.Calendar {
	if c.now == 0 && c.events == 0 {
		return nil
	}
	stored := &pb.Calendar{Now: c.now, Ahead: &pb.Calendar_Moment{Time: c.ahead.time, Clock: c.ahead.clock}, Events: c.events}
	for _, m := range c.past {
		stored.Past = append(stored.Past, &pb.Calendar_Moment{Time: m.time, Clock: m.clock})
	}
	return stored
}

func calendarOf(stored *pb.Calendar) calendar {
	ahead := stored.GetAhead()
	c := calendar{now: stored.GetNow(), ahead: moment{ahead.GetTime(), ahead.GetClock()}, events: stored.GetEvents()}
	for _, m := range stored.GetPast() {
		c.past = append(c.past, moment{m.GetTime(), m.GetClock()})
	}
	return c
}
