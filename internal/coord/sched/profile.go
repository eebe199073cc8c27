package sched

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Profile filters and scores workers. Of those that pass and have room, the highest score wins.
type Profile struct {
	// Labels admits only the workers that have all of these labels.
	Labels map[string]string
	// Prefer gives a point for each of these labels that a worker has.
	Prefer map[string]string
	// Load is the points for an idle worker, falling to none for a full one.
	Load float64
	// Speed is multiplied by the worker's measured speed.
	Speed float64
	// Cached is the points for a worker that has the closure's data cached.
	Cached float64
	// Scorer names a scorer that the program registered. It adds points, or rules a worker out.
	Scorer string
}

// Candidate is a worker, as seen for one closure.
type Candidate struct {
	Function string
	Addr     string
	Labels   map[string]string
	// Load is 0 when idle, and 1 or more when full.
	Load float64
	// Speed is 1 at the cluster's usual pace.
	Speed float64
	// Cached says that the worker has the closure's locality key.
	Cached bool
}

// Profiles holds profiles by name. A profile called "cached" exists unless it is replaced.
type Profiles map[string]Profile

func (ps Profiles) find(name string) (Profile, bool) {
	p, ok := ps[name]
	if !ok && name == "cached" {
		return Profile{Cached: 1}, true
	}
	return p, ok
}

// Check names the first key that is wrong, below the job file's scheduling section.
func (ps Profiles) Check(byDefault string) error {
	if _, ok := ps.find(byDefault); !ok && byDefault != "" {
		return fmt.Errorf("default: there is no profile %q", byDefault)
	}
	for _, name := range slices.Sorted(maps.Keys(ps)) {
		if p := ps[name]; !finite(p.Load + p.Speed + p.Cached) {
			return fmt.Errorf("profiles.%s: its points must be finite numbers", name)
		}
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x - x) }

// Consult asks the scorer that the program registered under a name.
type Consult func(scorer string, c Candidate) (points float64, eligible bool, err error)

// Score rates a worker. After an error the closure should take the default route.
func (ps Profiles) Score(name string, c Candidate, consult Consult) (score float64, eligible bool, err error) {
	p, ok := ps.find(name)
	if !ok {
		return 0, false, errors.New("there is no such profile")
	}
	if matches(p.Labels, c.Labels) < len(p.Labels) {
		return 0, false, nil
	}
	score = float64(matches(p.Prefer, c.Labels)) + p.Load*max(1-c.Load, 0) + p.Speed*c.Speed
	if c.Cached {
		score += p.Cached
	}
	if p.Scorer == "" {
		return score, true, nil
	}
	points, eligible, err := consult(p.Scorer, c)
	return score + points, eligible, err
}

func matches(wanted, labels map[string]string) (n int) {
	for key, value := range wanted {
		if has, ok := labels[key]; ok && has == value {
			n++
		}
	}
	return n
}
