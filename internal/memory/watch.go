package memory

import (
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	lookEvery = 50 * time.Millisecond
	// While memory is short, garbage is given back once in this many looks.
	looksPerRelease = 20
	// A process this small is not what fills a machine, and is never refused.
	smallProcess = 32 * mib
	// In free reserves: where the warning comes, and what there must have been before it comes again.
	warnAt, calmAt = 2, 3
)

// Watch paces the process's collector, unless GOGC is set, and follows its limits.
type Watch struct {
	reached atomic.Pointer[Limit]
	stop    chan struct{}
	running sync.WaitGroup

	log     *zap.Logger
	root    fs.FS
	heap    func() heap
	release func()
	// untilRelease counts looks.
	untilRelease int
	warned       bool
}

// The collector and the limits are the process's, so servers that share one share a Watch.
var shared struct {
	sync.Mutex
	watch *Watch
	users int
}

// Start returns the process's running Watch, which logs where its first user does.
func Start(log *zap.Logger) *Watch {
	shared.Lock()
	defer shared.Unlock()
	if shared.users++; shared.users == 1 {
		shared.watch = &Watch{stop: make(chan struct{}), log: log, root: os.DirFS("/"), heap: readHeap, release: debug.FreeOSMemory}
		shared.watch.running.Go(shared.watch.run)
	}
	return shared.watch
}

// Stop undoes one Start. The last ends the Watch, and gives the collector its usual pace again.
func (w *Watch) Stop() {
	shared.Lock()
	defer shared.Unlock()
	if shared.users--; shared.users == 0 {
		close(w.stop)
		w.running.Wait()
	}
}

// Reached returns the limit that leaves no room to grow, or nil.
func (w *Watch) Reached() *Limit { return w.reached.Load() }

func (w *Watch) run() {
	const usual = 100
	paced, percent := os.Getenv("GOGC") == "", usual
	pace := func(to int) {
		if paced && to != percent {
			debug.SetGCPercent(to)
			percent = to
		}
	}
	defer pace(usual)
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h := w.heap()
			pace(h.percent())
			w.look(h)
		case <-w.stop:
			return
		}
	}
}

// tightest returns the limit with the least to spare, or nil.
func (w *Watch) tightest(h heap) (tightest *Limit) {
	if h.resident < smallProcess {
		return nil
	}
	for _, l := range append(systemLimits(w.root), h.limits()...) {
		if tightest == nil || l.spare() < tightest.spare() {
			tightest = &l
		}
	}
	return tightest
}

func (w *Watch) look(h heap) {
	limit := w.tightest(h)
	w.untilRelease--
	// Garbage must not be the reason for a warning or a refusal.
	if limit != nil && (limit.spare() < warnAt && !w.warned || limit.spare() < 1 && (w.Reached() == nil || w.untilRelease <= 0)) {
		w.release()
		limit, w.untilRelease = w.tightest(w.heap()), looksPerRelease
	}
	switch {
	case limit == nil || limit.spare() > calmAt:
		w.warned = false
	case limit.spare() < warnAt && !w.warned:
		w.log.Warn("memory is running out", zap.Stringer("limit", limit))
		w.warned = true
	}
	if limit != nil && limit.spare() >= 1 {
		limit = nil
	}
	if was := w.reached.Swap(limit); was == nil && limit != nil {
		w.log.Error("out of memory: pushes that add rows are refused", zap.Stringer("limit", limit))
	} else if was != nil && limit == nil {
		w.log.Info("there is memory for new rows again")
	}
}
