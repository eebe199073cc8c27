package kernel

import "unsafe"

// The kernels in this file work on a batch of a table's rows, which lie anywhere in memory. Each row is given by the address of its
// first float, and a nil row is skipped. The kernels cannot check that a row is as long as the offsets imply. They take the rows in
// order, so a row's result does not depend on the others.

// Columns says where an optimizer finds its floats in each row.
type Columns struct {
	// Weights and State count the floats of a row that come before the weights, and before the optimizer's first slot.
	Weights, State int
	// Width is the number of weights.
	Width int
}

// Floats returns n floats of a row, from an offset on.
func Floats(row *float32, offset, n int) []float32 { return unsafe.Slice(row, offset+n)[offset:] }

// GatherRows sets row i of dst to the width floats at an offset in rows[i].
func GatherRows(dst []float32, rows []*float32, offset, width int) {
	needMatrix("dst", dst, len(rows), width)
	switch active() {
	case avx512:
		gatherRowsAVX512(dst, rows, offset, width)
	case avx2:
		gatherRowsAVX2(dst, rows, offset, width)
	default:
		gatherRowsGo(dst, rows, offset, width)
	}
}

// AdagradRows is [Adagrad] for each row. The gradient of rows[i] starts at g[i·stride].
func AdagradRows(rows []*float32, c Columns, g []float32, stride int, rate, epsilon float32) {
	needGradients(g, len(rows), stride, c.Width)
	switch active() {
	case avx512:
		adagradRowsAVX512(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon)
	case avx2:
		adagradRowsAVX2(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon)
	default:
		adagradRowsGo(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon)
	}
}

// RowAdagradRows is [AdagradRows] with a state of one sum for a whole row. It sets sum += mean(g²), then w -= rate/(√sum+epsilon)·g.
// The squares are added in the same order in every set.
func RowAdagradRows(rows []*float32, c Columns, g []float32, stride int, rate, epsilon float32) {
	needGradients(g, len(rows), stride, c.Width)
	reciprocal := 1 / float32(c.Width)
	switch active() {
	case avx512:
		rowAdagradRowsAVX512(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon, reciprocal)
	case avx2:
		rowAdagradRowsAVX2(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon, reciprocal)
	default:
		rowAdagradRowsGo(rows, g, c.Weights, c.State, c.Width, stride, rate, epsilon, reciprocal)
	}
}

// needGradients panics unless g has width floats for each row, a stride apart.
func needGradients(g []float32, rows, stride, width int) {
	if rows > 0 {
		need("g", g, width)
		needMatrix("g", g[width:], rows-1, stride)
	}
}

func gatherRowsGo(dst []float32, rows []*float32, offset, width int) {
	for i, row := range rows {
		if row != nil {
			copy(dst[i*width:], Floats(row, offset, width))
		}
	}
}

func adagradRowsGo(rows []*float32, g []float32, weights, state, width, stride int, rate, epsilon float32) {
	for i, row := range rows {
		if row != nil {
			adagradGo(Floats(row, weights, width), Floats(row, state, width), g[i*stride:], rate, epsilon)
		}
	}
}

func rowAdagradRowsGo(rows []*float32, g []float32, weights, state, width, stride int, rate, epsilon, reciprocal float32) {
	for i, row := range rows {
		if row == nil {
			continue
		}
		gradient := g[i*stride:][:width]
		sum := &Floats(row, state, 1)[0]
		*sum += float32(sumOfSquares(gradient) * reciprocal)
		step := rate / (sqrt(*sum) + epsilon)
		w := Floats(row, weights, width)
		for j, x := range gradient {
			w[j] = flush(w[j] - float32(step*x))
		}
	}
}

// sumOfSquares adds in the assembly's order. That has eight lanes, which are folded in half three times at the end.
func sumOfSquares(x []float32) float32 {
	var lanes [8]float32
	inVectors := len(x) &^ 3
	for i, v := range x[:inVectors] {
		lanes[i%len(lanes)] += float32(v * v)
	}
	for _, v := range x[inVectors:] {
		lanes[0] += float32(v * v)
	}
	even := (lanes[0] + lanes[4]) + (lanes[2] + lanes[6])
	odd := (lanes[1] + lanes[5]) + (lanes[3] + lanes[7])
	return even + odd
}
