package main

import "github.com/mmcloughlin/avo/reg"

// flushBelow matches the constant of that name in the kernel package.
const flushBelow = 0x1p-100

// Registers that mean the same in every optimizer. Those from 0 to 5 hold elements.
const (
	spareReg = 6
	rateReg  = 13
	tinyReg  = 14
	absReg   = 15
)

const absBits = 1<<31 - 1

func (g *generator) optimizers() {
	g.momentum()
	g.adagrad()
	g.adam()
	g.ftrl()
}

func (g *generator) prepareFlush() {
	g.splatBits(absBits, absReg)
	g.splatFloat(flushBelow, tinyReg)
}

// flush zeroes what is tiny in x. It overwrites spare.
func (s step) flush(x, spare reg.Register) {
	s.VANDPS(s.reg(absReg), x, spare)
	s.keepWhere(s.width, x, spare, notLess, s.reg(tinyReg))
}

// decay sets a state to factor·state + increment, flushed to zero if tiny, and leaves it in register i.
func (s step) decay(state string, i, factor int, increment reg.Register) reg.Register {
	x := s.read(state, i)
	s.VMULPS(s.reg(factor), x, x)
	s.VADDPS(increment, x, x)
	s.flush(x, s.reg(spareReg))
	s.write(state, x)
	return x
}

// descend subtracts change from the weights, and flushes them. It overwrites change.
func (s step) descend(change reg.Register) {
	w := s.read("w", spareReg)
	s.VSUBPS(change, w, w)
	s.flush(w, change)
	s.write("w", w)
}

// descendScaled subtracts rate·direction/(√squares+epsilon) from the weights.
func (s step) descendScaled(direction, squares reg.Register, epsilon int) {
	s.VSQRTPS(squares, squares)
	s.VADDPS(s.reg(epsilon), squares, squares)
	s.VMULPS(s.reg(rateReg), direction, direction)
	s.VDIVPS(squares, direction, direction)
	s.descend(direction)
}

func (g *generator) momentum() {
	const momentum = 7
	g.kernel("momentum", "(w, velocity, grad []float32, rate, momentum float32)", func() {
		g.splat("rate", rateReg)
		g.splat("momentum", momentum)
		g.prepareFlush()
		g.each([]string{"w", "velocity", "grad"}, func(s step) {
			velocity := s.decay("velocity", 1, momentum, s.read("grad", 0))
			s.VMULPS(s.reg(rateReg), velocity, velocity)
			s.descend(velocity)
		})
	})
}

func (g *generator) adagrad() {
	g.kernel("adagrad", "(w, sums, grad []float32, rate, epsilon float32)", func() {
		g.prepareAdagrad()
		g.each([]string{"w", "sums", "grad"}, adagradStep)
	})
}

// epsilonReg holds Adagrad's epsilon.
const epsilonReg = 7

func (g *generator) prepareAdagrad() {
	g.splat("rate", rateReg)
	g.splat("epsilon", epsilonReg)
	g.prepareFlush()
}

func adagradStep(s step) {
	grad, sums := s.read("grad", 0), s.reg(1)
	s.VMULPS(grad, grad, sums)
	s.VADDPS(s.read("sums", 2), sums, sums)
	s.write("sums", sums)
	s.descendScaled(grad, sums, epsilonReg)
}

func (g *generator) adam() {
	const epsilon, beta1, beta2, rest1, rest2 = 7, 8, 9, 10, 11
	g.kernel("adam", "(w, mean, variance, grad []float32, rate, beta1, beta2, epsilon float32)", func() {
		g.splat("rate", rateReg)
		g.splat("epsilon", epsilon)
		g.splat("beta1", beta1)
		g.splat("beta2", beta2)
		g.splatFloat(1, 0)
		g.VSUBPS(g.full.reg(beta1), g.full.reg(0), g.full.reg(rest1))
		g.VSUBPS(g.full.reg(beta2), g.full.reg(0), g.full.reg(rest2))
		g.prepareFlush()
		g.each([]string{"w", "mean", "variance", "grad"}, func(s step) {
			grad, increment := s.read("grad", 0), s.reg(1)
			s.VMULPS(s.reg(rest1), grad, increment)
			mean := s.decay("mean", 2, beta1, increment)
			s.VMULPS(s.reg(rest2), grad, increment)
			s.VMULPS(grad, increment, increment)
			s.descendScaled(mean, s.decay("variance", 3, beta2, increment), epsilon)
		})
	})
}

func (g *generator) ftrl() {
	const alpha, beta, l1, l2, scale = 7, 8, 9, 10, 11
	g.kernel("ftrl", "(w, z, n, grad []float32, alpha, beta, l1, l2, scale float32)", func() {
		g.splat("alpha", alpha)
		g.splat("beta", beta)
		g.splat("l1", l1)
		g.splat("l2", l2)
		g.splat("scale", scale)
		g.splatBits(absBits, absReg)
		g.each([]string{"w", "z", "n", "grad"}, func(s step) {
			grad, n, root, t := s.read("grad", 0), s.read("n", 1), s.reg(2), s.reg(3)
			s.VMULPS(grad, grad, root)
			s.VADDPS(n, root, root)
			s.write("n", root)
			s.VSQRTPS(root, root)

			s.Comment("z += scale*g - sigma*w")
			s.VSQRTPS(n, t)
			s.VSUBPS(t, root, t)
			s.VDIVPS(s.reg(alpha), t, t)
			s.VMULPS(s.read("w", 4), t, t)
			s.VMULPS(s.reg(scale), grad, grad)
			s.VSUBPS(t, grad, t)
			z := s.read("z", 5)
			s.VADDPS(t, z, z)
			s.write("z", z)

			s.Comment("w = (sign(z)*l1 - z) / ((beta+root)/alpha + l2), or 0 where |z| <= l1")
			s.VADDPS(s.reg(beta), root, root)
			s.VDIVPS(s.reg(alpha), root, root)
			s.VADDPS(s.reg(l2), root, root)
			magnitude := s.reg(spareReg)
			s.VANDPS(s.reg(absReg), z, magnitude)
			s.VXORPS(magnitude, z, t)
			s.VXORPS(s.reg(l1), t, t)
			s.VSUBPS(z, t, t)
			s.VDIVPS(root, t, t)
			s.keepWhere(s.width, t, magnitude, notLessOrEqual, s.reg(l1))
			s.write("w", t)
		})
	})
}
