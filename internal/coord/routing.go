package coord

import (
	"time"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/coord/sched"
)

// A profile's fallbacks are all counted, and logged at most this often.
const fallbackLogEvery = 10 * time.Second

type fallbacks struct {
	count int64
	// logged holds the profiles that have been logged in the period that began at since.
	logged map[string]bool
	since  time.Time
}

func (h *Hub) score(t *sched.Task, w *sched.Worker) (float64, bool, error) {
	m := h.members[w.Session]
	return h.live.Profiles.Score(t.Profile, sched.Candidate{
		Function: h.names[t.Function], Addr: m.node.Addr, Labels: m.hello.Labels,
		Load: w.Load(), Speed: w.Speed(), Cached: m.cached[t.Locality],
	}, consult)
}

func (h *Hub) fallBack(t *sched.Task, why error) {
	f := &h.fallbacks
	f.count++
	if time.Since(f.since) > fallbackLogEvery {
		f.logged, f.since = map[string]bool{}, time.Now()
	}
	if !f.logged[t.Profile] {
		f.logged[t.Profile] = true
		h.log.Warn("a scheduling profile failed, so its closure takes the default route",
			zap.String("profile", t.Profile), zap.Error(why), zap.Int64("fallbacks", f.count))
	}
}
