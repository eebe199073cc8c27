package kernel

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/compute"
)

func TestCopiesKeepEveryBitAndFindOneBadValue(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		n := rapid.IntRange(1, 70).Draw(t, "n") + rapid.SampledFrom([]int{0, 500, 4090}).Draw(t, "more")
		src, dst := f.slice(n+1, f.normal), f.slice(n, unwritten)
		src[n] = nan
		if !CopyFinite(dst, src) || !slices.Equal(dst, src[:n]) {
			t.Fatal("finite values were refused or changed")
		}
		src[f.IntN(n)] = []float32{nan, infinity, -infinity}[f.IntN(3)]
		if CopyFinite(dst, src) {
			t.Fatal("a bad value was missed")
		}
		// A counter travels as two floats with any bits.
		bits := compute.Words[uint32](compute.Bytes(src))
		for i := range bits {
			bits[i] = f.Uint32()
		}
		Copy(dst, src)
		if !slices.Equal(compute.Bytes(dst), compute.Bytes(src[:n])) {
			t.Fatal("a copy changed some bits")
		}
	})
}
