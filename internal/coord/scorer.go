package coord

import (
	"fmt"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/coord/sched"
)

const (
	// scorerTimeout is how long scheduling stands still for one answer of a scorer.
	scorerTimeout = 250 * time.Millisecond
	// The timeout is split into this many waits, so that a pause of the whole process costs the scorer only one of them.
	scorerWaits = 10
)

type scorer struct {
	score func(sched.Candidate) (float64, bool)
	// overdue counts the calls that were given up on and have not returned. While there is such a call, no other is made.
	overdue atomic.Int32
}

var scorers sync.Map

// RegisterScorer names a scorer, and reports whether the name was free.
func RegisterScorer(name string, score func(sched.Candidate) (float64, bool)) bool {
	_, taken := scorers.LoadOrStore(name, &scorer{score: score})
	return !taken
}

type rating struct {
	score    float64
	eligible bool
	err      error
}

// consult calls the program's code on a goroutine of its own, which may panic or hang without harm.
func consult(name string, c sched.Candidate) (float64, bool, error) {
	found, ok := scorers.Load(name)
	if !ok {
		return 0, false, fmt.Errorf("the program registered no scorer %q", name)
	}
	s := found.(*scorer)
	if s.overdue.Load() == 0 {
		c.Labels = maps.Clone(c.Labels)
		answer, givenUp := make(chan rating), make(chan struct{})
		go s.call(name, c, answer, givenUp)
		for range scorerWaits {
			select {
			case v := <-answer:
				return v.score, v.eligible, v.err
			case <-time.After(scorerTimeout / scorerWaits):
			}
		}
		s.overdue.Add(1)
		close(givenUp)
	}
	return 0, false, fmt.Errorf("scorer %q has not answered within %v", name, scorerTimeout)
}

func (s *scorer) call(name string, c sched.Candidate, answer chan<- rating, givenUp <-chan struct{}) {
	var v rating
	defer func() {
		if value := recover(); value != nil {
			v.err = fmt.Errorf("scorer %q panicked: %v", name, value)
		} else if v.eligible && (math.IsNaN(v.score) || math.IsInf(v.score, 0)) {
			v.err = fmt.Errorf("scorer %q gave the score %v", name, v.score)
		}
		select {
		case answer <- v:
		case <-givenUp:
			s.overdue.Add(-1)
		}
	}()
	v.score, v.eligible = s.score(c)
}
