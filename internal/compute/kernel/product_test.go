package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// A productKind is one of the exported products, and what it should compute.
type productKind struct {
	name                               string
	transposeA, transposeB, bias, relu bool
}

var products = []productKind{
	{name: "MatMul"},
	{name: "MatMulTA", transposeA: true},
	{name: "MatMulTB", transposeB: true},
	{name: "Affine", bias: true},
	{name: "AffineReLU", bias: true, relu: true},
}

func (p productKind) run(c, a, b, bias []float32, m, n, k int) {
	switch {
	case p.transposeA:
		MatMulTA(c, a, b, m, n, k)
	case p.transposeB:
		MatMulTB(c, a, b, m, n, k)
	case p.bias:
		Affine(c, a, b, bias, m, n, k, p.relu)
	default:
		MatMul(c, a, b, m, n, k)
	}
}

// element works out c[i][j] in float64.
func (p productKind) element(a, b, bias []float32, m, n, k, i, j int) (sum float64) {
	for q := range k {
		ia, ib := i*k+q, q*n+j
		if p.transposeA {
			ia = q*m + i
		}
		if p.transposeB {
			ib = j*k + q
		}
		sum += float64(a[ia]) * float64(b[ib])
	}
	if p.bias {
		sum += float64(bias[j])
	}
	if p.relu {
		return max(sum, 0)
	}
	return sum
}

// drawShape gives each size an even chance to be tiny, near a tile's, or larger than a block's.
// To keep the plain Go set quick, one size stays small.
func drawShape(t *rapid.T, f *fixture) (m, n, k int) {
	var sizes [3]int
	for i := range sizes {
		sizes[i] = f.IntN([]int{3, 20, 140, 2*blockDepth + 90}[f.IntN(4)])
	}
	if sizes[0]*sizes[1]*sizes[2] > 1<<20 {
		sizes[f.IntN(3)] = 2 + f.IntN(14)
	}
	t.Logf("m, n, k = %d", sizes)
	return sizes[0], sizes[1], sizes[2]
}

func (p productKind) matchesTwin(t rapid.TB, f *fixture, m, n, k int) {
	a, b, bias := f.slice(m*k, f.whole), f.slice(k*n, f.whole), f.slice(n, f.whole)
	got, want := f.slice(m*n, unwritten), make([]float32, m*n)
	p.run(got, a, b, bias, m, n, k)
	with("go", func() { p.run(want, a, b, bias, m, n, k) })
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%s %d×%d×%d: c[%d][%d] = %g, want %g", p.name, m, n, k, i/n, i%n, got[i], want[i])
		}
	}
}

func productsMatchTwin(t *rapid.T, f *fixture) {
	m, n, k := drawShape(t, f)
	for _, p := range products {
		p.matchesTwin(t, f, m, n, k)
	}
}

func TestProductsMatchPlainGo(t *testing.T) { checkEachSet(t, productsMatchTwin) }

func TestDotsMatchTheTransposedProduct(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		m, k := f.IntN(8), f.drawWidth()
		a, b := f.slice(m*k, f.whole), f.slice(DotsColumns*k, f.whole)
		got, want := f.slice(m*DotsColumns, unwritten), make([]float32, m*DotsColumns)
		Dots(got, a, b, m, k)
		with("go", func() { MatMulTB(want, a, b, m, DotsColumns, k) })
		if !slices.Equal(got, want) {
			t.Fatalf("%d rows of %d give %v, want %v", m, k, got, want)
		}
	})
	x := make([]float32, 100)
	mustPanic(t, "c has 11", func() { Dots(x[:11], x, x, 2, 3) })
	mustPanic(t, "a has 5", func() { Dots(x, x[:5], x, 2, 3) })
	mustPanic(t, "b has 17", func() { Dots(x, x, x[:17], 2, 3) })
}

func TestProductsMatchPlainGoAcrossEveryKindOfBlock(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		f := &fixture{Rand: rand.New(rand.NewPCG(1, 1))}
		for _, p := range products {
			p.matchesTwin(t, f, bandRows+9, blockCols+21, blockDepth+11)
			p.matchesTwin(t, f, tileRows+1, 2*blockCols, 2*blockDepth)
		}
	})
}

// A b of whole cache lines may be read in place, and a narrow c may have aᵀ read in place.
func TestProductsRoundAlikeWhateverIsPacked(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		const m, k = tileRows*3 + 1, blockDepth + 11
		f := &fixture{Rand: rand.New(rand.NewPCG(1, 1))}
		for _, n := range []int{tilers[avx2].narrowCols, tilers[avx512].narrowCols + cacheLine} {
			a, bias, space := f.slice(m*k, f.normal), f.slice(n, f.normal), f.slice(k*n+cacheLine, f.normal)
			for !wholeLines(space, n) {
				space = space[1:]
			}
			aligned := space[:k*n]
			shifted := append([]float32{0}, aligned...)[1:]
			for _, p := range products {
				got, want := f.slice(m*n, unwritten), make([]float32, m*n)
				p.run(got, a, aligned, bias, m, n, k)
				p.run(want, a, shifted, bias, m, n, k)
				same(t, p.name, got, want)
			}
			got, want, transposed := make([]float32, m*n), make([]float32, m*n), make([]float32, m*k)
			transposeGo(transposed, a, k, m, k, m)
			MatMulTA(got, a, aligned, m, n, k)
			MatMul(want, transposed, aligned, m, n, k)
			same(t, "MatMulTA", got, want)
		}
	})
}

func TestProductsAreAccurateAndRepeatable(t *testing.T) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		m, n, k := drawShape(t, f)
		p := products[f.IntN(len(products))]
		a, b, bias := f.slice(m*k, f.normal), f.slice(k*n, f.normal), f.slice(n, f.normal)
		c, again := f.slice(m*n, unwritten), f.slice(m*n, f.normal)
		p.run(c, a, b, bias, m, n, k)
		for i, got := range c {
			want := p.element(a, b, bias, m, n, k, i/n, i%n)
			if near := math.Abs(float64(got)-want) <= 1e-6*float64(k+1); !near {
				t.Fatalf("%s: c[%d][%d] = %g, want %g", p.name, i/n, i%n, got, want)
			}
		}
		p.run(again, slices.Clone(a), slices.Clone(b), bias, m, n, k)
		same(t, "at another alignment, c", again, c)
	})
}

// A diverged model must stay visible to AllFinite.
func TestReLUKeepsNaN(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		for _, n := range []int{1, 70} {
			c := make([]float32, 7*n)
			Affine(c, slices.Repeat([]float32{nan}, 7*2), make([]float32, 2*n), make([]float32, n), 7, n, 2, true)
			same(t, "c", c, slices.Repeat([]float32{nan}, 7*n))
		}
	})
}

func TestConcurrentProductsShareNothing(t *testing.T) {
	const size = 80
	var group sync.WaitGroup
	for value := range 4 {
		group.Go(func() {
			a, c := slices.Repeat([]float32{float32(value)}, size*size), make([]float32, size*size)
			for range 20 {
				MatMulTA(c, a, a, size, size, size)
				if want := float32(value * value * size); slices.Min(c) != want || slices.Max(c) != want {
					t.Errorf("c ranges from %g to %g, want %g", slices.Min(c), slices.Max(c), want)
				}
			}
		})
	}
	group.Wait()
}

// The tiler's arithmetic at AVX-512's panel width is checked on any processor, by standing
// the contracts of strip and pack, in Go, in place of the assembly.
func TestTilerAtTheWidestPanel(t *testing.T) {
	panel := tilers[avx512].panel
	host := max(fastest(), neon)
	defer func(original tiler, before int32) { tilers[host] = original; pinned.Store(before) }(tilers[host], pinned.Load())
	pinned.Store(int32(host))
	tilers[host] = tiler{
		panel: panel, masked: true, transposeWide: transposeGo,
		pack: func(dst, src []float32, rows, cols, ldSrc, panelStride int) {
			for col := 0; col < cols; col += panel {
				copyRows(dst[col/panel*panelStride:], src[col:], rows, min(panel, cols-col), panel, ldSrc)
			}
		},
		strip: func(c, a, b, start []float32, rows, cols, k, ldc, lda, ldb, ldStart, panelStride int, relu bool) {
			for i := range rows {
				row := c[i*ldc:][:cols]
				for j := range row {
					var sum float32
					if len(start) > 0 {
						sum = start[i*ldStart+j]
					}
					column := b[j/panel*panelStride+j%panel:]
					for p, x := range a[i*lda:][:k] {
						sum += x * column[p*ldb]
					}
					row[j] = sum
				}
				if relu {
					reluGo(row)
				}
			}
		},
	}
	check(t, productsMatchTwin)
}
