package coordinator

import (
	"fmt"

	"github.com/muster/muster/internal/coord"
	"github.com/muster/muster/internal/coord/sched"
)

// Profile is a named way to choose workers, in a job's scheduling section. Of
// the workers that pass its filter and have room, the one with most points wins.
// In a large cluster at most 128 of them are rated for each closure.
//
//	Labels map[string]string // only workers with all of these labels
//	Prefer map[string]string // a point for each of these that a worker has
//	Load   float64           // points for an idle worker, falling to none for a full one
//	Speed  float64           // points times the worker's measured speed
//	Cached float64           // points for having the closure's locality key cached
//	Scorer string            // a scorer from RegisterScorer
//
// The profile "cached" exists by default, with Cached set to 1. If a profile is
// missing, fails or picks no worker, the closure goes to the least loaded
// worker, and that is logged and counted in the status.
type Profile = sched.Profile

// Candidate is a worker as a scorer sees it, for one closure.
//
//	Function string            // the closure's name
//	Addr     string
//	Labels   map[string]string
//	Load     float64           // 0 when idle, 1 or more when full
//	Speed    float64           // 1 at the cluster's usual pace
//	Cached   bool              // it has the closure's locality key
type Candidate = sched.Candidate

// RegisterScorer names a function that profiles can use to add points, or to rule a worker
// out. Scheduling waits for it, so it must be quick and must not call the coordinator. One that
// panics or takes over 250 ms fails its profile. RegisterScorer panics if the name is taken.
func RegisterScorer(name string, score func(Candidate) (points float64, eligible bool)) {
	if !coord.RegisterScorer(name, score) {
		panic(fmt.Sprintf("coordinator.RegisterScorer(%q): the name is taken", name))
	}
}
