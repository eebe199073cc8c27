package model

import (
	"math"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/nn"
)

// side has the numbers of the fields and of the dense features that describe the user, or the item.
type side struct {
	fields, numbers []int
	// sharers has the places, among fields, of those that share another's embeddings.
	sharers []int
}

func sideOf(enc *feature.Encoding, item bool) (s side) {
	for i, f := range enc.Fields {
		if enc.Columns[f.Column].DescribesItem() != item {
			continue
		}
		if f.Space != "" {
			s.sharers = append(s.sharers, len(s.fields))
		}
		s.fields = append(s.fields, i)
	}
	for i, column := range enc.DenseColumns() {
		if enc.Columns[column].DescribesItem() == item {
			s.numbers = append(s.numbers, i)
		}
	}
	return s
}

// described reports whether the side has more than its id.
func (s side) described() bool { return len(s.fields)+len(s.numbers) > 1 }

// tower turns one side of a row into a vector that is shorter than 1.
//
// It sums a bias, the fields' embeddings, a linear map of some inputs, and the output of any hidden layers. The sum x then becomes
// x/√(1+|x|²). So a side that training has often seen lies near the unit sphere, and one that it knows little of stays short.
//
// The map takes the numbers, and the fields that share another's embeddings. Without it an item would always be the best match for a
// history of itself, and the model could not learn that one item follows another but not the reverse.
type tower struct {
	side
	parameters []*nn.Parameter
	pool       *nn.Pool
	bias       *nn.Parameter
	// linear and deep may be nil. mapped has the place of each of linear's inputs among the pool's outputs.
	linear *nn.Parameter
	mapped []int
	deep   *nn.MLP
	dim    int

	// own is the batch with only this side's numbers. shrink has each row's 1/√(1+|x|²).
	own                                        nn.Batch
	out, shrink, inputs, inputGrad, pooledGrad []float32
}

func newTower(name string, table *nn.Parameter, shape nn.Shape, s side) *tower {
	dim := table.Size()
	var names []string
	for _, number := range s.numbers {
		names = append(names, shape.Numbers[number])
	}
	shape.Numbers = names
	t := &tower{
		side: s, dim: dim,
		pool: nn.NewPool(name, table, shape, s.fields, len(names)),
		bias: &nn.Parameter{Name: name + ".bias", Shape: []int{dim}, Rate: 1, Bias: true},
	}
	t.parameters = append(t.pool.Parameters(), t.bias)
	t.addLinear(name)
	if len(shape.Hidden) > 0 {
		widths := slices.Concat([]int{t.pool.Width()}, shape.Hidden, []int{dim})
		t.deep = nn.NewMLP(name, widths...)
		t.deep.Parameters()[0].Parts = t.pool.Inputs()
		for i, p := range t.deep.Parameters() {
			p.Rate = hiddenRate(widths[i/2])
			t.parameters = append(t.parameters, p)
		}
	}
	return t
}

func (t *tower) addLinear(name string) {
	var parts []string
	for i, input := range t.pool.Inputs() {
		if place := i / t.dim; place >= len(t.fields) || slices.Contains(t.sharers, place) {
			t.mapped = append(t.mapped, i)
			parts = append(parts, input)
		}
	}
	if len(parts) == 0 {
		return
	}
	rate := float32(1 / math.Sqrt(float64(len(parts))))
	t.linear = &nn.Parameter{Name: name + ".linear", Shape: []int{len(parts), t.dim}, Rate: rate, Parts: parts}
	t.parameters = append(t.parameters, t.linear)
}

func (t *tower) forward(b *nn.Batch) []float32 {
	numbers := appendColumns(t.own.Dense[:0], b.Dense, b.Len(), t.numbers)
	t.own = *b
	t.own.Dense = numbers
	pooled := t.pool.Forward(&t.own)
	t.out = compute.Resize(t.out, b.Len()*t.dim)
	t.shrink = compute.Resize(t.shrink, b.Len())
	if t.linear != nil {
		t.inputs = appendColumns(t.inputs[:0], pooled, b.Len(), t.mapped)
		kernel.MatMul(t.out, t.inputs, t.linear.Value, b.Len(), t.dim, len(t.mapped))
	} else {
		clear(t.out)
	}
	if t.deep != nil {
		kernel.Add(t.out, t.deep.Forward(pooled))
	}
	for i := range b.Len() {
		x, fields := rowOf(t.out, i, t.dim), rowOf(pooled, i, t.pool.Width())
		kernel.Add(x, t.bias.Value)
		for place := range t.fields {
			kernel.Add(x, rowOf(fields, place, t.dim))
		}
		t.shrink[i] = float32(1 / math.Sqrt(1+float64(kernel.Dot(x, x))))
		kernel.Scale(x, x, t.shrink[i])
	}
	return t.out
}

// appendColumns adds some columns of a matrix with so many rows, row by row.
func appendColumns(to, matrix []float32, rows int, columns []int) []float32 {
	for i := range rows {
		row := rowOf(matrix, i, len(matrix)/rows)
		for _, column := range columns {
			to = append(to, row[column])
		}
	}
	return to
}

// backward takes the gradient of the last forward's outputs, and overwrites it.
func (t *tower) backward(b *nn.Batch, grad []float32) {
	for i, shrink := range t.shrink {
		g, out := rowOf(grad, i, t.dim), rowOf(t.out, i, t.dim)
		kernel.Axpy(g, out, -kernel.Dot(g, out))
		kernel.Scale(g, g, shrink)
	}
	kernel.ColumnSums(t.bias.Grad, grad, b.Len(), t.dim)
	if t.linear != nil {
		t.inputGrad = compute.Resize(t.inputGrad, len(t.inputs))
		kernel.MatMulTA(t.linear.Grad, t.inputs, grad, len(t.mapped), t.dim, b.Len())
		kernel.MatMulTB(t.inputGrad, grad, t.linear.Value, b.Len(), len(t.mapped), t.dim)
	}
	t.pooledGrad = compute.Resize(t.pooledGrad, b.Len()*t.pool.Width())
	if t.deep != nil {
		copy(t.pooledGrad, t.deep.BackwardToInput(grad))
	} else {
		clear(t.pooledGrad)
	}
	for i := range b.Len() {
		fields := rowOf(t.pooledGrad, i, t.pool.Width())
		for place := range t.fields {
			kernel.Add(rowOf(fields, place, t.dim), rowOf(grad, i, t.dim))
		}
		for k, slope := range rowOf(t.inputGrad, i, len(t.mapped)) {
			fields[t.mapped[k]] += slope
		}
	}
	t.pool.Backward(&t.own, t.pooledGrad)
}
