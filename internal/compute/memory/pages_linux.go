package memory

import (
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// adviseHuge covers every huge page that the range touches. Go maps its heap in
// multiples of that size, and neighbours share a page, so none is half empty.
func adviseHuge(start, size uintptr) {
	first, end := start&^(hugePage-1), (start+size+hugePage-1)&^(hugePage-1)
	// A kernel without huge pages refuses, and is only slower.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE)
	if mayCollapse() {
		// The advice comes too late for a page that a neighbour has already touched. This converts those, on Linux 6.1 and later.
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_COLLAPSE)
	}
}

// mayCollapse reports whether the machine's settings allow a page fault to wait for huge pages. A collapse ignores
// those settings, so they are checked here.
var mayCollapse = sync.OnceValue(func() bool {
	settings := os.DirFS("/sys/kernel/mm/transparent_hugepage")
	defrag := text(settings, "defrag")
	enabled := !strings.Contains(text(settings, "enabled"), "[never]")
	return enabled && (strings.Contains(defrag, "madvise]") || strings.Contains(defrag, "[always]"))
})
