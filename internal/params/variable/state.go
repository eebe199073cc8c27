package variable

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// Slots returns how many kinds of state an optimizer keeps.
func Slots(o *pb.Optimizer) int { return recordLength(o, 1) - 1 }

func isRowwise(o *pb.Optimizer) bool { return o.GetKind() == pb.Optimizer_ROWWISE_ADAGRAD }

// slotWidth returns how many floats each slot has for n weights.
func slotWidth(o *pb.Optimizer, n int) int {
	if isRowwise(o) {
		return 1
	}
	return n
}

// stateLength returns how many floats a SetState sends for a row of n weights.
func (r *Rule) stateLength(n int) int { return recordLength(r.Optimizer, n) - n + 1 }

// savedLength returns how much of the record of a block of n weights the saved twin holds.
func (r *Rule) savedLength(n int) int {
	if r.SavesState {
		return recordLength(r.Optimizer, n)
	}
	return n
}

// denseTwinLength returns the words in the saved twin of a block of n weights. With the state it ends in the count of steps.
func (r *Rule) denseTwinLength(n int) int {
	if r.SavesState {
		return r.savedLength(n) + 1
	}
	return n
}

func stepsOf(sent []float32) uint32 {
	return uint32(min(max(float64(sent[len(sent)-1]), 0), math.MaxUint32))
}

// setStates applies a SetState. It creates no row and evicts none, so the table's weights stay as they are.
func (t *Table) setStates(keys []uint64, sent []float32) {
	length := t.own.stateLength(t.width)
	t.rows.Visit(keys, t.rule.record, func(i int, row []float32) {
		if row == nil {
			return
		}
		head, record := slab.Split(row)
		weights, state := t.own.split(record)
		given := sent[i*length:][:length]
		copy(state, given)
		// The state may come from a job with another rate or penalty, on which FTRL's z depends.
		t.own.align(weights, state)
		head.Steps = stepsOf(given)
		t.stamp(&t.rows, head)
	})
}

// readStates undoes setStates. A row that is absent, or that is a twin's without the state, has the state of new weights.
func (t *Table) readStates(op *frame.Share, out []float32) error {
	length := t.own.stateLength(t.width)
	fresh := make([]float32, length)
	t.own.reset(make([]float32, t.width), fresh[:length-1])
	stateless := op.Saved != 0 && !t.rule.SavesState
	fill := func(i int, row []float32) {
		into := out[i*length:][:length]
		if row == nil || stateless {
			copy(into, fresh)
			return
		}
		head, record := slab.Split(row)
		_, state := t.own.split(record)
		copy(into, state)
		into[length-1] = float32(head.Steps)
	}
	if op.Saved != 0 {
		return t.saved.lookup(op.IDs, fill)
	}
	t.rows.Visit(op.IDs, t.rule.record, fill)
	return nil
}

func (d *dense) setState(sent []float32) {
	length := d.rule.stateLength(1)
	for slot := range length - 1 {
		for i := range d.n {
			d.record[(slot+1)*d.n+i] = sent[i*length+slot]
		}
	}
	d.rule.align(d.split())
	d.steps = stepsOf(sent)
}

func (d *dense) readState(saved bool, out []float32) error {
	record, steps := d.record, d.steps
	if saved {
		record, steps = make([]float32, len(d.record)+1), 0
		d.rule.reset(record[:d.n], record[d.n:len(d.record)])
	}
	if saved && d.rule.SavesState && d.saved.Len() > 0 {
		if err := d.saved.Read(compute.Bytes(record), 0); err != nil {
			return err
		}
		steps = math.Float32bits(record[len(d.record)])
	}
	length := d.rule.stateLength(1)
	for i := range d.n {
		for slot := range length - 1 {
			out[i*length+slot] = record[(slot+1)*d.n+i]
		}
		out[(i+1)*length-1] = float32(steps)
	}
	return nil
}
