package sched

import (
	"cmp"
	"container/heap"
	"errors"
	"slices"

	"github.com/muster/muster/internal/pb"
)

const (
	// lookAhead is how many tasks of a lane compete for a free worker's cache, and how often one may lose.
	lookAhead = 16
	// maxCopies bounds the attempts of one closure that run at once.
	maxCopies = 3
)

var errNoWorker = errors.New("it picks no worker")

// lane is a queue's waiting tasks of one profile. A lane whose workers are all busy holds up no other.
type lane struct {
	queue   *Queue
	profile string
	tasks   []*Task
}

// lane returns the lane that the caller must now put a task in.
func (s *Scheduler) lane(t *Task) *lane {
	q := t.queue
	q.waiting++
	l := q.lanes[t.Profile]
	if l == nil {
		l = &lane{queue: q, profile: t.Profile}
		q.lanes[t.Profile] = l
	}
	if len(l.tasks) == 0 {
		s.ready = append(s.ready, l)
	}
	return l
}

// requeue puts a task first in line, unless it has settled or still runs elsewhere.
func (s *Scheduler) requeue(t *Task) {
	switch {
	case t.settled || t.running > 0:
	case t.losses >= suspectAfter:
		s.suspects = append(s.suspects, t)
	default:
		l := s.lane(t)
		l.tasks = slices.Insert(l.tasks, 0, t)
	}
}

// dispatch starts all that can start.
func (s *Scheduler) dispatch() {
	if len(s.suspects) > 0 || s.draining != nil {
		s.isolate()
	}
	for stuck := 0; stuck < len(s.ready); {
		w := s.leastLoaded()
		if w == nil {
			return
		}
		s.turn %= len(s.ready)
		l, at := s.ready[s.turn], 0
		if l.profile != "" {
			if at, w = s.route(l, w); w == nil {
				s.turn, stuck = s.turn+1, stuck+1
				continue
			}
		}
		t := l.take(at)
		if stuck = 0; len(l.tasks) == 0 {
			s.ready = slices.Delete(s.ready, s.turn, s.turn+1)
		} else {
			s.turn++
		}
		s.start(t, w, s.cost(t))
	}
}

func (l *lane) take(at int) *Task {
	t := l.tasks[at]
	for ; at > 0; at-- {
		l.tasks[at] = l.tasks[at-1]
		l.tasks[at].passed++
	}
	if l.tasks[0] = nil; len(l.tasks) == 1 {
		l.tasks = l.tasks[:0]
	} else {
		l.tasks = l.tasks[1:]
	}
	// Waking the caller for each free place would cost more than the closure.
	if l.queue.waiting--; l.queue.waiting == MaxWaiting/2 {
		l.queue.wake()
	}
	return t
}

func (s *Scheduler) takesWork(w *Worker) bool { return w.hasRoom() && w != s.draining }

// leastLoaded returns the default route, or nil if no worker has room.
func (s *Scheduler) leastLoaded() *Worker {
	// The top may be draining, and then the next is one of its children.
	var best *Worker
	for i, w := range s.workers[:min(len(s.workers), 3)] {
		if s.takesWork(w) && (best == nil || s.workers.Less(i, best.place)) {
			best = w
		}
	}
	return best
}

// route picks a task near the head of a lane and its worker, or no worker if the profile's are all busy.
func (s *Scheduler) route(l *lane, byDefault *Worker) (at int, best *Worker) {
	head, rivals := l.tasks[0], 1
	if head.Locality != "" && head.passed < lookAhead {
		rivals = min(len(l.tasks), lookAhead)
	}
	var bestScore float64
	for i, t := range l.tasks[:rivals] {
		w, score, err := s.best(t, s.takesWork)
		if err != nil {
			s.config.Fallback(t, err)
			return i, byDefault
		}
		if w != nil && (best == nil || score > bestScore) {
			at, best, bestScore = i, w, score
		}
	}
	return at, best
}

// best returns the free worker that a task's profile rates highest, if it has one.
func (s *Scheduler) best(t *Task, free func(*Worker) bool) (best *Worker, bestScore float64, err error) {
	err = errNoWorker
	for _, w := range s.workers {
		if err == nil && !free(w) {
			continue
		}
		score, eligible := 0.0, true
		if t.Profile != "" {
			var failed error
			if score, eligible, failed = s.config.Score(t, w); failed != nil {
				return nil, 0, failed
			}
		}
		if !eligible {
			continue
		}
		err = nil
		if free(w) && (best == nil || score > bestScore || score == bestScore && s.workers.Less(w.place, best.place)) {
			best, bestScore = w, score
		}
	}
	return best, bestScore, err
}

// pick is best, with the default route for a profile that fails.
func (s *Scheduler) pick(t *Task, free func(*Worker) bool) *Worker {
	w, _, err := s.best(t, free)
	if err != nil {
		w, _, _ = s.best(&Task{}, free)
	}
	return w
}

// isolate gives each suspect an empty worker that has spoken since the last
// loss, or else it might be one that died in the same moment.
func (s *Scheduler) isolate() {
	for len(s.suspects) > 0 {
		t := s.suspects[0]
		w := s.pick(t, func(w *Worker) bool { return w.load == 0 && w.heard >= t.lostAt })
		if w == nil {
			if s.draining == nil {
				s.draining = s.pick(t, func(*Worker) bool { return true })
			}
			return
		}
		s.suspects, s.draining = s.suspects[1:], nil
		s.start(t, w, w.Slots*slotCost)
	}
	s.draining = nil
}

// speculate starts slow closures again on workers that have a slot with nothing to do.
func (s *Scheduler) speculate() {
	// Idleness is judged once, so that a slot takes a whole window of short closures.
	idle := map[*Worker]bool{}
	for _, w := range s.workers {
		if w.load <= (w.Slots-1)*slotCost {
			idle[w] = true
		}
	}
	if len(idle) == 0 {
		return
	}
	type straggler struct {
		id   uint64
		task *Task
	}
	var slow []straggler
	for _, w := range s.workers {
		for id, a := range w.attempts {
			t := a.task
			if t.Speculative && !t.settled && t.losses < suspectAfter && t.running < maxCopies &&
				s.now-a.started > s.timings[t.Function].patience()<<(2*(t.running-1)) {
				slow = append(slow, straggler{id, t})
			}
		}
	}
	slices.SortFunc(slow, func(a, b straggler) int { return cmp.Compare(a.id, b.id) })
	copied := map[*Task]bool{}
	for _, next := range slow {
		t := next.task
		if copied[t] {
			continue
		}
		if w := s.pick(t, func(w *Worker) bool { return idle[w] && s.takesWork(w) && !w.runs(t) }); w != nil {
			copied[t] = true
			s.start(t, w, s.cost(t))
		}
	}
}

func (w *Worker) runs(t *Task) bool {
	for _, a := range w.attempts {
		if a.task == t {
			return true
		}
	}
	return false
}

func (s *Scheduler) cost(t *Task) int {
	if t.Shallow {
		return slotCost
	}
	return s.timings[t.Function].cost()
}

func (s *Scheduler) start(t *Task, w *Worker, cost int) {
	s.lastAttempt++
	t.running++
	w.attempts[s.lastAttempt] = attempt{t, cost, s.now, t.losses >= suspectAfter}
	w.load += cost
	heap.Fix(&s.workers, w.place)
	q := t.queue
	w.Tasks = append(w.Tasks, &pb.Task{
		Attempt: s.lastAttempt, Function: t.Function, Args: t.Args, Group: q.stream.Group, Stream: q.stream.ID, Seq: t.Seq,
		Ticket: q.ticket, Era: t.Era, Round: t.Round, Rate: t.Rate, Short: cost < slotCost,
	})
	if len(w.Tasks) == 1 {
		w.Wake()
	}
}
