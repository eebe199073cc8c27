package meter

import (
	"sync/atomic"
	"time"
)

var epoch = time.Now()

// Stopwatch divides one closure's time among reading, pulling, computing and pushing. Each moment counts once, even if
// the closure has several goroutines. The zero value counts nothing.
type Stopwatch struct {
	meter *Meter
	last  atomic.Int64
}

// Start begins the first lap.
func (s *Stopwatch) Start(m *Meter) {
	s.meter = m
	s.lap()
}

func (s *Stopwatch) lap() int64 {
	now := int64(time.Since(epoch))
	return max(now-s.last.Swap(now), 0)
}

// Skip ends a lap of waiting for a slot, which is not counted.
func (s *Stopwatch) Skip() { s.lap() }

// Computed ends a lap of the closure's own work.
func (s *Stopwatch) Computed() {
	if s.meter != nil {
		s.meter.Computing.Add(s.lap())
	}
}

// Read ends a lap of loading data.
func (s *Stopwatch) Read() {
	if s.meter != nil {
		s.meter.Reading.Add(s.lap())
	}
}

// Exchanged ends a lap of waiting for the servers. One round trip may pull and push, and then the bytes decide their shares.
func (s *Stopwatch) Exchanged(pulled, pushed int) {
	if s.meter != nil {
		lap := s.lap()
		pushing := int64(float64(lap) * float64(pushed) / float64(max(pulled+pushed, 1)))
		s.meter.Pushing.Add(pushing)
		s.meter.Pulling.Add(lap - pushing)
	}
}
