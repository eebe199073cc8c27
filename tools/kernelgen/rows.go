package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// lookahead is how many rows before its use a row is prefetched.
const lookahead = 16

func (g *generator) rows() {
	g.indexed("gather", "src", "dst", copyStep)
	g.indexed("scatterAdd", "dst", "src", addStep)
	g.table()
}

func copyStep(s step) { s.write("dst", s.read("src", 0)) }

// commonWidths are those of a linear weight, of the usual embeddings, and of both together.
var commonWidths = []int{1, 8, 9, 16, 17}

// A sweeper runs body over one row of the slices.
type sweeper func(slices map[string]reg.Register, body func(step))

// byWidth emits a loop over rows several times, and runs the one that suits the parameter width. In the loop for a common width, a row
// takes no counting and no branch, which would otherwise cost as much as its arithmetic.
func (g *generator) byWidth(loop func(sweeper)) {
	done := g.newLabel("done")
	for _, floats := range commonWidths {
		g.CMPQ(g.integer("width"), imm(floats))
		g.unless(g.JNE, func() {
			loop(func(slices map[string]reg.Register, body func(step)) { g.sweepFixed(floats, slices, body) })
			g.JMP(done)
		})
	}
	loop(func(slices map[string]reg.Register, body func(step)) { g.sweep(g.integer("width"), slices, body) })
	g.place(done)
}

// sweepFixed is sweep for a known number of floats.
func (g *generator) sweepFixed(floats int, slices map[string]reg.Register, body func(step)) {
	done := 0
	for _, w := range []width{zmm, ymm, xmm, scalar} {
		for ; w <= g.full && done+int(w) <= floats; done += int(w) {
			body(step{g, w, g.copyOf(imm(done)), slices})
		}
	}
}

// indexed emits a kernel that pairs row index[i] of table with row i of batch. It stops at the
// first index that is not below rows, and returns how many indices it left undone.
func (g *generator) indexed(name, table, batch string, body func(step)) {
	g.kernel(name, "(dst, src []float32, index []uint32, width, rows int) int", func() {
		tableBase, batchRow := g.base(table), g.base(batch)
		index, left := g.base("index"), g.length("index")
		stride, rows := g.stride("width"), g.integer("rows")
		number := func(ahead int) reg.Register {
			r := g.GP64()
			g.MOVL(at(index, ahead), r.As32())
			return r
		}
		locate := func(row reg.Register) {
			g.IMULQ(stride, row)
			g.ADDQ(tableBase, row)
		}
		stop := g.newLabel("stop")
		g.byWidth(func(sweep sweeper) {
			g.consume(left, 1, func() {
				g.CMPQ(left, imm(lookahead))
				g.unless(g.JLE, func() {
					row := number(lookahead)
					locate(row)
					g.PREFETCHT0(at(row, 0))
					g.PREFETCHT0(operand.Mem{Base: row, Index: stride, Scale: 1, Disp: -1})
				})
				row := number(0)
				g.CMPQ(row, rows)
				g.JGE(stop)
				locate(row)
				sweep(map[string]reg.Register{table: row, batch: batchRow}, body)
				g.ADDQ(stride, batchRow)
				g.advance(1, index)
			})
		})
		g.place(stop)
		g.Store(left, g.ReturnIndex(0))
	})
}
