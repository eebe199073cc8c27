package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const floatSize = 4

// A set is all that differs between the generated instruction sets.
type set struct {
	name        string
	full        width // its widest vector
	tileVectors int   // vectors across one tile of a matrix product
}

var sets = []set{
	{name: "AVX2", full: ymm, tileVectors: 2},
	{name: "AVX512", full: zmm, tileVectors: 4},
}

// panel is the number of columns in a tile.
func (s set) panel() int { return s.tileVectors * int(s.full) }

// A generator emits the kernels of one set. avo allocates the general registers. Vector
// registers are numbered by hand, because tiles need every one of them and because a
// constant is read at several widths.
type generator struct {
	*build.Context
	set
	labels int
}

// kernel emits one function.
func (g *generator) kernel(name, signature string, body func()) {
	g.Function(name + g.name)
	g.Attributes(attr.NOSPLIT)
	parsed, err := gotypes.ParseSignatureInPackage(declared, "func"+signature)
	if err != nil {
		panic(err)
	}
	g.Signature(parsed)
	g.labels = 0
	body()
	g.VZEROUPPER()
	g.RET()
}

// base loads the address of a slice parameter.
func (g *generator) base(name string) reg.Register { return g.Load(g.Param(name).Base(), g.GP64()) }

// length loads the length of a slice parameter.
func (g *generator) length(name string) reg.Register { return g.Load(g.Param(name).Len(), g.GP64()) }

// integer loads an int parameter.
func (g *generator) integer(name string) reg.Register { return g.Load(g.Param(name), g.GP64()) }

// stride loads a parameter that counts floats, in bytes.
func (g *generator) stride(name string) reg.Register {
	r := g.integer(name)
	g.SHLQ(operand.U8(2), r)
	return r
}

// slot is the place of a parameter on the stack.
func (g *generator) slot(name string) operand.Mem {
	basic, err := g.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

func (g *generator) copyOf(src operand.Op) reg.Register {
	r := g.GP64()
	g.MOVQ(src, r)
	return r
}

func imm(n int) operand.Op { return operand.U32(n) }

// at addresses the float that lies offset floats after base.
func at(base reg.Register, offset int) operand.Mem {
	return operand.Mem{Base: base, Disp: offset * floatSize}
}

// advance moves pointers on by a number of floats.
func (g *generator) advance(floats int, pointers ...reg.Register) {
	for _, p := range pointers {
		g.ADDQ(imm(floats*floatSize), p)
	}
}

func (g *generator) newLabel(purpose string) operand.LabelRef {
	g.labels++
	return operand.LabelRef(fmt.Sprintf("%s%d", purpose, g.labels))
}

func (g *generator) place(l operand.LabelRef) { g.Label(string(l)) }

// unless emits a body that is skipped when the conditional jump is taken.
func (g *generator) unless(jump func(operand.Op), body func()) {
	skip := g.newLabel("skip")
	jump(skip)
	body()
	g.place(skip)
}

// consume emits: for ; left >= step; left -= step { body }.
func (g *generator) consume(left reg.Register, step int, body func()) {
	g.CMPQ(left, imm(step))
	g.unless(g.JL, func() {
		loop := g.newLabel("loop")
		g.place(loop)
		body()
		g.SUBQ(imm(step), left)
		if step > 1 {
			g.CMPQ(left, imm(step))
			g.JGE(loop)
		} else {
			g.JNE(loop)
		}
	})
}

// ifAny emits a body that runs when r is not zero.
func (g *generator) ifAny(r reg.Register, body func()) {
	g.TESTQ(r, r)
	g.unless(g.JE, body)
}

// choose emits body(i) for each i from 1 to count, and runs the first for which value <= i·step.
// The last takes any larger value too.
func (g *generator) choose(value reg.Register, count, step int, body func(i int)) {
	done := g.newLabel("done")
	for i := 1; i < count; i++ {
		g.CMPQ(value, imm(i*step))
		g.unless(g.JG, func() {
			body(i)
			g.JMP(done)
		})
	}
	body(count)
	g.place(done)
}
