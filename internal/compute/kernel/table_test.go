package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A tableBatch is some rows with their gradients. Rows that are nil stand for keys that have none.
type tableBatch struct {
	Columns
	rows      [][]float32
	gradients []float32
	stride    int
}

func (f *fixture) tableBatch(t *rapid.T) tableBatch {
	width := rapid.OneOf(rapid.SampledFrom([]int{1, 8, 9, 16, 17}), rapid.IntRange(1, 50)).Draw(t, "width")
	b := tableBatch{Columns: Columns{Weights: f.IntN(6), Width: width}, rows: make([][]float32, f.IntN(30)), stride: width + f.IntN(3)}
	b.State = b.Weights + width + f.IntN(3)
	for i := range b.rows {
		if f.IntN(5) > 0 {
			b.rows[i] = f.slice(b.State+width, f.positive)
		}
	}
	b.gradients = f.slice(len(b.rows)*b.stride, []func() float32{f.normal, f.awkward}[f.IntN(2)])
	return b
}

func (b tableBatch) clone() tableBatch {
	b.rows = slices.Clone(b.rows)
	for i, row := range b.rows {
		b.rows[i] = slices.Clone(row)
	}
	return b
}

func (b tableBatch) addresses() []*float32 {
	addresses := make([]*float32, len(b.rows))
	for i, row := range b.rows {
		if row != nil {
			addresses[i] = &row[0]
		}
	}
	return addresses
}

func TestGatherRows(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		b := f.tableBatch(t)
		got := f.slice(len(b.rows)*b.Width, f.normal)
		want := slices.Clone(got)
		for i, row := range b.rows {
			if row != nil {
				copy(want[i*b.Width:], row[b.Weights:][:b.Width])
			}
		}
		GatherRows(got, b.addresses(), b.Weights, b.Width)
		same(t, "gathered", got, want)
	})
}

func TestAdagradRowsIsAdagradOnEachRow(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		b := f.tableBatch(t)
		want := b.clone()
		AdagradRows(b.addresses(), b.Columns, b.gradients, b.stride, 0.1, 0.01)
		for i, row := range want.rows {
			if row != nil {
				Adagrad(row[b.Weights:][:b.Width], row[b.State:], b.gradients[i*b.stride:], 0.1, 0.01)
			}
			same(t, "row", b.rows[i], row)
		}
	})
}

func TestRowAdagradIsTheSameInEverySetAndBatch(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		b := f.tableBatch(t)
		want := b.clone()
		RowAdagradRows(b.addresses(), b.Columns, b.gradients, b.stride, 0.1, 0.01)
		for i, row := range want.addresses() {
			with("go", func() { RowAdagradRows([]*float32{row}, b.Columns, b.gradients[i*b.stride:], b.stride, 0.1, 0.01) })
			same(t, "row", b.rows[i], want.rows[i])
		}
	})
}

func TestRowAdagradStepsByTheRootOfItsMeanSquares(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		// The mean square is 6, which makes the sum 9.
		row := []float32{1, 1, 1, 3}
		RowAdagradRows([]*float32{&row[0]}, Columns{State: 3, Width: 3}, []float32{4, -1, 1}, 3, 2, 1)
		for i, want := range []float64{-1, 1.5, 0.5, 9} {
			if math.Abs(float64(row[i])-want) > 1e-6 {
				t.Errorf("float %d is %g, want %g", i, row[i], want)
			}
		}
	})
}

func TestShortGradientsOfRowsPanic(t *testing.T) {
	rows := make([]*float32, 3)
	mustPanic(t, "g has", func() { AdagradRows(rows, Columns{Width: 4}, make([]float32, 13), 5, 1, 1) })
	mustPanic(t, "g has", func() { RowAdagradRows(rows, Columns{Width: 4}, make([]float32, 13), 5, 1, 1) })
	mustPanic(t, "dst has", func() { GatherRows(make([]float32, 11), rows, 0, 4) })
}
