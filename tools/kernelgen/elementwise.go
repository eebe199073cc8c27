package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A step is one turn of an element-wise loop. Its arithmetic is written once and emitted at
// every width, and it never fuses a multiplication with an addition. So an element's result
// depends neither on its position nor on the kernel set.
type step struct {
	*generator
	width
	index  reg.Register
	slices map[string]reg.Register
}

func (s step) element(slice string) operand.Mem {
	return at(s.slices[slice], 0).Idx(s.index, floatSize)
}

// read loads a slice's current elements into register i.
func (s step) read(slice string, i int) reg.Register {
	s.move(s.width, s.element(slice), s.reg(i))
	return s.reg(i)
}

func (s step) write(slice string, r reg.Register) { s.move(s.width, r, s.element(slice)) }

// sweep runs body over left elements of the slices. The tail uses narrower vectors instead of a
// mask: on rows of 1 or 17 floats, a masked store and a full-width division would cost the most.
func (g *generator) sweep(left reg.Register, slices map[string]reg.Register, body func(step)) {
	index, done := g.copyOf(imm(0)), g.newLabel("done")
	for _, w := range []width{zmm, ymm, xmm, scalar} {
		if w > g.full {
			continue
		}
		g.consume(left, int(w), func() {
			body(step{g, w, index, slices})
			g.ADDQ(imm(int(w)), index)
		})
		if w >= ymm {
			g.TESTQ(left, left)
			g.JE(done)
		}
	}
	g.place(done)
}

// each sweeps over slice parameters, for the length of the first.
func (g *generator) each(names []string, body func(step)) {
	slices := map[string]reg.Register{}
	for _, name := range names {
		slices[name] = g.base(name)
	}
	g.sweep(g.length(names[0]), slices, body)
}

func addStep(s step) {
	sum := s.read("dst", 0)
	s.VADDPS(s.read("src", 1), sum, sum)
	s.write("dst", sum)
}

func (g *generator) arithmetic() {
	const alpha, zero = 8, 9
	pair := []string{"dst", "src"}

	g.kernel("add", "(dst, src []float32)", func() { g.each(pair, addStep) })

	g.kernel("axpy", "(dst, src []float32, alpha float32)", func() {
		g.splat("alpha", alpha)
		g.each(pair, func(s step) {
			x := s.read("src", 0)
			s.VMULPS(s.reg(alpha), x, x)
			s.VADDPS(s.read("dst", 1), x, x)
			s.write("dst", x)
		})
	})

	g.kernel("scale", "(dst, src []float32, alpha float32)", func() {
		g.splat("alpha", alpha)
		g.each(pair, func(s step) {
			x := s.read("src", 0)
			s.VMULPS(s.reg(alpha), x, x)
			s.write("dst", x)
		})
	})

	g.kernel("reluGrad", "(grad, out []float32)", func() {
		g.zero(g.full.reg(zero))
		g.each([]string{"grad", "out"}, func(s step) {
			grad := s.read("grad", 0)
			s.keepWhere(s.width, grad, s.read("out", 1), notLessOrEqual, s.reg(zero))
			s.write("grad", grad)
		})
	})

	g.kernel("residue", "(x []float32) float32", func() {
		g.eachWithResidue([]string{"x"}, func(s step) { s.read("x", 0) })
	})
}

// eachWithResidue is each for a kernel that returns zero if the body always leaves finite values in register 0, and else NaN.
func (g *generator) eachWithResidue(names []string, body func(step)) {
	const residue = 10
	all := g.full.reg(residue)
	g.zero(all)
	g.each(names, func(s step) {
		body(s)
		// x-x is zero for a finite x and NaN for any other. It also clears the lanes above this width.
		x := s.reg(0)
		s.VSUBPS(x, x, x)
		s.VORPS(g.full.reg(0), all, all)
	})
	g.returnSum(residue)
}

// returnSum makes the sum of register i's lanes the kernel's result. It overwrites register 0.
func (g *generator) returnSum(i int) {
	g.sumLanes(i, 0)
	result, err := g.ReturnIndex(0).Resolve()
	if err != nil {
		panic(err)
	}
	g.VMOVSS(xmm.reg(i), result.Addr)
}
