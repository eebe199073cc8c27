package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// An elementwise is a kernel whose result at one position depends on its slices there alone.
type elementwise struct {
	name   string
	slices int
	run    func(x [][]float32)
}

var elementwiseKernels = []elementwise{
	{"Add", 2, func(x [][]float32) { Add(x[0], x[1]) }},
	{"Axpy", 2, func(x [][]float32) { Axpy(x[0], x[1], 0.3) }},
	{"Scale", 2, func(x [][]float32) { Scale(x[0], x[1], -0.3) }},
	{"ScaleInPlace", 1, func(x [][]float32) { Scale(x[0], x[0], 0.7) }},
	{"ReLUGrad", 2, func(x [][]float32) { ReLUGrad(x[0], x[1]) }},
	{"SGD", 2, func(x [][]float32) { SGD(x[0], x[1], 0.1) }},
	{"Momentum", 3, func(x [][]float32) { Momentum(x[0], x[1], x[2], 0.1, 0.9) }},
	{"Adagrad", 3, func(x [][]float32) { Adagrad(x[0], x[1], x[2], 0.1, 1e-7) }},
	{"Adam", 4, func(x [][]float32) { Adam(x[0], x[1], x[2], x[3], 0.01, 0.9, 0.999, 1e-7) }},
	{"FTRL", 4, func(x [][]float32) { FTRL(x[0], x[1], x[2], x[3], 0.1, 0.7, 1, 0.2, 0.6) }},
}

// operands returns the kernel's slices, filled with one value.
func (k elementwise) operands(n int, value float32) (x [][]float32) {
	for range k.slices {
		x = append(x, slices.Repeat([]float32{value}, n))
	}
	return x
}

// The plain Go set is given one element at a time, so agreement also shows that sharding changes no bit.
func TestElementwiseKernelsMatchPlainGoAtAnyPosition(t *testing.T) {
	for _, k := range elementwiseKernels {
		t.Run(k.name, func(t *testing.T) {
			checkEachSet(t, func(t *rapid.T, f *fixture) {
				n := rapid.IntRange(0, 100).Draw(t, "n")
				var got, want [][]float32
				for i := range k.slices {
					got = append(got, f.slice(n, []func() float32{f.awkward, f.positive}[f.IntN(2)]))
					want = append(want, slices.Clone(got[i]))
				}
				k.run(got)
				with("go", func() {
					one := make([][]float32, k.slices)
					for position := range n {
						for i := range one {
							one[i] = want[i][position : position+1]
						}
						k.run(one)
					}
				})
				for i := range got {
					same(t, k.name, got[i], want[i])
				}
			})
		})
	}
}

func TestVectorKernelsOnKnownValues(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		x := []float32{1, 2, 3}
		Add(x, []float32{10, 20, 30, 40})
		same(t, "Add", x, []float32{11, 22, 33})
		Axpy(x, []float32{1, 2, 3}, -2)
		same(t, "Axpy", x, []float32{9, 18, 27})
		Scale(x, x, 0.5)
		same(t, "Scale", x, []float32{4.5, 9, 13.5})
		ReLUGrad(x, []float32{0, 0.1, -1})
		same(t, "ReLUGrad", x, []float32{0, 9, 0})
	})
}

func TestAllFiniteFindsOneBadValueAnywhere(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		x := f.slice(rapid.IntRange(0, 70).Draw(t, "n"), func() float32 { return math.MaxFloat32 * (2*f.Float32() - 1) })
		if !AllFinite(x) {
			t.Fatal("finite values were refused")
		}
		for i, good := range x {
			for _, x[i] = range []float32{nan, infinity, -infinity} {
				if AllFinite(x) {
					t.Fatalf("missed %g at %d", x[i], i)
				}
			}
			x[i] = good
		}
	})
}

func TestDot(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		n := rapid.IntRange(0, 300).Draw(t, "n")
		a, b := f.slice(n, f.whole), f.slice(n+f.IntN(2), f.whole)
		var want float32
		for i := range a {
			want += a[i] * b[i]
		}
		if got := Dot(a, b); got != want {
			t.Fatalf("Dot = %g, want %g", got, want)
		}
	})
}

func TestColumnSumsAddRowsInOrder(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		m, n := rapid.IntRange(0, 20).Draw(t, "m"), rapid.IntRange(0, 300).Draw(t, "n")
		a, got, want := f.slice(m*n, f.normal), f.slice(n, unwritten), make([]float32, n)
		for i, x := range a {
			want[i%n] += x
		}
		ColumnSums(got, a, m, n)
		same(t, "sums", got, want)
	})
}
