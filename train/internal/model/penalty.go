package model

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// selfPenalising is a network whose default penalties go beyond those that its parameters state. Its lists count lightly in them too.
type selfPenalising interface{ holdMeanPair(weight float32) }

func (m *Model) penalise(o Objective, weight float32) {
	n, penalises := m.Network.(selfPenalising)
	ownPenalties := penalises && o.L2 == nil
	if ownPenalties {
		n.holdMeanPair(weight)
	}
	counted := false
	for _, p := range m.Parameters {
		l1, l2 := max(o.L1, p.L1), p.L2
		if o.L2 != nil {
			l1, l2 = o.L1, *o.L2
		}
		switch {
		case p.Bias || l1 == 0 && l2 == 0:
		case !p.Table:
			shrink(p.Grad, p.Value, weight*l1, weight*l2)
		default:
			if !counted {
				m.countUses(ownPenalties && m.orderedLists)
				counted = true
			}
			m.penaliseRows(p, l1, l2)
		}
	}
}

// penaliseRows charges each row of a table by its uses.
func (m *Model) penaliseRows(table *nn.Parameter, l1, l2 float32) {
	width := table.Size()
	m.penalties = compute.Resize(m.penalties, len(m.uses))
	for key, uses := range m.uses {
		m.penalties[key] = kernel.Entry{Sum: uint32(key * width), Row: uint32(key * width), Value: uses * l2}
	}
	kernel.PoolGrad(table.Grad, table.Value, m.penalties, width)
	if l1 == 0 {
		return
	}
	for key, uses := range m.uses {
		addSigns(rowOf(table.Grad, key, width), rowOf(table.Value, key, width), uses*l1)
	}
}

// countUses sums, for each key, the weights of the examples that have it.
// With lightLists an item counts by its value, as its gradient does, or else long lists could learn nothing against the penalty.
func (m *Model) countUses(lightLists bool) {
	b := &m.batch
	m.uses = compute.Resize(m.uses, m.keys)
	uses := m.uses
	clear(uses)
	for i := range b.Len() {
		weight, first, end := float32(1), b.Offsets[i], b.Offsets[i+1]
		if b.Weights != nil {
			weight = b.Weights[i]
		}
		if !lightLists {
			for _, key := range b.Index[first:end] {
				uses[key] += weight
			}
			continue
		}
		for entry := first; entry < end; entry++ {
			use := weight
			if m.enc.Fields[b.Fields[entry]].Kind == feature.List {
				use *= b.Values[entry]
			}
			uses[b.Index[entry]] += use
		}
	}
}

func shrink(grad, values []float32, l1, l2 float32) {
	kernel.Axpy(grad, values, l2)
	addSigns(grad, values, l1)
}

// addSigns adds the gradient of an L1 penalty.
func addSigns(grad, values []float32, l1 float32) {
	if l1 == 0 {
		return
	}
	for i, value := range values {
		if value > 0 {
			grad[i] += l1
		} else if value < 0 {
			grad[i] -= l1
		}
	}
}
