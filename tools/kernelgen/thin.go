package main

import "github.com/mmcloughlin/avo/reg"

// matVec emits c[i] = a's row i · x, for every i of c.
func (g *generator) matVec() {
	const sums, spare = 4, 8
	g.kernel("matVec", "(c, a, x []float32)", func() {
		k := g.length("x")
		g.setEdge(k)
		c, row := g.base("c"), g.base("a")
		v := g.full.reg
		g.consume(g.length("c"), 1, func() {
			for i := range sums {
				g.zero(v(i))
			}
			a, x := g.copyOf(row), g.base("x")
			g.across(g.copyOf(k), sums, []reg.Register{a, x}, func(vectors int, edge bool) {
				for i := range vectors {
					g.load(at(a, i*int(g.full)), v(spare), edge)
					g.load(at(x, i*int(g.full)), v(spare+1), edge)
					g.VFMADD231PS(v(spare), v(spare+1), v(i))
				}
			})
			g.VADDPS(v(1), v(0), v(0))
			g.VADDPS(v(3), v(2), v(2))
			g.VADDPS(v(2), v(0), v(0))
			g.sumLanes(0, spare)
			g.VMOVSS(xmm.reg(0), at(c, 0))
			g.advance(1, c)
			g.LEAQ(at(row, 0).Idx(k, floatSize), row)
		})
	})
}

// vecMat emits c = the sum of x[p·step] times b's row p, for p below k. Rows are as long as c.
func (g *generator) vecMat() {
	const sums, weight, spare = 8, 8, 9
	g.kernel("vecMat", "(c, x, b []float32, k, step int)", func() {
		left := g.length("c")
		g.setEdge(left)
		c, b, n, step := g.base("c"), g.base("b"), g.copyOf(left), g.stride("step")
		v := g.full.reg
		g.across(left, sums, []reg.Register{c, b}, func(vectors int, edge bool) {
			for i := range vectors {
				g.zero(v(i))
			}
			x, row := g.base("x"), g.copyOf(b)
			g.consume(g.integer("k"), 1, func() {
				g.VBROADCASTSS(at(x, 0), v(weight))
				for i := range vectors {
					g.load(at(row, i*int(g.full)), v(spare), edge)
					g.VFMADD231PS(v(spare), v(weight), v(i))
				}
				g.ADDQ(step, x)
				g.LEAQ(at(row, 0).Idx(n, floatSize), row)
			})
			for i := range vectors {
				g.store(v(i), at(c, i*int(g.full)), edge)
			}
		})
	})
}
