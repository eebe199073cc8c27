package rpc

import "github.com/muster/muster/internal/pb"

// Bell wakes one goroutine that drains a queue. Rings that come while it is
// busy collapse into one, which is what makes its batches grow under load.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring wakes the goroutine, and never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Batch returns how many items from the front of a queue fill one message:
// about pb.ChunkBytes bytes, and at least one item if there is any.
func Batch[T any](queue []T, size func(T) int) int {
	bytes := 0
	for i, item := range queue {
		bytes += size(item)
		if bytes > pb.ChunkBytes && i > 0 {
			return i
		}
	}
	return len(queue)
}
