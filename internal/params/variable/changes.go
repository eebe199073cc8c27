package variable

import (
	"io"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/params/spool"
	"github.com/muster/muster/internal/pb"
)

const (
	// A small table may remember this many evictions more than it has rows.
	spareEvictions = 64
	// Changes are read about this many words at a time.
	batchWords = 1 << 16
)

// tracked is a slab that records its changes since the last Mark, for delta checkpoints. Each row's clock says whether
// it was written.
type tracked struct {
	*slab.Table
	// known is set from the mark until there are too many evictions to remember.
	known   bool
	evicted []uint64
	// written estimates how many rows were written since the mark.
	written int
	// order lists the first len(order) rows by their keys' hashes, from one page of a scan to the next. It is dropped after the last
	// page, when rows are renumbered, and at the mark, so a scan that was abandoned does not hold memory for long.
	order []uint32
	// journal is nil unless the job publishes this table. The mark does not affect it.
	journal *journal
}

func (s *tracked) retain(keep func(*slab.Head) bool) {
	if j := s.journal; j != nil {
		keep = j.watch(keep)
		defer func() { j.bound(s.Len()) }()
	}
	s.Retain(func(h *slab.Head) bool {
		kept := keep(h)
		if !kept {
			s.order = nil
		}
		if !kept && s.known {
			s.evicted = append(s.evicted, h.Key())
		}
		return kept
	})
	if len(s.evicted) > s.Len()+spareEvictions {
		s.known, s.evicted = false, nil
	}
}

// changed reports whether a row was written since the mark. Once the clock has
// wrapped round it may say so of an old row too, which only costs its bytes.
func (t *Table) changed(h *slab.Head) bool { return uint64(t.clock-h.Clock) < t.sinceMark }

func (t *Table) stamp(s *tracked, h *slab.Head) {
	if !t.changed(h) {
		s.written++
	}
	h.Clock = t.clock
}

// Mark implements Share.
func (t *Table) Mark() {
	t.rows = tracked{Table: t.rows.Table, known: true, journal: t.rows.journal}
	t.waiting = tracked{Table: t.waiting.Table, known: true}
	t.sinceMark, t.savedSinceMark = 0, false
}

// Sizes implements Share.
func (t *Table) Sizes() (whole, changes int, known bool) {
	whole = t.saved.content.Len()
	if t.savedSinceMark {
		changes = whole
	}
	for _, s := range []*tracked{&t.rows, &t.waiting} {
		whole += 4 * s.Len() * s.Stride()
		changes += 4*min(s.written, s.Len())*s.Stride() + 8*len(s.evicted)
	}
	return whole, changes, t.rows.known && t.waiting.known
}

// ExportChanges implements Share.
func (t *Table) ExportChanges(head *pb.Share, out *spool.Spool) {
	head.Clock, head.Calendar, head.Delta = uint64(t.clock), t.calendar.export(), true
	for _, s := range []*tracked{&t.rows, &t.waiting} {
		out.Add(compute.Bytes(s.evicted))
		start := out.Len()
		for row := range uint32(s.Len()) {
			if h, _ := s.Row(row); t.changed(h) {
				out.Add(compute.Bytes(s.Words(row)))
			}
		}
		head.Words = append(head.Words, 2*uint64(len(s.evicted)), uint64(out.Len()-start)/4)
	}
	if t.savedSinceMark {
		appendTwin(head, out, t.saved.content)
	}
}

// importChanges evicts before it writes, so a key that came back is kept, and the rows end in their original order.
func (t *Table) importChanges(space spool.Space, head *pb.Share, from io.Reader) error {
	if len(head.Words) != 4 && len(head.Words) != 5 {
		return errShape
	}
	t.clock, t.calendar = uint32(head.Clock), calendarOf(head.Calendar)
	for i, table := range []*slab.Table{t.rows.Table, t.waiting.Table} {
		if err := importEvictions(table, head.Words[2*i], from); err != nil {
			return err
		}
		if err := readBatches(from, head.Words[2*i+1], table.Stride(), table.Put); err != nil {
			return err
		}
	}
	t.alignRows()
	if len(head.Words) == 4 {
		return nil
	}
	return t.importTwin(space, head.Words[4], from)
}

func importEvictions(table *slab.Table, length uint64, from io.Reader) error {
	evicted := slab.New(0)
	err := readBatches(from, length, 2, func(batch []float32) {
		for _, key := range compute.Words[uint64](compute.Bytes(batch)) {
			if evicted.Find(key) == slab.Absent {
				evicted.Insert(key)
			}
		}
	})
	if err == nil && length > 0 {
		table.Retain(func(h *slab.Head) bool { return evicted.Find(h.Key()) == slab.Absent })
	}
	return err
}

// readBatches passes on an array in whole records. A damaged length never decides how much is allocated.
func readBatches(from io.Reader, length uint64, stride int, use func([]float32)) error {
	if length%uint64(stride) != 0 {
		return errShape
	}
	batch := make([]float32, min(length, uint64((batchWords/stride+1)*stride)))
	for ; length > 0; length -= uint64(len(batch)) {
		batch = batch[:min(length, uint64(len(batch)))]
		if err := readFloats(from, batch); err != nil {
			return err
		}
		use(batch)
	}
	return nil
}
