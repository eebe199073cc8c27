package variable

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
)

// A table is read and written a batch of keys at a time. One pass finds all their rows, so that the cache misses overlap, and then one
// call of a kernel copies or updates them all.

// Read implements Share.
func (t *Table) Read(op *frame.Share, out []byte) error {
	floats := compute.Words[float32](out)
	switch {
	case op.Kind == frame.LookupState:
		return t.readStates(op, floats)
	case op.Saved != 0:
		return t.readSaved(op, floats)
	}
	var found [slab.Batch]*float32
	for keys := range slab.Batches(op.IDs) {
		rows := found[:len(keys)]
		if op.Kind == frame.Pull {
			// A pull is usually followed by a push of the same keys.
			t.rows.FindAndRemember(keys, t.own.weights+t.width, rows)
		} else {
			t.rows.FindAll(keys, t.own.weights+t.width, rows)
		}
		kernel.GatherRows(floats, rows, slab.HeadWords+t.own.weights, t.width)
		for i, row := range rows {
			if row == nil {
				t.readAbsent(op.Kind, keys[i], floats[i*t.width:][:t.width])
			}
		}
		floats = floats[len(keys)*t.width:]
	}
	return nil
}

func (t *Table) readSaved(op *frame.Share, out []float32) error {
	return t.saved.lookup(op.IDs, func(i int, row []float32) {
		weights := out[i*t.width:][:t.width]
		if row == nil {
			t.readAbsent(op.Kind, op.IDs[i], weights)
		} else {
			copy(weights, row[slab.HeadWords+t.own.weights:])
		}
	})
}

// readAbsent gives the weights of a key that has no row.
func (t *Table) readAbsent(kind frame.Kind, key uint64, weights []float32) {
	if kind == frame.Pull {
		t.startWeights(key, weights)
	} else {
		clear(weights)
	}
}

// Write implements Share.
func (t *Table) Write(op *frame.Share, scale float32) {
	if t.rule.ExpireAfter > 0 {
		t.calendar.advance(&op.Op, t.clock, t.rule.ExpireAfter)
	}
	t.limitAges()
	t.clock++
	t.sinceMark++
	values := compute.Words[float32](op.Values)
	switch op.Kind {
	case frame.SetState:
		t.setStates(op.IDs, values)
		return
	case frame.Set:
		t.set(op.IDs, values)
	default:
		for keys := range slab.Batches(op.IDs) {
			t.push(keys, values, scale)
			values = values[len(keys)*t.pushed:]
		}
	}
	if t.rows.journal != nil {
		t.noteWritten(op.IDs)
	}
	t.evict()
}

// recordLength returns the floats of a row after its head.
func (t *Table) recordLength() int { return t.rows.Stride() - slab.HeadWords }

func (t *Table) set(keys []uint64, weights []float32) {
	t.rows.Visit(keys, t.recordLength(), func(i int, row []float32) {
		if row == nil {
			row = t.rows.Words(t.rows.Insert(keys[i]))
			if t.own.isPart {
				t.startRecord(keys[i], row[slab.HeadWords:])
			}
		}
		head, record := slab.Split(row)
		head.Steps = 0
		t.stamp(&t.rows, head)
		t.setRecord(record, weights[i*t.width:][:t.width])
	})
}

// push applies the gradients of one batch of keys, and creates the rows that it admits.
func (t *Table) push(keys []uint64, pushed []float32, scale float32) {
	var found [slab.Batch]*float32
	rows := found[:len(keys)]
	t.rows.FindAgain(keys, t.recordLength(), rows)
	admit := func(i int) bool { return !t.counted() || t.admit(keys[i], uint32(pushed[i*t.pushed+t.width])) }
	t.rows.InsertAll(keys, rows, admit, t.startRecord)
	for _, row := range rows {
		if row == nil {
			continue
		}
		head := slab.HeadOf(row)
		if t.rule.Memory > 0 {
			head.Steps = t.forget(t.rows.At(row)[slab.HeadWords:], head.Steps)
		}
		head.Steps = nextStep(head.Steps)
		t.stamp(&t.rows, head)
	}
	t.update(rows, pushed, scale)
}
