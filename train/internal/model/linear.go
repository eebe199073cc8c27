package model

import (
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

func (n *network) add(p *nn.Parameter, t term) {
	n.parameters = append(n.parameters, p)
	n.terms = append(n.terms, t)
}

// addLinear adds the bias, a slope for each number, and a weight for each key.
func (n *network) addLinear(enc *feature.Encoding, shape nn.Shape) {
	bias := &nn.Parameter{Name: "bias", Shape: []int{shape.Outputs}, Rate: 1, Bias: true}
	n.add(bias, &biasTerm{bias: bias})
	if shape.Dense > 0 {
		weight := &nn.Parameter{
			Name: "numeric", Shape: []int{shape.Dense, shape.Outputs}, Parts: shape.Numbers,
			Rate: sumRate(shape.Dense) * float32(n.tuning.numericRate),
			L1:   float32(n.tuning.numericL1), L2: float32(n.tuning.numericL2),
		}
		n.add(weight, &numericTerm{weight: weight})
	}
	if len(shape.Fields) == 0 {
		return
	}
	slots, names := linearSlots(enc)
	table := nn.NewTable("linear", len(names)*shape.Outputs, 0)
	table.Rate, table.L2, table.Parts = linearRate(enc), float32(n.tuning.linearL2), names
	if len(names) == 1 {
		n.add(table, nn.NewSum(table))
	} else {
		n.add(table, &slotSum{table: table, slots: slots, outputs: shape.Outputs})
	}
}

// linearSlots returns each field's slot in a row of linear weights, and the slots' names.
// The fields with keys of their own have the first, and each field that shares another's has one to itself.
func linearSlots(enc *feature.Encoding) (slots []int, names []string) {
	slots, names = make([]int, len(enc.Fields)), []string{""}
	for i, field := range enc.Fields {
		if field.Space != "" {
			slots[i] = len(names)
			names = append(names, field.Name)
		}
	}
	return slots, names
}

type biasTerm struct {
	bias *nn.Parameter
	out  []float32
}

func (t *biasTerm) Forward(b *nn.Batch) []float32 {
	t.out = t.out[:0]
	for range b.Len() {
		t.out = append(t.out, t.bias.Value...)
	}
	return t.out
}

func (t *biasTerm) Backward(b *nn.Batch, grad []float32) {
	kernel.ColumnSums(t.bias.Grad, grad, b.Len(), t.bias.Size())
}

type numericTerm struct {
	weight *nn.Parameter
	out    []float32
}

func (t *numericTerm) Forward(b *nn.Batch) []float32 {
	inputs, outputs := t.weight.Shape[0], t.weight.Shape[1]
	t.out = compute.Resize(t.out, b.Len()*outputs)
	kernel.MatMul(t.out, b.Dense, t.weight.Value, b.Len(), outputs, inputs)
	return t.out
}

func (t *numericTerm) Backward(b *nn.Batch, grad []float32) {
	kernel.MatMulTA(t.weight.Grad, b.Dense, grad, t.weight.Shape[0], t.weight.Shape[1], b.Len())
}

// slotSum is [nn.Sum] where fields share keys. An item's weight in a history is not its weight as the candidate,
// so a key's row has a slot for each field that may hold it.
type slotSum struct {
	table   *nn.Parameter
	slots   []int
	outputs int
	out     []float32
}

func (s *slotSum) Forward(b *nn.Batch) []float32 {
	s.out = compute.Resize(s.out, b.Len()*s.outputs)
	clear(s.out)
	for i := range b.Len() {
		for entry := b.Offsets[i]; entry < b.Offsets[i+1]; entry++ {
			for k, weight := range s.slot(s.table.Value, b, entry) {
				s.out[i*s.outputs+k] += b.Values[entry] * weight
			}
		}
	}
	return s.out
}

func (s *slotSum) Backward(b *nn.Batch, grad []float32) {
	for i := range b.Len() {
		for entry := b.Offsets[i]; entry < b.Offsets[i+1]; entry++ {
			slot := s.slot(s.table.Grad, b, entry)
			for k := range slot {
				slot[k] += b.Values[entry] * grad[i*s.outputs+k]
			}
		}
	}
}

func (s *slotSum) slot(rows []float32, b *nn.Batch, entry uint32) []float32 {
	return rows[int(b.Index[entry])*s.table.Shape[0]+s.slots[b.Fields[entry]]*s.outputs:][:s.outputs]
}
