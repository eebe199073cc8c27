package main

func (r trial) dots(k int) {
	const m = 3
	a, b, got, want := r.whole(m*k), r.whole(dotsColumns*k), r.whole(m*dotsColumns), make([]float32, m*dotsColumns)
	for i := range want {
		for p := range k {
			want[i] += a[i/dotsColumns*k+p] * b[i%dotsColumns*k+p]
		}
	}
	r.call("dots", got, a, b, m, k)
	r.same("dots", got, want)
}
