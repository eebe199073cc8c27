package memory

import (
	"math"
	"os"
	"syscall"
	"time"
)

const (
	// As a multiple of the reserve, this lies between the free memory at which workers shrink their caches and that at
	// which servers refuse.
	pressTo = 1.25
	// The limits are read again after at most this much has been taken.
	pressStep = 32 * mib
	// After other processes have not given way, they are left alone for this many times the patience.
	pressPause = 5
)

// press makes room for a request that is larger than the free memory, at a time when memory is not short. Other
// processes shrink only when it is short, and know nothing of the request. So press occupies memory in steps for as
// long as they keep shrinking, and then frees it for the caller.
func (w *Watch) press(bytes int, kept float64) error {
	refusal := w.check(bytes, kept)
	if refusal == nil || !w.couldFit(bytes, kept) || time.Since(w.pressedInVain) < pressPause*w.patience {
		return refusal
	}
	if w.awaitRoom(bytes, kept) {
		return nil
	}
	w.pressedInVain = time.Now()
	return w.check(bytes, kept)
}

// couldFit reports whether there would be room if this process were alone.
func (w *Watch) couldFit(bytes int, kept float64) bool {
	own := w.heap().resident
	for _, l := range w.measure(0) {
		if l.source != goLimit {
			l.used = min(l.used, own)
		}
		if l.room(kept) < int64(bytes) {
			return false
		}
	}
	return true
}

func (w *Watch) awaitRoom(bytes int, kept float64) bool {
	for lastStep := time.Now(); time.Since(lastStep) < w.patience; {
		if w.check(bytes, kept) == nil {
			return true
		}
		room := int64(math.MaxInt64)
		for _, l := range systemLimits(w.root) {
			room = min(room, l.room(pressTo))
		}
		if room < mib {
			time.Sleep(lookEvery)
			continue
		}
		step := int(min(room, pressStep, int64(bytes)))
		free, err := w.occupy(step)
		if err != nil {
			return false
		}
		defer free()
		bytes -= step
		if bytes == 0 {
			return true
		}
		lastStep = time.Now()
	}
	return false
}

// occupy takes real pages outside the heap, so that they can be given back at once.
func occupy(bytes int) (free func(), err error) {
	pages, err := syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return nil, err
	}
	for i := 0; i < bytes; i += os.Getpagesize() {
		pages[i] = 1
	}
	// Unmapping fails only for what was never mapped.
	return func() { _ = syscall.Munmap(pages) }, nil
}
