package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWeightedExpIsRightToFiveDigits(t *testing.T) {
	near := func(got float32, want float64) bool { return math.Abs(float64(got)-want) <= 2e-5*want }
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		n := f.drawWidth()
		x := f.slice(n, func() float32 { return 160*f.Float32() - 80 })
		weights, before := f.slice(n, func() float32 { return 0.5 + f.Float32() }), slices.Clone(x)
		sum, wantSum := WeightedExp(x, weights), 0.0
		for i, got := range x {
			want := float64(weights[i]) * math.Exp(float64(before[i]))
			if !near(got, want) {
				t.Fatalf("%g times e to the %g is %g, want %g", weights[i], before[i], got, want)
			}
			wantSum += want
		}
		if !near(sum, wantSum) {
			t.Fatalf("the sum of %d is %g, want %g", n, sum, wantSum)
		}
	})
	mustPanic(t, "weights has 1", func() { WeightedExp(make([]float32, 2), make([]float32, 1, 2)) })
}
