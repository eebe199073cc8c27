package variable

import (
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// update runs the optimizers on a batch of rows whose heads already count this step. It skips those that are nil.
func (t *Table) update(rows []*float32, pushed []float32, scale float32) {
	for _, m := range t.members {
		m.updateRows(rows, pushed[m.weights:], t.pushed, scale)
	}
}

// updateRows is update for one table's columns. The gradient of rows[i] starts at gradients[i*stride].
func (m member) updateRows(rows []*float32, gradients []float32, stride int, scale float32) {
	c := kernel.Columns{Weights: slab.HeadWords + m.weights, State: slab.HeadWords + m.state, Width: m.width}
	switch o := m.Optimizer; o.Kind {
	case pb.Optimizer_ADAGRAD:
		kernel.AdagradRows(rows, c, gradients, stride, o.Rate*scale, o.Epsilon)
	case pb.Optimizer_ROWWISE_ADAGRAD:
		kernel.RowAdagradRows(rows, c, gradients, stride, o.Rate*scale, o.Epsilon)
	default:
		for i, row := range rows {
			if row == nil {
				continue
			}
			weights, state := m.split(kernel.Floats(row, slab.HeadWords, m.state+m.stateWidth))
			m.update(weights, state, gradients[i*stride:][:m.width], slab.HeadOf(row).Steps, scale)
		}
	}
}

// startRecord gives a new row its starting weights and state.
func (s *store) startRecord(key uint64, record []float32) {
	for _, m := range s.rule.members {
		weights, state := m.split(record)
		m.start(weights, key, 0)
		m.reset(weights, state)
	}
}

// startWeights gives the weights that a key's row would start with.
func (t *Table) startWeights(key uint64, weights []float32) {
	for _, m := range t.members {
		m.start(weights[m.weights-t.own.weights:][:m.width], key, 0)
	}
}

// setRecord replaces the table's weights in a record, and resets their state.
func (t *Table) setRecord(record, weights []float32) {
	copy(record[t.own.weights:], weights)
	for _, m := range t.members {
		m.reset(m.split(record))
	}
}

// forget is [Rule.forget] for each table in a record.
func (t *Table) forget(record []float32, steps uint32) (kept uint32) {
	for _, m := range t.members {
		weights, state := m.split(record)
		kept = m.forget(weights, state, steps)
	}
	return kept
}

// alignRows aligns each row of a table that was just imported.
func (t *Table) alignRows() {
	for _, m := range t.members {
		if m.Optimizer.Kind != pb.Optimizer_FTRL {
			continue
		}
		for row := range uint32(t.rows.Len()) {
			_, record := t.rows.Row(row)
			m.align(m.split(record))
		}
	}
}
