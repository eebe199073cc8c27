package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tileRows = 6
	unroll   = 4
	// An AVX-512 panel outgrows the first cache, so its rows are asked for this many ahead.
	panelLookahead = 8
	// No processor foresees a walk down the columns of a, so a strip asks for those of a later one, this many to the right.
	columnLookahead = 32
)

// A tile is a block of c that stays in registers while k is summed over.
type tile struct {
	*generator
	rows, vectors int
	edge          bool // the last vector is masked
	transposed    bool // a's rows are the tile's columns

	c, b, start            reg.Register // at the tile's first column
	ldc, lda, ldb, ldStart reg.Register // in bytes
}

// strip emits the heart of the matrix product; stripKernel in the kernel package describes it.
func (g *generator) strip() {
	g.stripOf("strip", false)
	g.stripOf("stripTA", true)
}

func (g *generator) stripOf(name string, transposed bool) {
	g.kernel(name, "(c, a, b, start []float32, rows, cols, k, ldc, lda, ldb, ldStart, panelStride int, relu bool)", func() {
		cols := g.integer("cols")
		g.setEdge(cols)
		t := tile{
			generator: g, transposed: transposed,
			c: g.base("c"), b: g.base("b"), start: g.base("start"),
			ldc: g.stride("ldc"), lda: g.stride("lda"), ldb: g.stride("ldb"), ldStart: g.stride("ldStart"),
		}
		g.choose(g.integer("rows"), tileRows, 1, func(rows int) {
			t.rows, t.vectors, t.edge = rows, g.tileVectors, false
			g.consume(cols, g.panel(), func() {
				t.emit()
				g.advance(g.panel(), t.c, t.start)
				g.ADDQ(g.stride("panelStride"), t.b)
			})
			g.ifAny(cols, func() {
				g.choose(cols, g.tileVectors, int(g.full), func(vectors int) {
					t.vectors, t.edge = vectors, true
					t.emit()
				})
			})
		})
	})
}

func (t tile) sum(row, vector int) reg.Register { return t.full.reg(row*t.tileVectors + vector) }

// spare returns one of the registers that follow the sums.
func (t tile) spare(i int) reg.Register { return t.sum(tileRows, i) }

func (t tile) masked(vector int) bool { return t.edge && vector == t.vectors-1 }

func (t tile) eachSum(body func(sum reg.Register)) {
	for row := range t.rows {
		for v := range t.vectors {
			body(t.sum(row, v))
		}
	}
}

// walk pairs every sum with its place in a matrix.
func (t tile) walk(base, stride reg.Register, body func(sum reg.Register, place operand.Mem, edge bool)) {
	p := t.copyOf(base)
	for row := range t.rows {
		if row > 0 {
			t.ADDQ(stride, p)
		}
		for v := range t.vectors {
			body(t.sum(row, v), at(p, v*int(t.full)), t.masked(v))
		}
	}
}

func (t tile) emit() {
	t.Commentf("%d rows of %d vectors, masked: %t", t.rows, t.vectors, t.edge)
	t.eachSum(t.zero)
	t.ifAny(t.length("start"), func() {
		t.walk(t.start, t.ldStart, func(sum reg.Register, place operand.Mem, edge bool) { t.load(place, sum, edge) })
	})
	if !t.edge {
		t.prefetchNext()
	}
	t.accumulate()
	t.CMPB(t.slot("relu"), operand.U8(0))
	t.unless(t.JE, func() {
		t.zero(t.spare(0))
		// In this order of operands, a NaN is kept.
		t.eachSum(func(sum reg.Register) { t.VMAXPS(sum, t.spare(0), sum) })
	})
	t.walk(t.c, t.ldc, t.store)
}

// prefetchNext asks for the cache lines of the tile to the right.
func (t tile) prefetchNext() {
	const line = 64
	t.walk(t.c, t.ldc, func(_ reg.Register, place operand.Mem, _ bool) {
		if place.Disp%line == 0 {
			t.PREFETCHT0(place.Offset(t.panel()*floatSize + line - floatSize))
		}
	})
}

func (t tile) accumulate() {
	// One pointer reaches three rows of a.
	a := []reg.Register{t.base("a")}
	if t.rows > 3 && !t.transposed {
		lower := t.GP64()
		t.LEAQ(at(a[0], 0).Idx(t.lda, 2), lower)
		t.ADDQ(t.lda, lower)
		a = append(a, lower)
	}
	b, left := t.copyOf(t.b), t.integer("k")
	depths := []int{1}
	if t.rows == tileRows {
		depths = []int{unroll, 1}
	}
	for _, depth := range depths {
		t.consume(left, depth, func() {
			for p := range depth {
				t.outerProduct(a, p, b)
				t.ADDQ(t.ldb, b)
				if t.transposed {
					t.ADDQ(t.lda, a[0])
				}
			}
			if !t.transposed {
				t.advance(depth, a...)
			}
		})
	}
}

// outerProduct adds column p of a times one row of b to the sums.
func (t tile) outerProduct(a []reg.Register, p int, b reg.Register) {
	for v := range t.vectors {
		t.load(at(b, v*int(t.full)), t.spare(v), t.masked(v))
		if t.full == zmm && t.rows == tileRows {
			t.PREFETCHT0(at(b, v*int(t.full)).Idx(t.ldb, panelLookahead))
		}
	}
	if t.transposed && t.rows == tileRows {
		t.PREFETCHT1(at(a[0], columnLookahead))
	}
	factor := t.spare(t.tileVectors)
	for row := range t.rows {
		t.VBROADCASTSS(t.factorAt(a, row, p), factor)
		for v := range t.vectors {
			t.VFMADD231PS(t.spare(v), factor, t.sum(row, v))
		}
	}
}

// factorAt addresses the element of a that one row of the tile takes in turn p of an unrolled loop.
func (t tile) factorAt(a []reg.Register, row, p int) operand.Mem {
	if t.transposed {
		return at(a[0], row)
	}
	return inRow(a, t.lda, row).Offset(p * floatSize)
}

// inRow addresses a row of a matrix, given a pointer for every three rows.
func inRow(pointers []reg.Register, stride reg.Register, row int) operand.Mem {
	if row%3 == 0 {
		return at(pointers[row/3], 0)
	}
	return at(pointers[row/3], 0).Idx(stride, uint8(row%3))
}
