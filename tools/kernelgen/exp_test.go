package main

import "math"

func (r trial) weightedExp(n int) {
	x, weights := r.whole(n), r.whole(n)
	var want []float64
	var wantSum, scale float64
	for i := range x {
		want = append(want, float64(weights[i])*math.Exp(float64(x[i])))
		wantSum += want[i]
		scale += math.Abs(want[i])
	}
	sum := math.Float32frombits(uint32(r.call("weightedExp", x, weights)))
	for i, got := range x {
		if !(math.Abs(float64(got)-want[i]) <= 2e-5*math.Abs(want[i])) {
			r.Fatalf("weightedExp: element %d of %d is %g, want %g", i, n, got, want[i])
		}
	}
	if !(math.Abs(float64(sum)-wantSum) <= 2e-5*scale) {
		r.Fatalf("weightedExp: the sum of %d is %g, want %g", n, sum, wantSum)
	}
}
