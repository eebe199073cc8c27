package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pack emits the copy of a rows×cols block into panels, each as wide as a tile.
func (g *generator) pack() {
	g.kernel("pack", "(dst, src []float32, rows, cols, ldSrc, panelStride int)", func() {
		cols := g.integer("cols")
		g.setEdge(cols)
		dstRow, srcRow := g.base("dst"), g.base("src")
		ldSrc, panelStride := g.stride("ldSrc"), g.stride("panelStride")
		g.consume(g.integer("rows"), 1, func() {
			dst, src, left := g.copyOf(dstRow), g.copyOf(srcRow), g.copyOf(cols)
			move := func(vectors int, edge bool) {
				for v := range vectors {
					g.load(at(src, v*int(g.full)), g.full.reg(v), edge && v == vectors-1)
					g.store(g.full.reg(v), at(dst, v*int(g.full)), false)
				}
			}
			g.consume(left, g.panel(), func() {
				move(g.tileVectors, false)
				g.advance(g.panel(), src)
				g.ADDQ(panelStride, dst)
			})
			g.ifAny(left, func() {
				g.choose(left, g.tileVectors, int(g.full), func(vectors int) { move(vectors, true) })
			})
			g.advance(g.panel(), dstRow)
			g.ADDQ(ldSrc, srcRow)
		})
	})
}

// square is the side of the blocks that transpose works in, at either vector width.
const square = 8

// transpose emits dst[j·ldDst+i] = src[i·ldSrc+j], for at least 8 rows and 8 columns.
func (g *generator) transpose() {
	g.kernel("transpose", "(dst, src []float32, rows, cols, ldDst, ldSrc int)", func() {
		ldDst, ldSrc := g.stride("ldDst"), g.stride("ldSrc")
		corner := func(slice string, row, stride, col reg.Register) reg.Register {
			p := g.copyOf(row)
			g.IMULQ(stride, p)
			g.ADDQ(g.base(slice), p)
			g.LEAQ(at(p, 0).Idx(col, floatSize), p)
			return p
		}
		g.squares("rows", func(i reg.Register) {
			g.squares("cols", func(j reg.Register) {
				g.transposeSquare(corner("dst", j, ldDst, i), ldDst, corner("src", i, ldSrc, j), ldSrc)
			})
		})
	})
}

// squares runs body at 0, 8, 16 and so on. The last square overlaps its neighbour to end at size.
func (g *generator) squares(size string, body func(offset reg.Register)) {
	last, offset := g.integer(size), g.copyOf(imm(0))
	g.SUBQ(imm(square), last)
	loop, done := g.newLabel("loop"), g.newLabel("done")
	g.place(loop)
	body(offset)
	g.CMPQ(offset, last)
	g.JGE(done)
	g.ADDQ(imm(square), offset)
	g.CMPQ(offset, last)
	g.CMOVQGT(last, offset)
	g.JMP(loop)
	g.place(done)
}

func (g *generator) transposeSquare(dst, ldDst, src, ldSrc reg.Register) {
	const half = square / 2
	// Register 4h+r gets half h of rows r and r+4, which leaves 4×4 transposes within lanes.
	for row := range square {
		for h := range 2 {
			i := h*half + row%half
			if row < half {
				g.VMOVUPS(at(src, h*half), xmm.reg(i))
			} else {
				g.VINSERTF128(operand.U8(1), at(src, h*half), ymm.reg(i), ymm.reg(i))
			}
		}
		if row < square-1 {
			g.ADDQ(ldSrc, src)
		}
	}
	y := ymm.reg
	upper, lower, column := y(square), y(square+1), y(square+2)
	for h := range 2 {
		for _, interleave := range []func(...operand.Op){g.VUNPCKLPS, g.VUNPCKHPS} {
			interleave(y(h*half+1), y(h*half), upper)
			interleave(y(h*half+3), y(h*half+2), lower)
			for _, order := range []operand.U8{0b01_00_01_00, 0b11_10_11_10} {
				g.VSHUFPS(order, lower, upper, column)
				g.VMOVUPS(column, at(dst, 0))
				g.ADDQ(ldDst, dst)
			}
		}
	}
}
