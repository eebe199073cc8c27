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

func (c *Coordinator) score(t *sched.Task, w *sched.Worker) (float64, bool, error) {
	m := c.members[w.Session]
	return c.live.Profiles.Score(t.Profile, sched.Candidate{
		Function: c.names[t.Function], Addr: m.node.Addr, Labels: m.hello.Labels,
		Load: w.Load(), Speed: w.Speed(), Cached: m.cached[t.Locality],
	}, consult)
}

func (c *Coordinator) fallBack(t *sched.Task, why error) {
	f := &c.fallbacks
	f.count++
	if time.Since(f.since) > fallbackLogEvery {
		f.logged, f.since = map[string]bool{}, time.Now()
	}
	if !f.logged[t.Profile] {
		f.logged[t.Profile] = true
		c.log.Warn("a scheduling profile failed, so its closure takes the default route",
			zap.String("profile", t.Profile), zap.Error(why), zap.Int64("fallbacks", f.count))
	}
}
