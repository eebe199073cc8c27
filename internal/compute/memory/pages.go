package memory

import (
	"os"
	"unsafe"
)

const (
	hugePage = 2 << 20
	// Anything smaller is left to ordinary pages, so that a small table stays small.
	hugeFrom = 128 << 10
)

// PreferHugePages asks that a new slice's capacity be backed by huge pages, if it is large.
// A look-up in a large table then misses only the cache, and not the page tables too.
func PreferHugePages[T float32 | uint64 | byte](s []T) {
	var element T
	if size := uintptr(cap(s)) * unsafe.Sizeof(element); size >= hugeFrom {
		adviseHuge(uintptr(unsafe.Pointer(unsafe.SliceData(s))), size)
	}
}

// PreferHugePagesIn is PreferHugePages for a new map. The pages around that are not Go's, so it leaves them alone.
func PreferHugePagesIn(mapped []byte) {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(mapped)))
	first, end := (start+hugePage-1)&^(hugePage-1), (start+uintptr(len(mapped)))&^(hugePage-1)
	if first < end {
		adviseHuge(first, end-first)
	}
}

// Resident returns a buffer whose pages have all been faulted in.
func Resident(size int) []byte {
	buffer := make([]byte, size)
	PreferHugePages(buffer)
	for at := 0; at < size; at += os.Getpagesize() {
		buffer[at] = 0
	}
	return buffer
}
