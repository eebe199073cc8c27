package kernel

import "slices"

// Copy sets dst = src, bit for bit. For a long slice that is not in the core's own cache, it is faster than copy.
func Copy(dst, src []float32) {
	// The kernel prefetches this far ahead, which is wasted on anything shorter.
	const long = 512
	if active() >= avx2 && len(dst) >= long {
		CopyFinite(dst, src)
		return
	}
	need("src", src, len(dst))
	copy(dst, src)
}

// CopyFinite is Copy and AllFinite in one pass.
func CopyFinite(dst, src []float32) bool {
	need("src", src, len(dst))
	switch active() {
	case avx512:
		return copyResidueAVX512(dst, src) == 0
	case avx2:
		return copyResidueAVX2(dst, src) == 0
	default:
		return copyResidueGo(dst, src) == 0
	}
}

// copyResidueGo works in parts that stay in the L1 cache between the two passes.
func copyResidueGo(dst, src []float32) (residue float32) {
	for part := range slices.Chunk(dst, 4<<10) {
		src = src[copy(part, src):]
		residue += residueGo(part)
	}
	return residue
}
