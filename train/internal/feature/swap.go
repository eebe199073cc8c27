package feature

import (
	"fmt"
	"slices"
)

// Input is all that a model sees of one column.
type Input struct {
	Name   string
	fields []uint16
	// dense has the places of the column's features in a row of Rows.Dense.
	dense []int
}

// Inputs lists the columns that are features. Each field of libsvm or libffm data counts as a column.
func (e *Encoding) Inputs() []Input {
	if e.Sparse() {
		inputs := make([]Input, len(e.Fields))
		for i, f := range e.Fields {
			inputs[i] = Input{Name: fmt.Sprint("field ", f.Column), fields: []uint16{uint16(i)}}
		}
		return inputs
	}
	inputs := make([]Input, len(e.Columns))
	for i, c := range e.Columns {
		inputs[i].Name = c.Name
	}
	width := 0
	addDense := func(column, count int) {
		for range count {
			inputs[column].dense = append(inputs[column].dense, width)
			width++
		}
	}
	for i, f := range e.Fields {
		inputs[f.Column].fields = append(inputs[f.Column].fields, uint16(i))
		if f.Kind.dense() {
			addDense(f.Column, 1)
		}
	}
	for _, v := range e.Vectors {
		addDense(v.Column, v.Width)
	}
	return slices.DeleteFunc(inputs, func(in Input) bool { return len(in.fields)+len(in.dense) == 0 })
}

// AppendSwapped adds the features of row, but with the donor's value in one column. Row and donor hold one row each.
func (r *Rows) AppendSwapped(row, donor *Rows, column Input) {
	next := 0
	takeDonated := func(below int) {
		for ; next < len(donor.Keys) && int(donor.Fields[next]) < below; next++ {
			if slices.Contains(column.fields, donor.Fields[next]) {
				r.add(donor.Keys[next], donor.Values[next], donor.Fields[next])
			}
		}
	}
	for i, field := range row.Fields {
		if !slices.Contains(column.fields, field) {
			takeDonated(int(field))
			r.add(row.Keys[i], row.Values[i], field)
		}
	}
	takeDonated(1 << 16)
	r.Offsets = append(r.Offsets, uint32(len(r.Keys)))
	first := len(r.Dense)
	r.Dense = append(r.Dense, row.Dense...)
	for _, place := range column.dense {
		r.Dense[first+place] = donor.Dense[place]
	}
}
