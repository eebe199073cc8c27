package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A stripe is some columns of a batch's rows. A kernel covers one stripe of all rows before the next, so that the loop over rows
// has no branch on their width. Its arithmetic never fuses a multiplication with an addition.
type stripe struct {
	*generator
	width
	vectors int
}

// widestStripe is the most vectors in a stripe.
const widestStripe = 4

// stripes runs body on stripes that cover the parameter "width", and moves the pointers past each.
func (g *generator) stripes(pointers []reg.Register, body func(stripe)) {
	var all []stripe
	for vectors := widestStripe; vectors > 1; vectors /= 2 {
		all = append(all, stripe{g, g.full, vectors})
	}
	for _, w := range []width{zmm, ymm, xmm, scalar} {
		if w <= g.full {
			all = append(all, stripe{g, w, 1})
		}
	}
	left := g.integer("width")
	for _, s := range all {
		g.consume(left, s.vectors*int(s.width), func() {
			body(s)
			g.advance(s.vectors*int(s.width), pointers...)
		})
	}
}

// read loads the stripe's vector v of a row into register i.
func (s stripe) read(row operand.Mem, v, i int) reg.Register {
	s.move(s.width, row.Offset(v*int(s.width)*floatSize), s.reg(i))
	return s.reg(i)
}

func (s stripe) write(r reg.Register, row operand.Mem, v int) {
	s.move(s.width, r, row.Offset(v*int(s.width)*floatSize))
}

// strided emits the kernels on matrices whose rows lie any distance apart.
func (g *generator) strided() {
	emit := func(name, signature string, operands []string, result func(s stripe, row map[string]operand.Mem, v int) reg.Register) {
		g.kernel(name, signature, func() {
			var corners, strides []reg.Register
			for _, name := range operands {
				corners = append(corners, g.base(name))
				strides = append(strides, g.stride(name+"Stride"))
			}
			g.stripes(corners, func(s stripe) {
				row := map[string]operand.Mem{}
				for i, name := range operands {
					row[name] = at(g.copyOf(corners[i]), 0)
				}
				g.consume(g.integer("rows"), 1, func() {
					for v := range s.vectors {
						s.write(result(s, row, v), row["dst"], v)
					}
					for i, name := range operands {
						g.ADDQ(strides[i], row[name].Base)
					}
				})
			})
		})
	}
	emit("copyStrided", "(dst, src []float32, dstStride, srcStride, rows, width int)", []string{"dst", "src"},
		func(s stripe, row map[string]operand.Mem, v int) reg.Register { return s.read(row["src"], v, 0) })

	const signature = "(dst, a, b []float32, dstStride, aStride, bStride, rows, width int)"
	product := func(s stripe, row map[string]operand.Mem, v int) reg.Register {
		x := s.read(row["a"], v, 0)
		s.VMULPS(s.read(row["b"], v, 1), x, x)
		return x
	}
	emit("mulStrided", signature, []string{"dst", "a", "b"}, product)
	emit("mulAddStrided", signature, []string{"dst", "a", "b"}, func(s stripe, row map[string]operand.Mem, v int) reg.Register {
		x := product(s, row, v)
		s.VADDPS(s.read(row["dst"], v, 1), x, x)
		return x
	})
}
