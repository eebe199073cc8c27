// Package spooltest stands in for a server's memory limit.
package spooltest

import "errors"

var errLimit = errors.New("the test's limit is reached")

// Guard has a fixed amount of memory. The zero value has none beside a reserve that never runs out.
// It is not safe for concurrent use.
type Guard struct {
	// Free is what Spare and Grow have left.
	Free int
	// NoReserve makes Borrow refuse too.
	NoReserve bool
}

// Spare implements spool.Guard.
func (g *Guard) Spare(bytes int) bool { return g.Grow(bytes) == nil }

// Grow implements spool.Guard.
func (g *Guard) Grow(bytes int) error {
	if bytes > g.Free {
		return errLimit
	}
	g.Free -= bytes
	return nil
}

// Borrow implements spool.Guard.
func (g *Guard) Borrow(bytes int) error {
	if g.NoReserve && bytes > 0 {
		return errLimit
	}
	return nil
}
