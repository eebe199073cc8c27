package variable

import (
	"io"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

// Table is a partition's share of an embedding table.
type Table struct {
	*store
	// own has the table's columns of the rows, and members those of each table among them. They differ only in a joint table,
	// which has no state of its own.
	own     member
	members []member
	width   int
}

// store holds a table's rows. The parts of a joint table use that table's.
type store struct {
	rule *Rule
	// pushed is the width of a pushed row, which ends with a count if keys must be admitted.
	pushed int
	rows   tracked
	// waiting holds the keys that are not admitted yet, with their counts in Steps.
	waiting tracked
	saved   *twin
	// clock counts the pushes that this share has applied.
	clock uint32
	// sinceMark counts those after the mark, and never wraps round.
	sinceMark      uint64
	savedSinceMark bool
	calendar       calendar
}

func newTable(r *Rule) *Table {
	width := int(r.Size)
	t := &Table{store: &store{rule: r, pushed: width}, own: r.members[0], members: r.members, width: width}
	if len(r.Parts) > 0 {
		t.own = member{r, columns{width: width}}
	}
	t.saved = t.newTwin(spool.Space{}, 0)
	t.rows.Table, t.waiting.Table = slab.New(r.record), slab.New(0)
	if t.counted() {
		t.pushed++
	}
	return t
}

// counted reports whether keys must be admitted.
func (s *store) counted() bool { return s.rule.MinCount > 1 }

// Fits implements Share.
func (t *Table) Fits(op *frame.Op) bool {
	switch op.Kind {
	case frame.Push:
		return carries(op, 4*int(op.Keys)*t.pushed)
	case frame.LookupState, frame.SetState:
		return carries(op, 4*int(op.Keys)*t.own.stateLength(t.width))
	}
	return carries(op, 4*int(op.Keys)*t.width)
}

// Sum implements Share.
func (t *Table) Sum(pushes []frame.Share) frame.Share {
	sum := frame.Share{Op: pushes[0].Op}
	sumTimes(&sum.Op, pushes)
	var sums []float32
	positions := slab.New(0)
	for _, push := range pushes {
		values := compute.Words[float32](push.Values)
		for i, key := range push.IDs {
			row := values[i*t.pushed:][:t.pushed]
			if at := positions.Find(key); at != slab.Absent {
				kernel.Add(sums[int(at)*t.pushed:][:t.pushed], row)
			} else {
				positions.Insert(key)
				sum.IDs = append(sum.IDs, key)
				sums = append(sums, row...)
			}
		}
	}
	sum.Values = compute.Bytes(sums)
	return sum
}

// Save implements Share.
func (t *Table) Save(space spool.Space) error {
	saved, err := t.twinOf(space, t.rows.Len(), t.rows.Words)
	if err != nil {
		return err
	}
	t.setTwin(saved)
	t.savedSinceMark = true
	return nil
}

// Export implements Share.
func (t *Table) Export(head *pb.Share, out *spool.Spool) {
	head.Clock, head.Calendar = uint64(t.clock), t.calendar.export()
	appendArray(head, out, t.rows.Chunks()...)
	appendArray(head, out, t.waiting.Chunks()...)
	appendTwin(head, out, t.saved.content)
}

// Import implements Share.
func (t *Table) Import(space spool.Space, head *pb.Share, from io.Reader) error {
	if head.Delta {
		return t.importChanges(space, head, from)
	}
	if len(head.Words) != 3 {
		return errShape
	}
	t.clock, t.calendar = uint32(head.Clock), calendarOf(head.Calendar)
	for i, table := range []*slab.Table{t.rows.Table, t.waiting.Table} {
		if err := load(table, head.Words[i], from); err != nil {
			return err
		}
	}
	t.alignRows()
	return t.importTwin(space, head.Words[2], from)
}

func load(table *slab.Table, length uint64, from io.Reader) error {
	if table.Len() > 0 {
		return errShape
	}
	return table.Load(int(length), func(into []float32) error { return readFloats(from, into) })
}

// Lacks reports whether any of the keys has no row.
func (t *Table) Lacks(keys []uint64) bool {
	return slices.ContainsFunc(keys, func(key uint64) bool { return t.rows.Find(key) == slab.Absent })
}

// Len returns the number of rows.
func (t *Table) Len(saved bool) int {
	if saved {
		return t.saved.rows
	}
	return t.rows.Len()
}
