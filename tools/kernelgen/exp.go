package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// weightedExp emits the kernel package's weightedExpGo, which explains the method.
func (g *generator) weightedExp() {
	const log2E, rounder, total, firstCoefficient = 8, 9, 10, 11
	coefficients := []float32{0.00966637, 0.05590642, 0.24022349, 0.69312418, 1}
	g.kernel("weightedExp", "(x, weights []float32) float32", func() {
		g.splatFloat(math.Log2E, log2E)
		g.splatFloat(3<<22, rounder)
		for i, coefficient := range coefficients {
			g.splatFloat(coefficient, firstCoefficient+i)
		}
		sum := g.full.reg(total)
		g.zero(sum)
		g.each([]string{"x", "weights"}, func(s step) {
			x, rounded, whole, power := s.read("x", 0), s.reg(1), s.reg(2), s.reg(3)
			s.VMULPS(s.reg(log2E), x, x)
			s.VADDPS(s.reg(rounder), x, rounded)
			s.VSUBPS(s.reg(rounder), rounded, whole)
			s.VSUBPS(whole, x, x)
			higher := s.reg(firstCoefficient)
			for i := 1; i < len(coefficients); i++ {
				s.VMULPS(higher, x, power)
				s.VADDPS(s.reg(firstCoefficient+i), power, power)
				higher = power
			}
			s.VPSLLD(operand.U8(23), rounded, rounded)
			s.VPADDD(rounded, power, power)
			s.VMULPS(s.read("weights", 0), power, power) // The lanes above this width become zeros.
			s.write("x", power)
			s.VADDPS(g.full.reg(3), sum, sum)
		})
		g.returnSum(total)
	})
}
