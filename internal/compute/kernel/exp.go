package kernel

import "math"

// WeightedExp sets each x to its weight times eˣ, and returns their sum. Each x must lie within ±80. It is right to five digits.
func WeightedExp(x, weights []float32) float32 {
	need("weights", weights, len(x))
	switch active() {
	case avx512:
		return weightedExpAVX512(x, weights)
	case avx2:
		return weightedExpAVX2(x, weights)
	default:
		return weightedExpGo(x, weights)
	}
}

func weightedExpGo(xs, weights []float32) (sum float32) {
	// Adding rounder leaves the nearest whole number in the last bits of a float32.
	const rounder, mantissaBits = 3 << 22, 23
	weights = weights[:len(xs)]
	for i, x := range xs {
		x *= math.Log2E
		rounded := x + rounder
		f := x - (rounded - rounder)
		// This polynomial is 2ᶠ for an f within ±½. The whole part of x is added to its exponent.
		power := 1 + f*(0.69312418+f*(0.24022349+f*(0.05590642+f*0.00966637)))
		y := weights[i] * math.Float32frombits(math.Float32bits(power)+math.Float32bits(rounded)<<mantissaBits)
		xs[i] = y
		sum += y
	}
	return sum
}
