package kernel

// Add sets dst += src.
func Add(dst, src []float32) {
	need("src", src, len(dst))
	switch active() {
	case avx512:
		addAVX512(dst, src)
	case avx2:
		addAVX2(dst, src)
	default:
		addGo(dst, src)
	}
}

// Axpy sets dst += alpha·src.
func Axpy(dst, src []float32, alpha float32) {
	need("src", src, len(dst))
	switch active() {
	case avx512:
		axpyAVX512(dst, src, alpha)
	case avx2:
		axpyAVX2(dst, src, alpha)
	default:
		axpyGo(dst, src, alpha)
	}
}

// Scale sets dst = alpha·src. They may be the same slice.
func Scale(dst, src []float32, alpha float32) {
	need("src", src, len(dst))
	switch active() {
	case avx512:
		scaleAVX512(dst, src, alpha)
	case avx2:
		scaleAVX2(dst, src, alpha)
	default:
		scaleGo(dst, src, alpha)
	}
}

// ReLUGrad zeroes grad[i] where out[i] <= 0.
func ReLUGrad(grad, out []float32) {
	need("out", out, len(grad))
	switch active() {
	case avx512:
		reluGradAVX512(grad, out)
	case avx2:
		reluGradAVX2(grad, out)
	default:
		reluGradGo(grad, out)
	}
}

// AllFinite reports whether x holds no NaN and no infinity.
func AllFinite(x []float32) bool {
	switch active() {
	case avx512:
		return residueAVX512(x) == 0
	case avx2:
		return residueAVX2(x) == 0
	default:
		return residueGo(x) == 0
	}
}

// Dot returns the inner product of a and b.
func Dot(a, b []float32) float32 {
	need("b", b, len(a))
	var sum [1]float32
	matVec(sum[:], b, a)
	return sum[0]
}

// ColumnSums sets dst[n] to the sum of the rows of a[m×n], added in order.
func ColumnSums(dst, a []float32, m, n int) {
	needMatrix("dst", dst, 1, n)
	needMatrix("a", a, m, n)
	vecMat(dst[:n], []float32{1}, a, m, 0)
}

// matVec sets each c[i] to the inner product of x and row i of a. Rows are as long as x.
func matVec(c, a, x []float32) {
	switch active() {
	case avx512:
		matVecAVX512(c, a, x)
	case avx2:
		matVecAVX2(c, a, x)
	default:
		matVecGo(c, a, x)
	}
}

// vecMat sets c to the sum of x[p·step] times row p of b, for p below k. Rows are as long as c.
func vecMat(c, x, b []float32, k, step int) {
	switch active() {
	case avx512:
		vecMatAVX512(c, x, b, k, step)
	case avx2:
		vecMatAVX2(c, x, b, k, step)
	default:
		vecMatGo(c, x, b, k, step)
	}
}
