package kernel

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties(testkit.Size(100, 5))
	os.Exit(m.Run())
}

// with runs f with a kernel set pinned.
func with(name string, f func()) {
	defer pinned.Store(pinned.Load())
	if err := Use(name); err != nil {
		panic(err)
	}
	f()
}

// eachSet runs a test on every set, and skips those that this processor lacks.
func eachSet(t *testing.T, test func(t *testing.T)) {
	for s, name := range setNames {
		t.Run(name, func(t *testing.T) {
			if !set(s).supported() {
				t.Skip("this processor lacks the set")
			}
			with(name, func() { test(t) })
		})
	}
}

// checkEachSet checks a property on every set.
func checkEachSet(t *testing.T, property func(t *rapid.T, f *fixture)) {
	eachSet(t, func(t *testing.T) { check(t, property) })
}

func check(t *testing.T, property func(t *rapid.T, f *fixture)) {
	rapid.Check(t, func(t *rapid.T) {
		f := &fixture{Rand: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
		property(t, f)
		for _, fence := range f.fences {
			if slices.ContainsFunc(fence, func(x float32) bool { return math.Float32bits(x) != canary }) {
				t.Fatal("a kernel wrote outside a slice")
			}
		}
	})
}

// canary is a signalling NaN: arithmetic changes its bits, and it spoils any sum that reads it.
const canary = 0x7fa0beef

// A fixture makes slices at every alignment, with canaries on both sides.
type fixture struct {
	*rand.Rand
	fences [][]float32
}

func (f *fixture) slice(n int, value func() float32) []float32 {
	const margin = 80
	before := margin + f.IntN(16)
	all := slices.Repeat([]float32{math.Float32frombits(canary)}, before+n+margin)
	f.fences = append(f.fences, all[:before], all[before+n:])
	x := all[before : before+n]
	for i := range x {
		x[i] = value()
	}
	return x
}

func (f *fixture) normal() float32 { return float32(f.NormFloat64()) }

func (f *fixture) positive() float32 { return abs(f.normal()) }

// whole returns small integers, whose sums of products are exact in any order.
func (f *fixture) whole() float32 { return float32(f.IntN(15) - 7) }

// awkward mixes ordinary numbers with those that comparisons and flushing must get right.
func (f *fixture) awkward() float32 {
	special := []float32{0, 1, flushBelow, flushBelow / 2, 1e-20, 1e-42, math.MaxFloat32, infinity, nan}
	if f.IntN(4) > 0 {
		return f.normal()
	}
	return special[f.IntN(len(special))] * float32(1-2*f.IntN(2))
}

var (
	infinity = float32(math.Inf(1))
	nan      = float32(math.NaN())
)

func unwritten() float32 { return nan }

// same fails unless the slices agree to the bit. One NaN is as good as another.
func same(t rapid.TB, what string, got, want []float32) {
	t.Helper()
	for i, w := range want {
		g := got[i]
		if math.Float32bits(g) != math.Float32bits(w) && (!math.IsNaN(float64(g)) || !math.IsNaN(float64(w))) {
			t.Fatalf("%s[%d] = %g, want %g", what, i, g, w)
		}
	}
}
