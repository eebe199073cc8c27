package kernel

// flushBelow is the magnitude under which a weight or a decaying state becomes zero. Left alone, a decayed
// weight or an idle one's state sinks into denormals, which many processors handle a hundred times slower. The
// margin above them keeps the state's product with a learning rate normal too.
const flushBelow = 0x1p-100

// SGD sets w -= rate·g.
func SGD(w, g []float32, rate float32) { Axpy(w, g, -rate) }

// Momentum sets velocity = momentum·velocity + g, then w -= rate·velocity.
// A weight or velocity below 2⁻¹⁰⁰ in magnitude becomes zero.
func Momentum(w, velocity, g []float32, rate, momentum float32) {
	need("velocity", velocity, len(w))
	need("g", g, len(w))
	switch active() {
	case avx512:
		momentumAVX512(w, velocity, g, rate, momentum)
	case avx2:
		momentumAVX2(w, velocity, g, rate, momentum)
	default:
		momentumGo(w, velocity, g, rate, momentum)
	}
}

// Adagrad sets sums += g², then w -= rate·g/(√sums+epsilon).
// Either epsilon or the sums must be positive. A weight below 2⁻¹⁰⁰ in magnitude becomes zero.
func Adagrad(w, sums, g []float32, rate, epsilon float32) {
	need("sums", sums, len(w))
	need("g", g, len(w))
	switch active() {
	case avx512:
		adagradAVX512(w, sums, g, rate, epsilon)
	case avx2:
		adagradAVX2(w, sums, g, rate, epsilon)
	default:
		adagradGo(w, sums, g, rate, epsilon)
	}
}

// Adam updates both moments, then sets w -= rate·mean/(√variance+epsilon). The caller folds
// the bias correction into rate and epsilon, which must be positive. A weight or moment below 2⁻¹⁰⁰ in
// magnitude becomes zero.
func Adam(w, mean, variance, g []float32, rate, beta1, beta2, epsilon float32) {
	need("mean", mean, len(w))
	need("variance", variance, len(w))
	need("g", g, len(w))
	switch active() {
	case avx512:
		adamAVX512(w, mean, variance, g, rate, beta1, beta2, epsilon)
	case avx2:
		adamAVX2(w, mean, variance, g, rate, beta1, beta2, epsilon)
	default:
		adamGo(w, mean, variance, g, rate, beta1, beta2, epsilon)
	}
}

// FTRL takes one step of FTRL-Proximal (McMahan et al. 2013, Algorithm 1): it updates z and n
// with the current w, then recomputes w from them. Alpha must be positive, and the same at every step.
//
// Scale multiplies the gradient that z takes, and not the one that n takes, so w moves scale times as far.
// A smaller alpha would not do for that: w is proportional to alpha, so all that it has learned would shrink too.
func FTRL(w, z, n, g []float32, alpha, beta, l1, l2, scale float32) {
	need("z", z, len(w))
	need("n", n, len(w))
	need("g", g, len(w))
	switch active() {
	case avx512:
		ftrlAVX512(w, z, n, g, alpha, beta, l1, l2, scale)
	case avx2:
		ftrlAVX2(w, z, n, g, alpha, beta, l1, l2, scale)
	default:
		ftrlGo(w, z, n, g, alpha, beta, l1, l2, scale)
	}
}
