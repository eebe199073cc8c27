package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// follow trains weights from zero for some steps, beside a float64 formula for one weight.
func follow(t *testing.T, kernel func(w, s1, s2, g []float32, step float64), formula func(w, s1, s2 *float64, g, step float64)) {
	checkEachSet(t, func(t *rapid.T, f *fixture) {
		n := rapid.SampledFrom([]int{1, 8, 16, 17, 45}).Draw(t, "n")
		w, s1, s2 := make([]float32, n), make([]float32, n), make([]float32, n)
		exact := make([][3]float64, n)
		for step := 1.0; step <= 20; step++ {
			g := f.slice(n, f.normal)
			kernel(w, s1, s2, g, step)
			for i := range exact {
				e := &exact[i]
				formula(&e[0], &e[1], &e[2], float64(g[i]), step)
				for j, got := range []float32{w[i], s1[i], s2[i]} {
					if near := math.Abs(float64(got)-e[j]) <= 1e-5*(1+math.Abs(e[j])); !near {
						t.Fatalf("step %g: slice %d has %g at %d, want %g", step, j, got, i, e[j])
					}
				}
			}
		}
	})
}

func TestSGDFollowsItsFormula(t *testing.T) {
	follow(t,
		func(w, _, _, g []float32, _ float64) { SGD(w, g, 0.1) },
		func(w, _, _ *float64, g, _ float64) { *w -= 0.1 * g })
}

func TestMomentumFollowsItsFormula(t *testing.T) {
	follow(t,
		func(w, v, _, g []float32, _ float64) { Momentum(w, v, g, 0.1, 0.9) },
		func(w, v, _ *float64, g, _ float64) {
			*v = 0.9**v + g
			*w -= 0.1 * *v
		})
}

// Duchi, Hazan and Singer 2011, the diagonal form.
func TestAdagradFollowsItsFormula(t *testing.T) {
	follow(t,
		func(w, sums, _, g []float32, _ float64) { Adagrad(w, sums, g, 0.1, 0.01) },
		func(w, sums, _ *float64, g, _ float64) {
			*sums += g * g
			*w -= 0.1 * g / (0.01 + math.Sqrt(*sums))
		})
}

// Kingma and Ba 2015, Algorithm 1. The kernel's side shows how to fold in the bias correction.
func TestAdamFollowsItsFormula(t *testing.T) {
	const rate, beta1, beta2, epsilon = 0.1, 0.9, 0.99, 0.01
	follow(t,
		func(w, m, v, g []float32, step float64) {
			root := math.Sqrt(1 - math.Pow(beta2, step))
			Adam(w, m, v, g, float32(rate*root/(1-math.Pow(beta1, step))), beta1, beta2, float32(epsilon*root))
		},
		func(w, m, v *float64, g, step float64) {
			*m = beta1**m + (1-beta1)*g
			*v = beta2**v + (1-beta2)*g*g
			mHat, vHat := *m/(1-math.Pow(beta1, step)), *v/(1-math.Pow(beta2, step))
			*w -= rate * mHat / (math.Sqrt(vHat) + epsilon)
		})
}

// McMahan et al. 2013, Algorithm 1.
func TestFTRLFollowsItsFormula(t *testing.T) {
	const alpha, beta, l1, l2 = 0.3, 0.8, 0.6, 0.2
	follow(t,
		func(w, z, n, g []float32, _ float64) { FTRL(w, z, n, g, alpha, beta, l1, l2, 1) },
		func(w, z, n *float64, g, _ float64) {
			sigma := (math.Sqrt(*n+g*g) - math.Sqrt(*n)) / alpha
			*z += g - sigma**w
			*n += g * g
			*w = 0
			if math.Abs(*z) > l1 {
				*w = -(*z - math.Copysign(l1, *z)) / ((beta+math.Sqrt(*n))/alpha + l2)
			}
		})
}

func TestFTRLLeavesAnUntouchedWeightAtZeroWithoutRegularisation(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		zeros := func() []float32 { return make([]float32, 29) }
		w := zeros()
		FTRL(w, zeros(), zeros(), zeros(), 0.1, 0, 0, 0, 1)
		same(t, "w", w, zeros())
	})
}

func TestIdleStateReachesZeroWithoutBecomingDenormal(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		const n = 29
		state := slices.Repeat([]float32{1}, 3*n)
		w, idle := make([]float32, n), make([]float32, n)
		for range 1000 {
			Momentum(w, state[:n], idle, 0.1, 0.9)
			Adam(w, state[n:2*n], state[2*n:], idle, 0.1, 0.9, 0.8, 1e-7)
			if slices.ContainsFunc(state, func(x float32) bool { return x != 0 && x < 0x1p-126 }) {
				t.Fatalf("denormal state: %g", state)
			}
		}
		same(t, "state", state, make([]float32, 3*n))
	})
}
