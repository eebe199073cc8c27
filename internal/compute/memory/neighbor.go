package memory

import (
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// Workers and coordinators often share a limit with servers: in a local cluster, and among a host's tasks on Slurm. No
// process knows its own share, so each watches what the whole group uses, and frees memory before a server has to
// refuse.

const (
	neighborLookEvery = 100 * time.Millisecond
	// These thresholds are multiples of the reserve. With less than holdAt free, caches stop growing, and with less
	// than shedAt they shrink. A server refuses to grow with less than 1.
	holdAt, shedAt = 2, 1.5
	// Between two measurements a process may fill only the free memory divided by freePart with garbage, because other
	// processes do the same.
	freePart = 4
	// However short memory is, garbage may grow to shortGarbage, or to the live heap divided by shortGarbagePart.
	shortGarbage, shortGarbagePart = 24 * mib, 8
)

// Cache is memory that a process can do without.
type Cache interface {
	// Hold stops the cache from growing, and Allow undoes that.
	Hold()
	Allow()
	// Shed holds the cache at half its size, and reports whether that freed anything.
	Shed() bool
}

// FitCache keeps a cache within what the machine and the cgroups have left, until stop is called.
func FitCache(cache Cache) (stop func()) {
	root := os.DirFS("/")
	return repeat(neighborLookEvery, func() {
		if readHeap().resident >= smallProcess && fitCache(root, cache) {
			debug.FreeOSMemory()
		}
	})
}

func fitCache(root fs.FS, cache Cache) (freed bool) {
	switch limit := tightest(systemLimits(root)); {
	case limit == nil || limit.spare() >= holdAt:
		cache.Allow()
	case limit.spare() >= shedAt:
		cache.Hold()
	default:
		return cache.Shed()
	}
	return false
}

// Ample reports whether that many bytes can be taken for something that the process could do without.
func Ample(bytes int) bool {
	return !slices.ContainsFunc(systemLimits(os.DirFS("/")), func(l Limit) bool { return l.room(holdAt) < int64(bytes) })
}

// FitGarbage moves the runtime's soft limit with what the machine and the cgroups have left, until stop is called.
func FitGarbage() (stop func()) {
	root := os.DirFS("/")
	fit := func() { debug.SetMemoryLimit(softLimit(readHeap(), systemLimits(root))) }
	fit()
	return repeat(neighborLookEvery, fit)
}

func softLimit(h heap, limits []Limit) int64 {
	least := h.live + max(shortGarbage, h.live/shortGarbagePart)
	soft := int64(math.MaxInt64)
	for _, l := range limits {
		soft = min(soft, max(h.resident+l.room(holdAt)/freePart, least), l.bytes/10*9)
	}
	return soft
}

// repeat calls look at an interval. Stop returns once the last call has.
func repeat(every time.Duration, look func()) (stop func()) {
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				look()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}
