package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestGatherAndScatterAdd(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		width, rows := rapid.IntRange(0, 50).Draw(t, "width"), rapid.IntRange(1, 20).Draw(t, "rows")
		index := rapid.SliceOfN(rapid.Uint32Max(uint32(rows-1)), f.IntN(40), 60).Draw(t, "index")
		table, batch := f.slice(rows*width, f.normal), f.slice(len(index)*width, unwritten)
		var want []float32
		for _, row := range index {
			want = append(want, table[int(row)*width:][:width]...)
		}
		Gather(batch, table, index, width)
		same(t, "batch", batch, want)

		batch, want = f.slice(len(batch), f.normal), slices.Clone(table)
		for i, x := range batch {
			want[int(index[i/width])*width+i%width] += x
		}
		ScatterAdd(table, batch, index, width)
		same(t, "table", table, want)
	})
}

func TestAnIndexOutOfRangePanics(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		table, batch := make([]float32, 3*8+7), make([]float32, 3*8)
		messages := map[uint32]string{3: "index[1] is 3, but there are only 3 rows", math.MaxUint32: "index[1] is 4294967295"}
		for bad, message := range messages {
			mustPanic(t, message, func() { Gather(batch, table, []uint32{2, bad, 0}, 8) })
			mustPanic(t, message, func() { ScatterAdd(table, batch, []uint32{2, bad, 0}, 8) })
		}
	})
}
