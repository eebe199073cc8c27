package variable

import (
	"math"

	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// Slots returns how many floats of state an optimizer keeps for each weight.
func Slots(o *pb.Optimizer) int { return recordLength(o, 1) - 1 }

// stateLength returns how many floats a SetState sends for n weights.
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
