package sched

import "errors"

// maxCandidates bounds the eligible workers that are rated for one task. Rating thousands would
// start closures more slowly than they finish, and so leave ever more idle workers to rate.
const maxCandidates = 128

var errNoWorker = errors.New("it picks no worker")

// A search takes two conditions. Its `light` holds for every worker up to some
// load, so the search never enters the rest of the heap. Its `free` may be anything.
type condition = func(*Worker) bool

func anyWorker(*Worker) bool { return true }

// walk visits the heap from a place down. It goes below a worker only if visit returns true.
func (h byLoad) walk(place int, visit condition) {
	if place < len(h) && visit(h[place]) {
		h.walk(2*place+1, visit)
		h.walk(2*place+2, visit)
	}
}

// least returns the least loaded worker that is light and free, or nil.
func (h byLoad) least(light, free condition) (best *Worker) {
	h.walk(0, func(w *Worker) bool {
		if !light(w) || best != nil && !h.Less(w.place, best.place) {
			return false
		}
		if free(w) {
			best = w
		}
		return best != w
	})
	return best
}

// best returns the light and free worker that a task's profile rates highest,
// if it has one. It is an error if the profile allows no worker at all.
func (s *Scheduler) best(t *Task, light, free condition) (best *Worker, bestScore float64, err error) {
	candidates := 0
	s.workers.walk(0, func(w *Worker) bool {
		if err != nil || candidates == maxCandidates || !light(w) {
			return false
		}
		if free(w) {
			score, eligible, failed := s.config.Score(t, w)
			err = failed
			if !eligible {
				return true
			}
			candidates++
			if best == nil || score > bestScore || score == bestScore && s.workers.Less(w.place, best.place) {
				best, bestScore = w, score
			}
		}
		return true
	})
	if err != nil {
		return nil, 0, err
	} else if best != nil {
		return best, bestScore, nil
	}
	for _, w := range s.workers {
		if light(w) && free(w) {
			continue
		}
		if _, eligible, err := s.config.Score(t, w); eligible || err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, errNoWorker
}

// pick is best, with the default route for a task that has no profile or one that fails.
func (s *Scheduler) pick(t *Task, light, free condition) *Worker {
	if t.Profile != "" {
		if w, _, err := s.best(t, light, free); err == nil {
			return w
		}
	}
	return s.workers.least(light, free)
}
