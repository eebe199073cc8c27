package main

import "math"

func (r trial) copyResidue(n int) {
	for bad := -1; bad < n; bad++ {
		dst, src, want := r.whole(n), r.whole(n), float32(0)
		if bad >= 0 {
			src[bad], want = float32(math.Inf(1)), nan
		}
		r.same("copyResidue", []float32{math.Float32frombits(uint32(r.call("copyResidue", dst, src)))}, []float32{want})
		r.same("copyResidue", dst, src)
	}
}
