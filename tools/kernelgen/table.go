package main

import (
	"github.com/mmcloughlin/avo/reg"
)

const pointerSize = 8

// table emits the kernels over a batch of a table's rows, which are given by their addresses.
func (g *generator) table() {
	g.gatherRows()
	g.adagradRows()
	g.rowAdagradRows()
}

// eachRow emits a loop over the parameter rows that skips those that are nil, and moves batch on by stride after each.
// It prefetches nothing, as the search for the rows has done that.
func (g *generator) eachRow(batch, stride reg.Register, body func(row reg.Register)) {
	rows, left := g.base("rows"), g.length("rows")
	g.consume(left, 1, func() {
		row := g.copyOf(at(rows, 0))
		g.ifAny(row, func() { body(row) })
		g.ADDQ(stride, batch)
		g.ADDQ(imm(pointerSize), rows)
	})
}

func (g *generator) sum(a, b reg.Register) reg.Register {
	r := g.GP64()
	g.LEAQ(at(a, 0).Idx(b, 1), r)
	return r
}

func (g *generator) gatherRows() {
	g.kernel("gatherRows", "(dst []float32, rows []*float32, offset, width int)", func() {
		dst, offset, stride := g.base("dst"), g.stride("offset"), g.stride("width")
		g.byWidth(func(sweep sweeper) {
			g.eachRow(dst, stride, func(row reg.Register) {
				sweep(map[string]reg.Register{"dst": dst, "src": g.sum(row, offset)}, copyStep)
			})
		})
	})
}

const optimizerOfRows = "(rows []*float32, grad []float32, weights, state, width, stride int, rate, epsilon"

func (g *generator) adagradRows() {
	g.kernel("adagradRows", optimizerOfRows+" float32)", func() {
		g.prepareAdagrad()
		grad, weights, state, stride := g.base("grad"), g.stride("weights"), g.stride("state"), g.stride("stride")
		g.byWidth(func(sweep sweeper) {
			g.eachRow(grad, stride, func(row reg.Register) {
				sweep(map[string]reg.Register{"w": g.sum(row, weights), "sums": g.sum(row, state), "grad": grad}, adagradStep)
			})
		})
	})
}

// rowAdagradRows takes the reciprocal of the width as a parameter. It adds the squares in eight lanes in every set.
func (g *generator) rowAdagradRows() {
	const squares, rowRate, reciprocal = 1, 2, 8
	g.kernel("rowAdagradRows", optimizerOfRows+", reciprocal float32)", func() {
		g.prepareAdagrad()
		g.splat("reciprocal", reciprocal)
		grad, weights, state, stride := g.base("grad"), g.stride("weights"), g.stride("state"), g.stride("stride")
		g.byWidth(func(sweep sweeper) {
			g.eachRow(grad, stride, func(row reg.Register) {
				g.sumSquares(sweep, grad, squares)
				sum, rate := xmm.reg(squares), xmm.reg(rowRate)
				g.VMULPS(xmm.reg(reciprocal), sum, sum)
				g.VBROADCASTSS(at(row, 0).Idx(state, 1), rate)
				g.VADDPS(rate, sum, sum)
				g.VMOVSS(sum, at(row, 0).Idx(state, 1))
				g.VSQRTPS(sum, sum)
				g.VADDPS(xmm.reg(epsilonReg), sum, sum)
				g.VDIVPS(sum, xmm.reg(rateReg), rate)
				g.VBROADCASTSS(rate, g.full.reg(rowRate))
				sweep(map[string]reg.Register{"w": g.sum(row, weights), "grad": grad}, func(s step) {
					change := s.read("grad", 0)
					s.VMULPS(s.reg(rowRate), change, change)
					s.descend(change)
				})
			})
		})
	})
}

// sumSquares leaves the sum of the squares of a row in the four lowest lanes of register i. Its order is the same in every set:
// whole vectors of eight are added lane by lane, then four floats to the first four lanes, and then single floats to the first.
func (g *generator) sumSquares(sweep sweeper, row reg.Register, i int) {
	full := g.full
	g.full = ymm
	g.zero(ymm.reg(i))
	sweep(map[string]reg.Register{"x": row}, func(s step) {
		x := s.read("x", 0)
		s.VMULPS(x, x, x) // also clears the lanes above this width
		s.VADDPS(ymm.reg(0), ymm.reg(i), ymm.reg(i))
	})
	g.sumLanes(i, 0)
	g.full = full
}
