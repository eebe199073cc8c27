package variable

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/params/slab"
)

const (
	minBudgetRows = 4
	// An index is at least three eighths full.
	indexBytes   = 22
	waitingBytes = 4*slab.HeadWords + indexBytes
)

// rowBytes returns the most that a row takes, whose record has that many floats.
func rowBytes(record int) int { return 4*(slab.HeadWords+record) + indexBytes }

// RowBytes returns the most that a new row of a table takes. For a part that is the joint table's whole row.
func (r *Rule) RowBytes() int { return rowBytes(r.record) }

// admit counts occurrences of a key that has no row, and reports whether it has occurred often enough to get one.
func (t *Table) admit(key uint64, occurrences uint32) bool {
	row := t.waiting.Find(key)
	if row == slab.Absent {
		if occurrences >= t.rule.MinCount {
			return true
		}
		row = t.waiting.Insert(key)
	}
	head, _ := t.waiting.Row(row)
	head.Steps += occurrences
	t.stamp(&t.waiting, head)
	if head.Steps < t.rule.MinCount {
		return false
	}
	// The count starts again, in case the row is evicted later.
	head.Steps = 0
	return true
}

// evict enforces the age limits and the memory budget. A sweep reads every row, so sweeps are rare and each evicts many rows.
func (t *Table) evict() {
	t.expire()
	if age := t.rule.MaxAge; age > 0 && t.clock%max(age/4, 1) == 0 {
		young := func(h *slab.Head) bool { return t.clock-h.Clock <= age }
		t.rows.retain(young)
		t.waiting.retain(young)
	}
	if budget := int(t.rule.MaxBytes) / t.rule.partitions; budget > 0 {
		if t.counted() {
			t.keepNewest(&t.waiting, max(budget/4/waitingBytes, 1))
			budget -= budget / 4
		}
		t.keepNewest(&t.rows, budget/t.rule.RowBytes())
	}
}

// keepNewest evicts the stalest rows of a table that has more than `most`, until it is an eighth below that.
func (t *Table) keepNewest(table *tracked, most int) {
	if table.Len() <= most {
		return
	}
	order := func(a, b slab.Head) int {
		return cmp.Or(cmp.Compare(t.clock-a.Clock, t.clock-b.Clock), cmp.Compare(a.Key(), b.Key()))
	}
	heads := make([]slab.Head, table.Len())
	for row := range heads {
		head, _ := table.Row(uint32(row))
		heads[row] = *head
	}
	slices.SortFunc(heads, order)
	firstToGo := heads[most-most/8]
	table.retain(func(h *slab.Head) bool { return order(*h, firstToGo) < 0 })
}

// limitAges keeps the clock from coming round to an old row's, which would then seem new. A busy table gets there in days.
// Now and then it brings the oldest rows forward, though not to an age that a limit could name, and keeps their order with the calendar.
func (t *Table) limitAges() {
	const every, oldest = 1 << 29, 3 << 30
	if t.clock%every != every-1 {
		return
	}
	past := slices.Clone(t.calendar.past)
	limited := func(clock uint32) uint32 {
		age := t.clock - clock
		if age <= oldest {
			return clock
		}
		clock = t.clock - oldest
		for _, end := range past {
			if since := t.clock - end.clock; since > oldest && since <= age {
				clock--
			}
		}
		return clock
	}
	for i, end := range past {
		t.calendar.past[i].clock = limited(end.clock)
	}
	for _, s := range []*tracked{&t.rows, &t.waiting} {
		for row := range uint32(s.Len()) {
			head, _ := s.Row(row)
			head.Clock = limited(head.Clock)
		}
		// A delta would lack these rows, so the next checkpoint must be whole.
		s.known, s.evicted = false, nil
	}
}
