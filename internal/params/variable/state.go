package variable

import (
	"math"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// Slots returns how many floats of state an optimizer keeps for each weight.
func Slots(o *pb.Optimizer) int { return recordLength(o, 1) - 1 }

// stateLength returns how many floats a SetState sends for a row of n weights.
func (r *Rule) stateLength(n int) int { return Slots(r.Optimizer)*n + 1 }

// savedLength returns how much of the record of n weights the saved twin holds.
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

// setState gives the record of n weights the state that a SetState sent, and returns its count of steps.
func (r *Rule) setState(record []float32, n int, sent []float32) (steps uint32) {
	copy(record[n:], sent)
	// The state may come from a job with another rate or penalty, on which FTRL's z depends.
	r.align(record, n)
	return stepsOf(sent)
}

func stepsOf(sent []float32) uint32 {
	return uint32(min(max(float64(sent[len(sent)-1]), 0), math.MaxUint32))
}

// setStates applies a SetState. It creates no row and evicts none, so the table's weights stay as they are.
func (t *Table) setStates(keys []uint64, sent []float32) {
	length := t.rule.stateLength(t.width)
	t.rows.Visit(keys, recordLength(t.rule.Optimizer, t.width), func(i int, row []float32) {
		if row == nil {
			return
		}
		head, record := slab.Split(row)
		head.Steps = t.rule.setState(record, t.width, sent[i*length:][:length])
		t.stamp(&t.rows, head)
	})
}

// readState undoes setState. A record that is nil, or that is a twin's without the state, has the state of new weights.
func (r *Rule) readState(out, record []float32, n int, steps uint32) {
	if length := recordLength(r.Optimizer, n); len(record) < length {
		record, steps = make([]float32, length), 0
		r.reset(record, n)
	}
	copy(out, record[n:])
	out[len(out)-1] = float32(steps)
}

func (t *Table) readStates(op *frame.Share, out []float32) error {
	length := t.rule.stateLength(t.width)
	fill := func(i int, row []float32) {
		if row == nil {
			t.rule.readState(out[i*length:][:length], nil, t.width, 0)
			return
		}
		head, record := slab.Split(row)
		t.rule.readState(out[i*length:][:length], record, t.width, head.Steps)
	}
	if op.Saved != 0 {
		return t.saved.lookup(op.IDs, fill)
	}
	t.rows.Visit(op.IDs, recordLength(t.rule.Optimizer, t.width), fill)
	return nil
}

func (d *dense) setState(sent []float32) {
	length := d.rule.stateLength(1)
	for slot := range length - 1 {
		for i := range d.n {
			d.record[(slot+1)*d.n+i] = sent[i*length+slot]
		}
	}
	d.rule.align(d.record, d.n)
	d.steps = stepsOf(sent)
}

func (d *dense) readState(saved bool, out []float32) error {
	record, steps := d.record, d.steps
	if saved {
		record, steps = make([]float32, len(d.record)+1), 0
		d.rule.reset(record[:len(d.record)], d.n)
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
