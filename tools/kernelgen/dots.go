package main

import "github.com/mmcloughlin/avo/reg"

// dotsColumns is the number of rows of b in dots.
const dotsColumns = 6

// dots emits c[m×6] = a[m×k]·b[6×k]ᵀ. Each element is summed in the lanes of a register, so nothing is transposed.
func (g *generator) dots() {
	const mostRows = 2
	const firstFactor, spare = mostRows * dotsColumns, mostRows*dotsColumns + mostRows
	g.kernel("dots", "(c, a, b []float32, m, k int)", func() {
		g.setEdge(g.integer("k"))
		c, row, stride, left := g.base("c"), g.base("a"), g.stride("k"), g.integer("m")
		v := g.full.reg
		for rows := mostRows; rows > 0; rows-- {
			g.consume(left, rows, func() {
				for sum := range rows * dotsColumns {
					g.zero(v(sum))
				}
				// One pointer reaches three rows.
				a, b := []reg.Register{g.copyOf(row)}, []reg.Register{g.base("b"), g.GP64()}
				g.LEAQ(at(b[0], 0).Idx(stride, 2), b[1])
				g.ADDQ(stride, b[1])
				g.across(g.integer("k"), 1, append(b, a...), func(_ int, edge bool) {
					for i := range rows {
						g.load(inRow(a, stride, i), v(firstFactor+i), edge)
					}
					for j := range dotsColumns {
						g.load(inRow(b, stride, j), v(spare), edge)
						for i := range rows {
							g.VFMADD231PS(v(spare), v(firstFactor+i), v(i*dotsColumns+j))
						}
					}
				})
				for sum := range rows * dotsColumns {
					g.sumLanes(sum, spare)
					g.VMOVSS(xmm.reg(sum), at(c, sum))
				}
				g.advance(rows*dotsColumns, c)
				g.LEAQ(at(row, 0).Idx(stride, uint8(rows)), row)
			})
		}
	})
}
