package nn

import "github.com/muster/muster/internal/compute"

// Parameter is a dense variable or an embedding table, as one step sees it.
//
// Whoever drives a network fills Value before Forward and pushes Grad after
// Backward. Either may be pointed at other memory of the same length.
type Parameter struct {
	Name string
	// Shape is a dense variable's dimensions, or the width of a table's row.
	Shape []int
	// Table says that Value and Grad hold a row for each distinct key of the batch.
	Table bool
	// Start bounds the starting values, which are uniform around 0.
	Start float32
	// Rate is the share of the learning rate that the parameter moves at.
	Rate float32
	// Squares is where Adagrad's sums of squared gradients start, or 0 for 0.1. A larger start makes the first steps smaller.
	Squares float32
	// L1 and L2 are the penalties that the parameter gets unless the job states train.l2.
	L1, L2 float32
	// Bias exempts the parameter from penalties.
	Bias bool
	// Parts names equal parts of a dense variable, or of a table's row, that stand for columns, such as the rows of a first layer.
	// A warm start that adds or retires columns matches them by name, and starts new ones at 0. It may be nil.
	Parts []string
	// Backward replaces a dense variable's Grad. It adds to a table's, so layers can share one.
	Value, Grad []float32
}

// NewTable returns a table whose rows start within ±start.
func NewTable(name string, width int, start float32) *Parameter {
	return &Parameter{Name: name, Shape: []int{width}, Table: true, Start: start, Rate: 1}
}

// Size returns a dense variable's length, or the width of a table's row.
func (p *Parameter) Size() int {
	size := 1
	for _, n := range p.Shape {
		size *= n
	}
	return size
}

// Reserve sizes Value for a batch with so many distinct keys, and leaves its contents undefined.
func (p *Parameter) Reserve(keys int) {
	if !p.Table {
		keys = 1
	}
	p.Value = compute.Resize(p.Value, keys*p.Size())
}

// ResetGrad readies Grad for Backward, at the length of Value.
func (p *Parameter) ResetGrad() {
	p.Grad = compute.Resize(p.Grad, len(p.Value))
	if p.Table {
		clear(p.Grad)
	}
}

// Batch is the examples of one step.
type Batch struct {
	// Offsets has an entry for each example and one more. Example i owns the
	// entries of Index, Values and Fields from Offsets[i] up to Offsets[i+1].
	Offsets []uint32
	// Index gives each entry's row in the Value of every table.
	Index []int32
	// Values scale the rows: 1 for a category.
	Values []float32
	// Fields gives each entry's field, from 0. An example may have any number of entries in a field.
	Fields []uint16
	// Dense holds the numeric features.
	Dense []float32
	// Labels holds 0 or 1, a class number or a target. It is nil in prediction.
	Labels []float32
	// Weights is nil when every example weighs 1.
	Weights []float32
}

// Len returns the number of examples.
func (b *Batch) Len() int { return max(len(b.Offsets)-1, 0) }

func zeros(buffer []float32, n int) []float32 {
	buffer = compute.Resize(buffer, n)
	clear(buffer)
	return buffer
}
