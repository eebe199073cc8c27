package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func copyFirst(dst, a, _ Strided, rows, width int) { CopyStrided(dst, a, rows, width) }

var stridedKernels = []struct {
	name    string
	run     func(dst, a, b Strided, rows, width int)
	formula func(dst, a, b float32) float32
}{
	{"CopyStrided", copyFirst, func(_, a, _ float32) float32 { return a }},
	{"MulStrided", MulStrided, func(_, a, b float32) float32 { return a * b }},
	{"MulAddStrided", MulAddStrided, func(dst, a, b float32) float32 { return dst + float32(a*b) }},
}

func TestStridedKernelsFollowTheirFormulasToTheBit(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		rows, width := f.IntN(6), f.drawWidth()
		matrix := func() Strided {
			stride := []int{0, width, width + 3}[f.IntN(3)]
			return Strided{f.slice(max(rows-1, 0)*stride+width, f.normal), stride}
		}
		for _, k := range stridedKernels {
			dst, a, b := matrix(), matrix(), matrix()
			want := slices.Clone(dst.Data)
			for i := range rows {
				for j := range width {
					want[i*dst.Stride+j] = k.formula(want[i*dst.Stride+j], a.Data[i*a.Stride+j], b.Data[i*b.Stride+j])
				}
			}
			k.run(dst, a, b, rows, width)
			same(t, k.name, dst.Data, want)
		}
	})
}

func TestShortStridedMatricesPanic(t *testing.T) {
	x := make([]float32, 100)
	fits := Strided{x[:13], 5}
	for _, bad := range []Strided{{x[:12], 5}, {x[:2], 0}, {x, -1}, {x, math.MaxInt}} {
		for _, k := range stridedKernels {
			mustPanic(t, "cannot hold", func() { k.run(bad, fits, fits, 3, 3) })
			mustPanic(t, "cannot hold", func() { k.run(fits, bad, fits, 3, 3) })
		}
		mustPanic(t, "cannot hold", func() { MulStrided(fits, fits, bad, 3, 3) })
		mustPanic(t, "cannot hold", func() { MulAddStrided(fits, fits, bad, 3, 3) })
	}
}
