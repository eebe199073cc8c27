package main

import (
	"math"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Operands are in Go's order, the reverse of Intel's: "OP b, a, dst" sets dst = a OP b.

const everyLane = 0xffff

func lanes(op operand.Op) int { return int(op.(reg.Register).Size()) / floatSize }

// fetch reads the selected lanes among an operand's first count. Others are zero and touch no memory.
func (m *machine) fetch(op operand.Op, count int, mask uint16) (v vector) {
	for lane := range count {
		if mask>>lane&1 == 0 {
			continue
		}
		if place, ok := op.(operand.Mem); ok {
			v[lane] = order.Uint32(m.memory(place.Offset(lane*floatSize), floatSize))
		} else {
			v[lane] = m.vectors[number(op)][lane]
		}
	}
	return v
}

// transfer moves the selected lanes. Memory keeps its other lanes, and a register's are zeroed.
func (m *machine) transfer(src, dst operand.Op, count int, mask uint16) {
	v := m.fetch(src, count, mask)
	place, ok := dst.(operand.Mem)
	if !ok {
		m.vectors[number(dst)] = v
		return
	}
	for lane := range count {
		if mask>>lane&1 == 1 {
			order.PutUint32(m.memory(place.Offset(lane*floatSize), floatSize), v[lane])
		}
	}
}

func (m *machine) moveInstruction(i *ir.Instruction) {
	src, dst := i.Operands[0], i.Operands[len(i.Operands)-1]
	register, mask := dst, uint16(everyLane)
	if operand.IsMem(dst) {
		register = src
	}
	count := lanes(register)
	switch {
	case i.Opcode == "VMOVSS":
		count = 1
	case i.Opcode == "VMASKMOVPS":
		mask = 0
		for lane, bits := range m.fetch(i.Operands[1], count, everyLane) {
			mask |= uint16(bits>>31) << lane
		}
	case len(i.Operands) == 3:
		if !operand.IsMem(dst) && len(i.Suffixes) == 0 {
			panic("merge masking is not interpreted")
		}
		mask = m.masks[number(i.Operands[1])]
	}
	m.transfer(src, dst, count, mask)
}

func (m *machine) vectorInstruction(i *ir.Instruction) {
	ops := i.Operands
	switch i.OpcodeWithSuffixes() {
	case "VZEROUPPER":
		for r := range 16 {
			clear(m.vectors[r][xmm:])
		}
	case "VMOVSS", "VMOVUPS", "VMOVUPS.Z", "VMOVAPS.Z", "VMASKMOVPS":
		m.moveInstruction(i)
	case "VMOVD":
		m.vectors[number(ops[1])] = vector{uint32(m.value(ops[0], 4))}
	case "VMOVQ":
		bits := m.value(ops[0], 8)
		m.vectors[number(ops[1])] = vector{uint32(bits), uint32(bits >> 32)}
	case "VCMPPS":
		m.compare(ops)
	default:
		var result vector
		dst := ops[len(ops)-1]
		compute := m.laneFunction(i, lanes(dst))
		for lane := range lanes(dst) {
			result[lane] = compute(lane)
		}
		m.vectors[number(dst)] = result
	}
}

func (m *machine) compare(ops []operand.Op) {
	count := lanes(ops[2])
	b, a := m.fetch(ops[1], count, everyLane), m.fetch(ops[2], count, everyLane)
	var result vector
	var mask uint16
	for lane := range count {
		x, y := math.Float32frombits(a[lane]), math.Float32frombits(b[lane])
		negated, known := map[operand.U8]bool{0x15: x < y, 0x16: x <= y}[ops[0].(operand.U8)] // NLT_UQ, NLE_UQ
		if !known {
			panic("unknown predicate")
		}
		if !negated {
			result[lane], mask = math.MaxUint32, mask|1<<lane
		}
	}
	if operand.IsK(ops[3]) {
		m.masks[number(ops[3])] = mask
	} else {
		m.vectors[number(ops[3])] = result
	}
}

var floatArithmetic = map[string]func(a, b, dst float32) float32{
	"VADDPS":      func(a, b, _ float32) float32 { return a + b },
	"VSUBPS":      func(a, b, _ float32) float32 { return a - b },
	"VMULPS":      func(a, b, _ float32) float32 { return a * b },
	"VDIVPS":      func(a, b, _ float32) float32 { return a / b },
	"VSQRTPS":     func(_, b, _ float32) float32 { return float32(math.Sqrt(float64(b))) },
	"VFMADD231PS": func(a, b, dst float32) float32 { return float32(float64(a)*float64(b) + float64(dst)) },
	"VMAXPS": func(a, b, _ float32) float32 {
		if a > b {
			return a
		}
		return b
	},
}

// laneFunction returns how an instruction computes each of the count lanes of its result.
func (m *machine) laneFunction(i *ir.Instruction, count int) func(lane int) uint32 {
	ops, control := i.Operands, 0
	if constant, ok := ops[0].(operand.U8); ok {
		ops, control = ops[1:], int(constant)
	}
	read := func(op, count int) vector { return m.fetch(ops[op], count, everyLane) }
	switch i.OpcodeWithSuffixes() {
	case "VBROADCASTSS":
		return func(int) uint32 { return read(0, 1)[0] }
	case "VPMOVSXBD":
		return func(lane int) uint32 { return uint32(int8(read(0, 2)[lane/4] >> (lane % 4 * 8))) }
	case "VEXTRACTF128", "VEXTRACTF32X8":
		return func(lane int) uint32 { return read(0, 2*count)[control*count+lane] }
	case "VINSERTF128":
		return func(lane int) uint32 {
			if lane/4 == control {
				return read(0, 4)[lane%4]
			}
			return read(1, count)[lane]
		}
	}
	b, a, dst := read(0, count), read(1, count), read(len(ops)-1, count)
	pair := [2]vector{a, b}
	switch i.OpcodeWithSuffixes() {
	case "VPSLLD":
		return func(lane int) uint32 { return b[lane] << control }
	case "VPADDD":
		return func(lane int) uint32 { return a[lane] + b[lane] }
	case "VANDPS":
		return func(lane int) uint32 { return a[lane] & b[lane] }
	case "VORPS":
		return func(lane int) uint32 { return a[lane] | b[lane] }
	case "VXORPS":
		return func(lane int) uint32 { return a[lane] ^ b[lane] }
	case "VUNPCKLPS":
		return func(lane int) uint32 { return pair[lane%2][lane&^3+lane%4/2] }
	case "VUNPCKHPS":
		return func(lane int) uint32 { return pair[lane%2][lane&^3+lane%4/2+2] }
	case "VSHUFPS":
		return func(lane int) uint32 { return pair[lane%4/2][lane&^3+control>>(lane%4*2)&3] }
	}
	operation, ok := floatArithmetic[i.OpcodeWithSuffixes()]
	if !ok {
		panic("unknown instruction " + i.OpcodeWithSuffixes())
	}
	float := math.Float32frombits
	return func(lane int) uint32 {
		return math.Float32bits(operation(float(a[lane]), float(b[lane]), float(dst[lane])))
	}
}
