package route

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long scheduling stands still for one answer of a scorer.
	patience = 250 * time.Millisecond
	// It is spent in that many waits, so that a pause of the whole process takes only one of them from the scorer.
	waits = 10
)

type scorer struct {
	score func(Candidate) (float64, bool)
	// overdue counts the calls that were given up on and have not returned. While there is one, no other is made.
	overdue atomic.Int32
}

var scorers sync.Map

// Register names a scorer, and reports whether the name was free.
func Register(name string, score func(Candidate) (float64, bool)) bool {
	_, taken := scorers.LoadOrStore(name, &scorer{score: score})
	return !taken
}

type verdict struct {
	score    float64
	eligible bool
	err      error
}

// consult calls the program's code on a goroutine of its own, which may panic or hang without harm.
func consult(name string, c Candidate) (float64, bool, error) {
	found, ok := scorers.Load(name)
	if !ok {
		return 0, false, fmt.Errorf("the program registered no scorer %q", name)
	}
	s := found.(*scorer)
	if s.overdue.Load() == 0 {
		c.Labels = maps.Clone(c.Labels)
		answer, givenUp := make(chan verdict), make(chan struct{})
		go s.call(name, c, answer, givenUp)
		for range waits {
			select {
			case v := <-answer:
				return v.score, v.eligible, v.err
			case <-time.After(patience / waits):
			}
		}
		s.overdue.Add(1)
		close(givenUp)
	}
	return 0, false, fmt.Errorf("scorer %q has not answered within %v", name, patience)
}

func (s *scorer) call(name string, c Candidate, answer chan<- verdict, givenUp <-chan struct{}) {
	var v verdict
	defer func() {
		if value := recover(); value != nil {
			v.err = fmt.Errorf("scorer %q panicked: %v", name, value)
		} else if v.eligible && !finite(v.score) {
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
