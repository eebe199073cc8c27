package main

import "slices"

// table runs the kernels over a table's rows. Each row has a float that they must leave alone, then the weights, then the state.
func (r trial) table(width int) {
	const count, rate, epsilon = 9, float32(0.1), float32(0.01)
	stride, reciprocal := width+2, 1/float32(width)
	grad := r.matrix(count, width, stride)
	rowsOf := func(state int) (rows, copies [][]float32) {
		rows, copies = make([][]float32, count), make([][]float32, count)
		for i := range rows {
			if i%7 > 0 {
				rows[i] = append(r.whole(1+width), slices.Repeat([]float32{float32(i)}, state)...)
				copies[i] = slices.Clone(rows[i])
			}
		}
		return rows, copies
	}

	rows, _ := rowsOf(0)
	gathered := r.whole(count * width)
	want := slices.Clone(gathered)
	for i, row := range rows {
		if row != nil {
			copy(want[i*width:], row[1:])
		}
	}
	r.call("gatherRows", gathered, rows, 1, width)
	r.same("gatherRows", gathered, want)

	rows, wanted := rowsOf(width)
	r.call("adagradRows", rows, grad, 1, 1+width, width, stride, rate, epsilon)
	for i, row := range wanted {
		for j := range len(row) / 2 {
			g, sum := grad[i*stride+j], &row[1+width+j]
			*sum += g * g
			row[1+j] -= rate * g / (sqrt(*sum) + epsilon)
		}
		r.same("adagradRows", rows[i], row)
	}

	rows, wanted = rowsOf(1)
	r.call("rowAdagradRows", rows, grad, 1, 1+width, width, stride, rate, epsilon, reciprocal)
	for i, row := range wanted {
		if row == nil {
			continue
		}
		var squares float32
		for _, g := range grad[i*stride:][:width] {
			squares += g * g
		}
		row[1+width] += float32(squares * reciprocal)
		for j, g := range grad[i*stride:][:width] {
			row[1+j] -= float32(rate / (sqrt(row[1+width]) + epsilon) * g)
		}
		r.same("rowAdagradRows", rows[i], row)
	}
}
