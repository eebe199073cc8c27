package variable

import (
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/params/slab"
	"github.com/muster/muster/internal/pb"
)

// update runs the optimizer on a batch of rows whose heads already count this step. It skips those that are nil.
func (t *Table) update(rows []*float32, pushed []float32, scale float32) {
	columns := kernel.Columns{Weights: slab.HeadWords, State: slab.HeadWords + t.width, Width: t.width}
	t.rule.updateRows(rows, columns, pushed, t.pushed, scale)
}

// updateRows is update for some columns of a batch of rows. The gradient of rows[i] starts at gradients[i*stride].
func (r *Rule) updateRows(rows []*float32, c kernel.Columns, gradients []float32, stride int, scale float32) {
	if o := r.Optimizer; o.Kind == pb.Optimizer_ADAGRAD {
		kernel.AdagradRows(rows, c, gradients, stride, o.Rate*scale, o.Epsilon)
		return
	}
	length := recordLength(r.Optimizer, c.Width)
	for i, row := range rows {
		if row != nil {
			r.update(kernel.Floats(row, c.Weights, length), gradients[i*stride:][:c.Width], slab.HeadOf(row).Steps, scale)
		}
	}
}
