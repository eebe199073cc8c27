package kernel

import "math"

// This file is the plain Go version of the assembly. A float32 conversion around a product stops
// the compiler from fusing it with an addition, which would round differently on some processors.

func addGo(dst, src []float32) {
	for i, x := range src[:len(dst)] {
		dst[i] += x
	}
}

func axpyGo(dst, src []float32, alpha float32) {
	for i, x := range src[:len(dst)] {
		dst[i] += float32(alpha * x)
	}
}

func scaleGo(dst, src []float32, alpha float32) {
	for i, x := range src[:len(dst)] {
		dst[i] = alpha * x
	}
}

func reluGo(x []float32) {
	for i, v := range x {
		x[i] = max(v, 0)
	}
}

func reluGradGo(grad, out []float32) {
	for i, x := range out[:len(grad)] {
		if x <= 0 {
			grad[i] = 0
		}
	}
}

// residueGo returns zero if every element is finite, and NaN otherwise.
func residueGo(x []float32) (residue float32) {
	for _, v := range x {
		residue += v * 0
	}
	return residue
}

func gatherGo(dst, src []float32, index []uint32, width, rows int) (undone int) {
	for i, row := range index {
		if uint(row) >= uint(rows) {
			return len(index) - i
		}
		copy(dst[i*width:][:width], src[int(row)*width:])
	}
	return 0
}

func scatterAddGo(dst, src []float32, index []uint32, width, rows int) (undone int) {
	for i, row := range index {
		if uint(row) >= uint(rows) {
			return len(index) - i
		}
		addGo(dst[int(row)*width:][:width], src[i*width:])
	}
	return 0
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

func flush(x float32) float32 {
	if abs(x) < flushBelow {
		return 0
	}
	return x
}

func momentumGo(w, velocity, g []float32, rate, momentum float32) {
	for i := range w {
		velocity[i] = flush(float32(momentum*velocity[i]) + g[i])
		w[i] = flush(w[i] - float32(rate*velocity[i]))
	}
}

func adagradGo(w, sums, g []float32, rate, epsilon float32) {
	for i := range w {
		sums[i] += float32(g[i] * g[i])
		w[i] = flush(w[i] - rate*g[i]/(sqrt(sums[i])+epsilon))
	}
}

func adamGo(w, mean, variance, g []float32, rate, beta1, beta2, epsilon float32) {
	for i := range w {
		mean[i] = flush(float32(beta1*mean[i]) + float32((1-beta1)*g[i]))
		variance[i] = flush(float32(beta2*variance[i]) + float32((1-beta2)*g[i]*g[i]))
		w[i] = flush(w[i] - rate*mean[i]/(sqrt(variance[i])+epsilon))
	}
}

func ftrlGo(w, z, n, g []float32, alpha, beta, l1, l2, scale float32) {
	for i := range w {
		before := sqrt(n[i])
		n[i] += float32(g[i] * g[i])
		root := sqrt(n[i])
		z[i] += float32(scale*g[i]) - float32((root-before)/alpha*w[i])
		if abs(z[i]) <= l1 {
			w[i] = 0
			continue
		}
		shrunk := float32(math.Copysign(float64(l1), float64(z[i]))) - z[i]
		w[i] = shrunk / ((beta+root)/alpha + l2)
	}
}

func matVecGo(c, a, x []float32) {
	for i := range c {
		var sum float32
		for p, v := range a[i*len(x):][:len(x)] {
			sum += float32(v * x[p])
		}
		c[i] = sum
	}
}

func vecMatGo(c, x, b []float32, k, step int) {
	clear(c)
	for p := range k {
		axpyGo(c, b[p*len(c):], x[p*step])
	}
}

func productGo(p *product) {
	for i := range p.m {
		row := p.c[i*p.n:][:p.n]
		switch {
		case p.transposeA:
			vecMatGo(row, p.a[i:], p.b, p.k, p.m)
		case p.transposeB:
			matVecGo(row, p.b, p.a[i*p.k:][:p.k])
		default:
			vecMatGo(row, p.a[i*p.k:], p.b, p.k, 1)
		}
	}
	p.finish()
}

func transposeGo(dst, src []float32, rows, cols, ldDst, ldSrc int) {
	for i := range rows {
		for j, x := range src[i*ldSrc:][:cols] {
			dst[j*ldDst+i] = x
		}
	}
}
