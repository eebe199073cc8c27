package kernel

import (
	"fmt"
	"unsafe"
)

// Gather sets row i of dst to row index[i] of src.
// It panics at the first index that is not a whole row of src.
func Gather(dst, src []float32, index []uint32, width int) {
	needMatrix("dst", dst, len(index), width)
	if width == 0 {
		return
	}
	rows, undone := len(src)/width, 0
	switch active() {
	case avx512:
		undone = gatherAVX512(dst, src, index, width, rows)
	case avx2:
		undone = gatherAVX2(dst, src, index, width, rows)
	default:
		undone = gatherGo(dst, src, index, width, rows)
	}
	checkDone(index, undone, rows)
}

// ScatterAdd adds row i of src to row index[i] of dst, in order of i.
// It panics at the first index that is not a whole row of dst.
func ScatterAdd(dst, src []float32, index []uint32, width int) {
	needMatrix("src", src, len(index), width)
	if width == 0 {
		return
	}
	rows, undone := len(dst)/width, 0
	switch active() {
	case avx512:
		undone = scatterAddAVX512(dst, src, index, width, rows)
	case avx2:
		undone = scatterAddAVX2(dst, src, index, width, rows)
	default:
		undone = scatterAddGo(dst, src, index, width, rows)
	}
	checkDone(index, undone, rows)
}

// checkDone panics if a kernel stopped at an index that was out of range.
func checkDone(index []uint32, undone, rows int) {
	if undone > 0 {
		i := len(index) - undone
		panic(fmt.Errorf("kernel: index[%d] is %d, but there are only %d rows", i, index[i], rows))
	}
}

// Prefetch hints that some bytes from p on will be read soon. It never faults.
func Prefetch(p unsafe.Pointer, bytes uintptr) { prefetch(uintptr(p), uintptr(p)+bytes-1) }
