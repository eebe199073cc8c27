package memory

import (
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// adviseHuge covers every huge page that the range touches. Go maps its heap in
// multiples of that size, and neighbours share a page, so none is half empty.
func adviseHuge(start, size uintptr) {
	first, end := start&^(hugePage-1), (start+size+hugePage-1)&^(hugePage-1)
	// A kernel without huge pages refuses, and is only slower.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE)
	if mayCollapse() {
		// Advice comes too late for a page that a neighbour has touched. This mends those, on Linux 6.1 and later.
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_COLLAPSE)
	}
}

// mayCollapse follows the machine's settings, which a collapse ignores. It may then wait for compaction only where a page fault would too.
var mayCollapse = sync.OnceValue(func() bool {
	settings := os.DirFS("/sys/kernel/mm/transparent_hugepage")
	defrag := text(settings, "defrag")
	return !strings.Contains(text(settings, "enabled"), "[never]") && (strings.Contains(defrag, "madvise]") || strings.Contains(defrag, "[always]"))
})
