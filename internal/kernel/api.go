package kernel

import (
	"fmt"
	"math"
	"unsafe"
)

func product(c, a, b []float32, m, n, k, ai, ap int) {
	for i := range m {
		row := c[i*n : i*n+n]
		clear(row)
		for p := range k {
			Axpy(row, b[p*n:p*n+n], a[i*ai+p*ap])
		}
	}
}

// MatMul sets c[m×n] = a[m×k]·b[k×n].
func MatMul(c, a, b []float32, m, n, k int) { product(c, a, b, m, n, k, k, 1) }

// MatMulTA sets c[m×n] = aᵀ·b, where a is k×m.
func MatMulTA(c, a, b []float32, m, n, k int) { product(c, a, b, m, n, k, 1, m) }

// MatMulTB sets c[m×n] = a·bᵀ, where b is n×k.
func MatMulTB(c, a, b []float32, m, n, k int) {
	for i := range m {
		for j := range n {
			c[i*n+j] = Dot(a[i*k:i*k+k], b[j*k:j*k+k])
		}
	}
}

// Affine sets c = a·b + bias, then applies ReLU if asked.
func Affine(c, a, b, bias []float32, m, n, k int, relu bool) {
	MatMul(c, a, b, m, n, k)
	for i := range m * n {
		if c[i] += bias[i%n]; relu && c[i] < 0 {
			c[i] = 0
		}
	}
}

// ReLUGrad zeroes grad[i] where out[i] <= 0.
func ReLUGrad(grad, out []float32) {
	for i := range grad {
		if out[i] <= 0 {
			grad[i] = 0
		}
	}
}

// ColumnSums sets dst[n] to the sum of the rows of a[m×n].
func ColumnSums(dst, a []float32, m, n int) {
	clear(dst[:n])
	for i := range m {
		Add(dst[:n], a[i*n:])
	}
}

// Add sets dst += src.
func Add(dst, src []float32) { Axpy(dst, src, 1) }

// Axpy sets dst += alpha·src.
func Axpy(dst, src []float32, alpha float32) {
	for i := range dst {
		dst[i] += alpha * src[i]
	}
}

// Scale sets dst = alpha·src. They may be the same slice.
func Scale(dst, src []float32, alpha float32) {
	for i := range dst {
		dst[i] = alpha * src[i]
	}
}

// Dot returns the inner product of a and b.
func Dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// AllFinite reports whether x holds no NaN and no infinity.
func AllFinite(x []float32) bool {
	for _, v := range x {
		if v-v != 0 {
			return false
		}
	}
	return true
}

// Gather sets row i of dst to row index[i] of src.
func Gather(dst, src []float32, index []uint32, width int) {
	for i, r := range index {
		copy(dst[i*width:][:width], src[int(r)*width:][:width])
	}
}

// ScatterAdd adds row i of src to row index[i] of dst, in order of i.
func ScatterAdd(dst, src []float32, index []uint32, width int) {
	for i, r := range index {
		Add(dst[int(r)*width:][:width], src[i*width:])
	}
}

// Prefetch hints that the cache line at p will be read soon.
func Prefetch(p unsafe.Pointer) { _ = p }

// SGD sets w -= rate·g.
func SGD(w, g []float32, rate float32) { Axpy(w, g, -rate) }

// Momentum sets velocity = momentum·velocity + g, then w -= rate·velocity.
func Momentum(w, velocity, g []float32, rate, momentum float32) {
	for i := range w {
		velocity[i] = momentum*velocity[i] + g[i]
		w[i] -= rate * velocity[i]
	}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// Adagrad sets sums += g², then w -= rate·g/(√sums+epsilon).
func Adagrad(w, sums, g []float32, rate, epsilon float32) {
	for i := range w {
		sums[i] += g[i] * g[i]
		w[i] -= rate * g[i] / (sqrt(sums[i]) + epsilon)
	}
}

// Adam updates both moments, then sets w -= rate·mean/(√variance+epsilon).
func Adam(w, mean, variance, g []float32, rate, beta1, beta2, epsilon float32) {
	for i := range w {
		mean[i] = beta1*mean[i] + (1-beta1)*g[i]
		variance[i] = beta2*variance[i] + (1-beta2)*g[i]*g[i]
		w[i] -= rate * mean[i] / (sqrt(variance[i]) + epsilon)
	}
}

// FTRL takes one step of FTRL-Proximal.
func FTRL(w, z, n, g []float32, alpha, beta, l1, l2 float32) {
	for i := range w {
		before := sqrt(n[i])
		n[i] += g[i] * g[i]
		after := sqrt(n[i])
		z[i] += g[i] - (after-before)/alpha*w[i]
		w[i] = 0
		if excess := max(-l1, min(l1, z[i])) - z[i]; excess != 0 {
			w[i] = excess / ((beta+after)/alpha + l2)
		}
	}
}

// Active names the kernel set in use.
func Active() string { return "go" }

// Use pins a kernel set.
func Use(name string) error {
	if name != "go" && name != "auto" {
		return fmt.Errorf("kernel set %q is not available", name)
	}
	return nil
}
