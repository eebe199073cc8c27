package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A width is the number of floats that an instruction works on.
type width int

const (
	scalar width = 1 // the low lane of an XMM register
	xmm    width = 4
	ymm    width = 8
	zmm    width = 16
)

// reg returns vector register i at this width.
func (w width) reg(i int) reg.Register {
	spec := map[width]reg.Spec{scalar: reg.S128, xmm: reg.S128, ymm: reg.S256, zmm: reg.S512}[w]
	return reg.Vector.Lookup(reg.Index(i), spec)
}

// move loads or stores w floats.
func (g *generator) move(w width, src, dst operand.Op) {
	if w == scalar {
		g.VMOVSS(src, dst)
	} else {
		g.VMOVUPS(src, dst)
	}
}

func (g *generator) zero(r reg.Register) { g.VXORPS(r, r, r) }

// splat fills register i with a float32 parameter.
func (g *generator) splat(name string, i int) { g.VBROADCASTSS(g.slot(name), g.full.reg(i)) }

// splatBits fills register i with a bit pattern.
func (g *generator) splatBits(bits uint32, i int) {
	r := g.GP32()
	g.MOVL(operand.U32(bits), r)
	g.VMOVD(r, xmm.reg(i))
	g.VBROADCASTSS(xmm.reg(i), g.full.reg(i))
}

func (g *generator) splatFloat(x float32, i int) { g.splatBits(math.Float32bits(x), i) }

// Predicates of VCMPPS. Both hold for NaN, so zeroing never hides one.
const (
	notLess        operand.U8 = 0x15
	notLessOrEqual operand.U8 = 0x16
)

// keepWhere zeroes the lanes of x in which "a predicate b" is false. It may overwrite a.
func (g *generator) keepWhere(w width, x, a reg.Register, predicate operand.U8, b reg.Register) {
	if w == zmm {
		g.VCMPPS(predicate, b, a, reg.K2)
		g.VMOVAPS_Z(x, reg.K2, x)
	} else {
		g.VCMPPS(predicate, b, a, a)
		g.VANDPS(a, x, x)
	}
}

// sumLanes leaves the sum of register i's lanes in its lowest lane.
func (g *generator) sumLanes(i, spare int) {
	if g.full == zmm {
		g.VEXTRACTF32X8(operand.U8(1), zmm.reg(i), ymm.reg(spare))
		g.VADDPS(ymm.reg(spare), ymm.reg(i), ymm.reg(i))
	}
	x, t := xmm.reg(i), xmm.reg(spare)
	g.VEXTRACTF128(operand.U8(1), ymm.reg(i), t)
	g.VADDPS(t, x, x)
	for _, order := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
		g.VSHUFPS(order, x, x, t)
		g.VADDPS(t, x, x)
	}
}

// edgeMask is where AVX2 keeps the mask that AVX-512 keeps in K1.
var edgeMask = reg.Y15

// setEdge selects the lanes that the last vector of a row of count floats uses.
func (g *generator) setEdge(count reg.Register) {
	g.MOVQ(count, reg.RCX)
	g.NEGQ(reg.RCX)
	g.ANDQ(imm(int(g.full)-1), reg.RCX)
	mask := g.GP64()
	if g.full == zmm {
		g.MOVQ(imm(0xffff), mask)
		g.SHRQ(reg.CL, mask)
		g.KMOVW(mask.As32(), reg.K1)
		return
	}
	g.SHLQ(operand.U8(3), reg.RCX) // a byte for each lane
	g.MOVQ(operand.I32(-1), mask)
	g.SHRQ(reg.CL, mask)
	g.VMOVQ(mask, edgeMask.AsX())
	g.VPMOVSXBD(edgeMask.AsX(), edgeMask)
}

// load reads a full vector or, at an edge, the selected lanes and zeros.
func (g *generator) load(src operand.Mem, dst reg.Register, edge bool) {
	switch {
	case !edge:
		g.VMOVUPS(src, dst)
	case g.full == zmm:
		g.VMOVUPS_Z(src, reg.K1, dst)
	default:
		g.VMASKMOVPS(src, edgeMask, dst)
	}
}

// store writes a full vector or, at an edge, the selected lanes.
func (g *generator) store(src reg.Register, dst operand.Mem, edge bool) {
	switch {
	case !edge:
		g.VMOVUPS(src, dst)
	case g.full == zmm:
		g.VMOVUPS(src, reg.K1, dst)
	default:
		g.VMASKMOVPS(src, edgeMask, dst)
	}
}

// across covers a row of left floats with groups of vectors, then single vectors, then an edge.
// It moves the pointers past all but the edge. setEdge must have been called.
func (g *generator) across(left reg.Register, group int, pointers []reg.Register, body func(vectors int, edge bool)) {
	for _, vectors := range slices.Compact([]int{group, 1}) {
		g.consume(left, vectors*int(g.full), func() {
			body(vectors, false)
			g.advance(vectors*int(g.full), pointers...)
		})
	}
	g.ifAny(left, func() { body(1, true) })
}
