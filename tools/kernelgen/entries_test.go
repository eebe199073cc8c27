package main

import (
	"math"
	"slices"
)

// listed is the kernel package's Entry.
type listed struct {
	Sum, Row uint32
	Value    float32
}

// entryFormulas give each entry kernel on one element x of each of its slices. They return the element's share of the entry's total.
var entryFormulas = map[string]func(x []*float32, value float32) float32{
	"pool":     func(x []*float32, value float32) float32 { *x[0] += value * *x[1]; return 0 },
	"place":    func(x []*float32, value float32) float32 { *x[0] = value * *x[1]; return 0 },
	"poolGrad": func(x []*float32, value float32) float32 { *x[1] += value * *x[0]; return 0 },
	"pairs": func(x []*float32, value float32) float32 {
		*x[0] += *x[1] * value * *x[2]
		*x[1] += value * *x[2]
		return 0
	},
	"pairsGrad": func(x []*float32, value float32) float32 { *x[3] += value * *x[0] * (*x[1] - value**x[2]); return 0 },
	"entryDots": func(x []*float32, _ float32) float32 { return *x[0] * *x[1] },
}

func (r trial) entries(width int) {
	const sums, rows = 2, 3
	var list []listed
	for _, sum := range []int{1, 1, 0, 1} {
		list = append(list, listed{uint32(sum * width), uint32(r.IntN(rows) * width), r.whole(1)[0]})
	}
	for _, k := range entryKernels {
		var got, want [][]float32
		var args []any
		for _, count := range slices.Concat(slices.Repeat([]int{sums}, len(k.sums)), slices.Repeat([]int{rows}, len(k.rows))) {
			x := r.whole(count * width)
			got, want, args = append(got, x), append(want, slices.Clone(x)), append(args, x)
		}
		totals, wantTotals := make([]float32, len(list)), make([]float32, len(list))
		if k.totals {
			args = append(args, totals)
		}
		for i, e := range list {
			for j := range width {
				var x []*float32
				for s := range want {
					start := e.Row
					if s < len(k.sums) {
						start = e.Sum
					}
					x = append(x, &want[s][int(start)+j])
				}
				wantTotals[i] += entryFormulas[k.name](x, e.Value)
			}
		}
		expect := func(list []listed, undone uint64) {
			if left := r.call(k.name, append(args, list, width, (sums-1)*width, (rows-1)*width)...); left != undone {
				r.Fatalf("%s left %d entries undone, want %d", k.name, left, undone)
			}
		}
		expect(list, 0)
		r.same(k.name, slices.Concat(append(got, totals)...), slices.Concat(append(want, wantTotals)...))
		expect([]listed{{}, {Sum: math.MaxUint32}, {}}, 2)
		expect([]listed{{}, {Row: uint32((rows-1)*width + 1)}}, 1)
	}
}

func (r trial) strided(width int) {
	const rows = 3
	dstStride, aStride, bStride := width+1, width+2, width
	dst, a, b := r.matrix(rows, width, dstStride), r.matrix(rows, width, aStride), r.matrix(rows, width, bStride)
	check := func(kernel string, formula func(dst, a, b float32) float32, args ...any) {
		want := slices.Clone(dst)
		for i := range rows {
			for j := range width {
				want[i*dstStride+j] = formula(dst[i*dstStride+j], a[i*aStride+j], b[i*bStride+j])
			}
		}
		r.call(kernel, append(args, rows, width)...)
		r.same(kernel, dst, want)
	}
	check("mulAddStrided", func(dst, a, b float32) float32 { return dst + a*b }, dst, a, b, dstStride, aStride, bStride)
	check("mulStrided", func(_, a, b float32) float32 { return a * b }, dst, a, b, dstStride, aStride, bStride)
	check("copyStrided", func(_, a, _ float32) float32 { return a }, dst, a, dstStride, aStride)
}
