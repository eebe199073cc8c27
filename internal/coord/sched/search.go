package sched

import "errors"

// maxCandidates bounds the eligible workers that are rated for one task. Rating thousands would
// start closures more slowly than they finish, and so leave ever more idle workers to rate.
const maxCandidates = 128

var errNoWorker = errors.New("it picks no worker")

// condition tests a worker. Each search of the heap takes two conditions, and a worker must pass both.
// The first, light, must be a limit on load: if a worker fails it, so does every more loaded worker, and
// the search skips that worker's whole subtree. The second, free, can be any test, and skips only the worker itself.
type condition = func(*Worker) bool

func anyWorker(*Worker) bool { return true }

// walk visits the subtree at a place in the heap. It visits a worker's children only if visit returns true for the worker.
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

// best returns the light and free worker that a task's profile rates highest, or nil if all the
// workers that the profile allows are busy. It returns an error if the profile allows no worker at all.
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

// pick returns the best worker by a task's profile. If the task has no profile or the profile fails, it returns the least loaded.
func (s *Scheduler) pick(t *Task, light, free condition) *Worker {
	if t.Profile != "" {
		if w, _, err := s.best(t, light, free); err == nil {
			return w
		}
	}
	return s.workers.least(light, free)
}
