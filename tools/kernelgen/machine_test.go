package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A machine interprets compiled kernels. It is stricter than a processor: it panics on any
// access outside the slices that it was given, and registers start as rubbish.
type machine struct {
	set
	functions map[string]*ir.Function
	executed  map[*ir.Instruction]bool

	general [16]uint64
	vectors [32]vector
	masks   [8]uint16
	// The flags, as the two signed values last compared.
	left, right int64
	// An address is a region's number, shifted by regionShift, plus an offset. Region 0 is the frame.
	regions [][]byte
}

type vector [zmm]uint32

const (
	regionShift = 40
	rubbish     = 0x7fc0dead // a NaN
)

var order = binary.LittleEndian

func newMachine(s set) (*machine, error) {
	file, err := compile(s)
	if err != nil {
		return nil, err
	}
	m := &machine{set: s, functions: map[string]*ir.Function{}, executed: map[*ir.Instruction]bool{}}
	for _, f := range file.Functions() {
		m.functions[f.Name] = f
	}
	return m, nil
}

// call runs a kernel on arguments laid out as Go's assembly ABI has them, and returns its result's bits.
func (m *machine) call(name string, args ...any) uint64 {
	f := m.functions[name+m.name]
	m.regions = [][]byte{nil}
	var frame []byte
	slice := func(data any, length int) {
		bytes, _ := binary.Append(nil, order, data)
		frame, _ = binary.Append(frame, order, []int64{int64(len(m.regions)) << regionShift, int64(length), int64(length)})
		m.regions = append(m.regions, bytes)
	}
	var outputs []func()
	for _, arg := range args {
		switch arg := arg.(type) {
		case []float32:
			slice(arg, len(arg))
			bytes := m.regions[len(m.regions)-1]
			outputs = append(outputs, func() { _, _ = binary.Decode(bytes, order, arg) })
		case [][]float32:
			// These are passed as a slice of pointers, each to a region of its own.
			addresses := make([]uint64, len(arg))
			for i, row := range arg {
				if row != nil {
					bytes, _ := binary.Append(nil, order, row)
					addresses[i] = uint64(len(m.regions)) << regionShift
					m.regions = append(m.regions, bytes)
					outputs = append(outputs, func() { _, _ = binary.Decode(bytes, order, row) })
				}
			}
			slice(addresses, len(arg))
		case []listed:
			slice(arg, len(arg))
		case []uint32:
			slice(arg, len(arg))
		case int:
			frame = order.AppendUint64(frame, uint64(arg))
		default:
			frame, _ = binary.Append(frame, order, arg)
		}
	}
	result := len(frame)
	m.regions[0] = append(frame, make([]byte, 8)...)
	m.scramble()
	m.run(f)
	for _, output := range outputs {
		output()
	}
	return order.Uint64(m.regions[0][result:])
}

func (m *machine) scramble() {
	for i := range m.vectors {
		m.vectors[i] = vector(slices.Repeat([]uint32{rubbish}, int(zmm)))
		m.general[i%len(m.general)] = rubbish << 32
		m.masks[i%len(m.masks)] = 0x5a5a
	}
}

func (m *machine) run(f *ir.Function) {
	for pc := 0; ; pc++ {
		i, ok := f.Nodes[pc].(*ir.Instruction)
		if !ok {
			continue
		}
		m.executed[i] = true
		switch {
		case i.Opcode == "RET":
			return
		case i.IsBranch:
			if m.holds(i.Opcode[1:]) {
				pc = slices.Index(f.Nodes, ir.Node(*i.TargetLabel()))
			}
		case i.Opcode[0] == 'V':
			m.vectorInstruction(i)
		default:
			m.generalInstruction(i)
		}
	}
}

func (m *machine) holds(condition string) bool {
	switch condition {
	case "MP":
		return true
	case "E":
		return m.left == m.right
	case "NE":
		return m.left != m.right
	case "L":
		return m.left < m.right
	case "LE":
		return m.left <= m.right
	case "G":
		return m.left > m.right
	case "GE":
		return m.left >= m.right
	}
	panic("unknown condition " + condition)
}

func number(op operand.Op) reg.Index { return reg.ToPhysical(op.(reg.Register)).PhysicalIndex() }

func (m *machine) address(place operand.Mem) uint64 {
	address := uint64(place.Disp)
	if place.Base != reg.FramePointer {
		address += m.general[number(place.Base)]
	}
	if place.Index != nil {
		address += m.general[number(place.Index)] * uint64(place.Scale)
	}
	return address
}

func (m *machine) memory(place operand.Mem, size uint64) []byte {
	address := m.address(place)
	region, offset := address>>regionShift, address%(1<<regionShift)
	if region >= uint64(len(m.regions)) || offset+size > uint64(len(m.regions[region])) {
		panic(fmt.Sprintf("%s is byte %d of slice %d, which is out of bounds", place.Asm(), offset, region))
	}
	return m.regions[region][offset:][:size]
}

// value reads size bytes of a general operand.
func (m *machine) value(op operand.Op, size uint64) uint64 {
	switch op := op.(type) {
	case operand.Mem:
		var bytes [8]byte
		copy(bytes[:], m.memory(op, size))
		return order.Uint64(bytes[:])
	case reg.Register:
		return m.general[number(op)] & (math.MaxUint64 >> (64 - 8*size))
	}
	constant, err := strconv.ParseInt(op.Asm()[1:], 0, 64)
	if err != nil {
		panic(err)
	}
	return uint64(constant)
}

func (m *machine) assign(op operand.Op, value uint64) {
	if place, ok := op.(operand.Mem); ok {
		order.PutUint64(m.memory(place, 8), value)
	} else {
		m.general[number(op)] = value
	}
}

var integerArithmetic = map[string]func(dst, src uint64) uint64{
	"ADDQ":  func(dst, src uint64) uint64 { return dst + src },
	"SUBQ":  func(dst, src uint64) uint64 { return dst - src },
	"IMULQ": func(dst, src uint64) uint64 { return dst * src },
	"ANDQ":  func(dst, src uint64) uint64 { return dst & src },
	"SHLQ":  func(dst, src uint64) uint64 { return dst << (src % 64) },
	"SHRQ":  func(dst, src uint64) uint64 { return dst >> (src % 64) },
	"NEGQ":  func(dst, _ uint64) uint64 { return -dst },
}

func (m *machine) generalInstruction(i *ir.Instruction) {
	src, dst := i.Operands[0], i.Operands[len(i.Operands)-1]
	if operation, ok := integerArithmetic[i.Opcode]; ok {
		result := operation(m.value(dst, 8), m.value(src, 8))
		m.assign(dst, result)
		m.left, m.right = int64(result), 0
		return
	}
	switch i.Opcode {
	case "MOVQ":
		m.assign(dst, m.value(src, 8))
	case "MOVL":
		m.assign(dst, m.value(src, 4))
	case "LEAQ":
		m.assign(dst, m.address(src.(operand.Mem)))
	case "CMOVQGT":
		if m.holds("G") {
			m.assign(dst, m.value(src, 8))
		}
	case "CMPQ":
		m.left, m.right = int64(m.value(src, 8)), int64(m.value(dst, 8))
	case "CMPB":
		m.left, m.right = int64(int8(m.value(src, 1))), int64(int8(m.value(dst, 1)))
	case "TESTQ":
		m.left, m.right = int64(m.value(src, 8)&m.value(dst, 8)), 0
	case "KMOVW":
		m.masks[number(dst)] = uint16(m.value(src, 2))
	case "PREFETCHT0", "PREFETCHT1":
	default:
		panic("unknown instruction " + i.Opcode)
	}
}
