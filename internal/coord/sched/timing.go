package sched

import "time"

const (
	// slotCost is the room in one slot's window, and so the most closures that it can hold.
	slotCost = 256
	// A closure takes one unit of room for each costUnit that it keeps a slot
	// busy. So a window holds about 2 ms of work, or one long closure.
	costUnit = 8 * time.Microsecond

	// A closure is slow after twice its function's usual time, but never sooner than minPatience.
	minPatience     = 100 * time.Millisecond
	unknownPatience = 2 * time.Second
)

// timing is what is known of a function's duration.
type timing struct {
	known bool
	usual time.Duration
	// clipped ignores how long a long closure is, so that one pause of a worker soon wears off.
	clipped time.Duration
}

func (m *timing) observe(w *Worker, took time.Duration) {
	took = max(took, 1)
	clipped := min(took, 2*slotCost*costUnit)
	if !m.known {
		*m = timing{true, took, clipped}
	}
	w.slowness += (min(float64(took)/float64(m.usual), 16) - w.slowness) / 8
	m.usual += (took - m.usual) / 8
	m.clipped += (clipped - m.clipped) / 8
}

func (m *timing) cost() int {
	if !m.known {
		return slotCost
	}
	return min(max(int(m.clipped/costUnit), 1), slotCost)
}

func (m *timing) patience() time.Duration {
	if !m.known {
		return unknownPatience
	}
	return max(minPatience, 2*m.usual)
}
