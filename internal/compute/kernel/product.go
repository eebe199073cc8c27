package kernel

// MatMul sets c[m×n] = a[m×k]·b[k×n].
func MatMul(c, a, b []float32, m, n, k int) {
	(&product{c: c, a: a, b: b, m: m, n: n, k: k}).run()
}

// MatMulTA sets c[m×n] = aᵀ·b, where a is k×m.
func MatMulTA(c, a, b []float32, m, n, k int) {
	(&product{c: c, a: a, b: b, m: m, n: n, k: k, transposeA: true}).run()
}

// MatMulTB sets c[m×n] = a·bᵀ, where b is n×k.
func MatMulTB(c, a, b []float32, m, n, k int) {
	(&product{c: c, a: a, b: b, m: m, n: n, k: k, transposeB: true}).run()
}

// Affine sets c[m×n] = a[m×k]·b[k×n] + bias[n], then applies ReLU if asked. ReLU keeps a NaN.
func Affine(c, a, b, bias []float32, m, n, k int, relu bool) {
	needMatrix("bias", bias, 1, n)
	(&product{c: c, a: a, b: b, bias: bias[:n], m: m, n: n, k: k, relu: relu}).run()
}

// DotsColumns is the number of rows of b in [Dots].
const DotsColumns = 6

// Dots is [MatMulTB] for a b of DotsColumns long rows, which it does not transpose. It rounds differently.
func Dots(c, a, b []float32, m, k int) {
	needMatrix("c", c, m, DotsColumns)
	needMatrix("a", a, m, k)
	needMatrix("b", b, DotsColumns, k)
	switch active() {
	case avx512:
		dotsAVX512(c, a, b, m, k)
	case avx2:
		dotsAVX2(c, a, b, m, k)
	default:
		MatMulTB(c, a, b, m, DotsColumns, k)
	}
}

// A product is one matrix product to be computed. At most one operand is transposed.
type product struct {
	c, a, b, bias          []float32
	m, n, k                int
	transposeA, transposeB bool
	relu                   bool
}

func (p *product) run() {
	needMatrix("c", p.c, p.m, p.n)
	needMatrix("a", p.a, p.m, p.k)
	needMatrix("b", p.b, p.k, p.n)
	if p.m == 0 || p.n == 0 {
		return
	}
	p.c = p.c[:p.m*p.n]
	// A single row or column is its own transpose.
	p.transposeA = p.transposeA && p.m > 1 && p.k > 1
	p.transposeB = p.transposeB && p.n > 1 && p.k > 1

	switch s := active(); {
	case s == plain || p.k == 0:
		productGo(p)
	case p.n == 1 || p.m == 1:
		p.thin()
	default:
		tilers[s].multiply(p)
	}
}

// thin computes a product that is a single row or column, which would leave most of a tile idle.
func (p *product) thin() {
	switch {
	case p.transposeA:
		vecMat(p.c, p.b, p.a, p.k, 1)
	case p.transposeB:
		matVec(p.c, p.b, p.a[:p.k])
	case p.n == 1:
		matVec(p.c, p.a, p.b[:p.k])
	default:
		vecMat(p.c, p.a, p.b, p.k, 1)
	}
	p.finish()
}

// finish applies the bias and ReLU, for the paths that do not fuse them.
func (p *product) finish() {
	if len(p.bias) > 0 {
		for i := range p.m {
			addGo(p.c[i*p.n:][:p.n], p.bias)
		}
	}
	if p.relu {
		reluGo(p.c)
	}
}
