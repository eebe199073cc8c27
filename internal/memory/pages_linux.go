package memory

import "golang.org/x/sys/unix"

const hugePage = 2 << 20

// adviseHuge covers every huge page that the range touches. Go maps its heap in
// multiples of that size, and neighbours share a page, so none is half empty.
func adviseHuge(start, size uintptr) {
	first, end := start&^(hugePage-1), (start+size+hugePage-1)&^(hugePage-1)
	// A kernel without huge pages refuses, and is only slower.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE)
}
