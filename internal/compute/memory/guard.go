package memory

import (
	"fmt"
	"time"
)

const (
	// These are the fractions of a limit's reserve that Grow and Borrow leave free.
	keptByGrow, keptByBorrow = 1, 0.25
	// patience is how long other processes under the same limit get to give memory back, as workers do with their caches.
	patience = 2 * time.Second
)

// Claim counts bytes that may be about to be allocated, and reports whether all claims since the last measurement fit
// in the room that it found. It costs one atomic addition. If it reports false, ask Grow.
func (w *Watch) Claim(bytes int) bool { return w.toGrow.Add(-int64(bytes)) >= 0 }

// Spare reports whether that many bytes can be taken beside the reserve, with no collection and no wait.
func (w *Watch) Spare(bytes int) bool {
	if w.Claim(bytes) {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.check(bytes, keptByGrow) == nil
}

// Grow returns an error that names the limit, unless that many bytes can be taken beside the reserve.
func (w *Watch) Grow(bytes int) error {
	if w.Claim(bytes) {
		return nil
	}
	return w.makeRoom(bytes, keptByGrow)
}

// Borrow is Grow for memory that may come out of the reserve.
func (w *Watch) Borrow(bytes int) error {
	if bytes == 0 || w.toBorrow.Add(-int64(bytes)) >= 0 {
		return nil
	}
	return w.makeRoom(bytes, keptByBorrow)
}

// makeRoom refuses only once garbage has been given back, and other processes have had their time.
func (w *Watch) makeRoom(bytes int, kept float64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.check(bytes, kept) == nil {
		return nil
	}
	w.release()
	for {
		w.look()
		err := w.check(bytes, kept)
		if err != nil && w.reached == nil {
			return w.press(bytes, kept)
		}
		if err == nil || w.reached.source == goLimit || time.Since(w.shortSince) >= w.patience {
			return err
		}
		time.Sleep(lookEvery)
	}
}

func (w *Watch) check(bytes int, kept float64) error {
	for _, l := range w.measure(int64(bytes)) {
		if l.room(kept) >= int64(bytes) {
			continue
		}
		reserve := int64(kept*float64(l.reserve())) / mib
		if bytes < mib {
			return fmt.Errorf("%v, and %d MiB must stay free", l, reserve)
		}
		return fmt.Errorf("%v; %d MiB more are needed, and %d MiB must stay free", l, bytes/mib, reserve)
	}
	return nil
}
