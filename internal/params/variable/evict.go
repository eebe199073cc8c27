package variable

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

const (
	minBudgetRows = 4
	// An index is at least three eighths full.
	indexBytes   = 22
	waitingBytes = 4*slab.HeadWords + indexBytes
)

func rowBytes(v *pb.Variable) int {
	return 4*(slab.HeadWords+recordLength(v.Optimizer, int(v.Size))) + indexBytes
}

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

// evict enforces the age limit and the memory budget. A sweep reads every row, so sweeps are rare and each evicts many rows.
func (t *Table) evict() {
	if age := t.rule.MaxAge; age > 0 && t.clock%max(age/4, 1) == 0 {
		young := func(h *slab.Head) bool { return t.clock-h.Clock <= age }
		t.rows.retain(young)
		t.waiting.retain(young)
	}
	if budget := int(t.rule.MaxBytes) / t.rule.partitions; budget > 0 {
		if t.pushed > t.width {
			t.keepNewest(&t.waiting, max(budget/4/waitingBytes, 1))
			budget -= budget / 4
		}
		t.keepNewest(&t.rows, budget/rowBytes(t.rule.Variable))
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
