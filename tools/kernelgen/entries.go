package main

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These are the places of an Entry's fields, and its size, in floats.
const entrySum, entryRow, entryValue, entrySize = 0, 1, 2, 3

// An entryKernel describes a kernel over a list of entries. Each entry names a sum and a row.
type entryKernel struct {
	name string
	// The slices in sums are indexed by an entry's sum, and stay in registers while that is the same.
	sums                    []string
	ignoresSums, storesSums bool
	// The slices in rows are indexed by an entry's row.
	rows []string
	// vector emits the work on one vector of an entry.
	vector func(e entry)
	// totals says that the kernel ends with the slice "totals", to which it adds the lanes of each entry's total.
	totals bool
}

// An entry is one vector of a stripe, for one entry of the list.
type entry struct {
	stripe
	v int
	// sums has a register for each of the kernel's sums, and rows a place for each of its rows.
	sums         []reg.Register
	rows         []operand.Mem
	value, total reg.Register
}

// The registers of an entry kernel follow those of two sums.
const (
	valueRegister = 2*widestStripe + iota
	totalRegister
	firstSpare
	secondSpare
)

// scaledRow loads the entry's first row, times its value.
func (e entry) scaledRow() reg.Register {
	x := e.read(e.rows[0], e.v, firstSpare)
	e.VMULPS(e.value, x, x)
	return x
}

// addScaled adds x times the entry's value to its last row.
func (e entry) addScaled(x reg.Register) {
	row, sum := e.rows[len(e.rows)-1], e.reg(firstSpare)
	e.VMULPS(e.value, x, sum)
	e.VADDPS(e.read(row, e.v, secondSpare), sum, sum)
	e.write(sum, row, e.v)
}

var entryKernels = []entryKernel{
	{name: "pool", sums: []string{"sums"}, storesSums: true, rows: []string{"rows"}, vector: func(e entry) {
		e.VADDPS(e.scaledRow(), e.sums[0], e.sums[0])
	}},
	{name: "place", sums: []string{"sums"}, ignoresSums: true, storesSums: true, rows: []string{"rows"}, vector: func(e entry) {
		e.VMULPS(e.value, e.read(e.rows[0], e.v, firstSpare), e.sums[0])
	}},
	{name: "poolGrad", sums: []string{"slopes"}, rows: []string{"grad"}, vector: func(e entry) { e.addScaled(e.sums[0]) }},
	{name: "pairs", sums: []string{"products", "sums"}, storesSums: true, rows: []string{"rows"}, vector: func(e entry) {
		products, sum, x, product := e.sums[0], e.sums[1], e.scaledRow(), e.reg(secondSpare)
		e.VMULPS(sum, x, product)
		e.VADDPS(product, products, products)
		e.VADDPS(x, sum, sum)
	}},
	{name: "pairsGrad", sums: []string{"slopes", "sums"}, rows: []string{"rows", "grad"}, vector: func(e entry) {
		slopes, sum, x := e.sums[0], e.sums[1], e.scaledRow()
		e.VSUBPS(x, sum, x)
		e.VMULPS(slopes, x, x)
		e.addScaled(x)
	}},
	{name: "entryDots", sums: []string{"sums"}, rows: []string{"rows"}, totals: true, vector: func(e entry) {
		e.VFMADD231PS(e.read(e.rows[0], e.v, firstSpare), e.sums[0], e.total)
	}},
}

// declared has the kernel package's types, as far as signatures need them.
var declared = func() *types.Package {
	pkg := types.NewPackage("kernel", "kernel")
	name := types.NewTypeName(token.NoPos, pkg, "Entry", nil)
	types.NewNamed(name, types.NewArray(types.Typ[types.Uint32], entrySize), nil)
	pkg.Scope().Insert(name)
	return pkg
}()

// entries emits kernels that stop at the first entry whose sum is past lastSum or whose row is past lastRow.
// They return how many entries they left undone.
func (g *generator) entries() {
	for _, k := range entryKernels {
		names := slices.Concat(k.sums, k.rows)
		parameters := strings.Join(names, ", ")
		if k.totals {
			parameters += ", totals"
		}
		g.kernel(k.name, "("+parameters+" []float32, entries []Entry, width, lastSum, lastRow int) int", func() {
			var bases []reg.Register
			for _, name := range names {
				bases = append(bases, g.base(name))
			}
			left, stop := g.copyOf(imm(0)), g.newLabel("stop")
			g.stripes(bases, func(s stripe) { s.entries(k, bases, left, stop) })
			g.place(stop)
			g.Store(left, g.ReturnIndex(0))
		})
	}
}

// entries emits one stripe's loop over the runs of entries that have the same sum. It counts the entries down in left.
func (s stripe) entries(k entryKernel, bases []reg.Register, left reg.Register, stop operand.LabelRef) {
	next := s.base("entries")
	s.Load(s.Param("entries").Len(), left)
	var totals reg.Register
	if k.totals {
		totals = s.base("totals")
	}
	field := func(place int) reg.Register {
		r := s.GP64()
		s.MOVL(at(next, place), r.As32())
		return r
	}
	checked := func(place int, last string) reg.Register {
		r := field(place)
		s.CMPQ(r, s.slot(last))
		s.JG(stop)
		return r
	}
	run, again, endOfRun := s.newLabel("run"), s.newLabel("entry"), s.newLabel("end")
	s.place(run)
	sum := checked(entrySum, "lastSum")
	eachSum := func(body func(place operand.Mem, v, register int)) {
		for i := range k.sums {
			for v := range s.vectors {
				body(at(bases[i], 0).Idx(sum, floatSize), v, i*widestStripe+v)
			}
		}
	}
	if !k.ignoresSums {
		eachSum(func(place operand.Mem, v, register int) { s.read(place, v, register) })
	}

	s.place(again)
	e := entry{stripe: s, value: s.reg(valueRegister), total: s.reg(totalRegister)}
	row := checked(entryRow, "lastRow")
	for _, base := range bases[len(k.sums):] {
		e.rows = append(e.rows, at(base, 0).Idx(row, floatSize))
	}
	if k.totals {
		s.VMOVSS(at(totals, 0), xmm.reg(totalRegister))
	} else {
		s.VBROADCASTSS(at(next, entryValue), e.value)
	}
	for e.v = range s.vectors {
		e.sums = []reg.Register{s.reg(e.v), s.reg(widestStripe + e.v)}
		k.vector(e)
	}
	if k.totals {
		s.sumLanes(totalRegister, firstSpare)
		s.VMOVSS(xmm.reg(totalRegister), at(totals, 0))
		s.advance(1, totals)
	}
	s.advance(entrySize, next)
	s.SUBQ(imm(1), left)
	s.JE(endOfRun)
	s.CMPQ(field(entrySum), sum)
	s.JE(again)

	s.place(endOfRun)
	if k.storesSums {
		eachSum(func(place operand.Mem, v, register int) { s.write(s.reg(register), place, v) })
	}
	s.TESTQ(left, left)
	s.JNE(run)
}
