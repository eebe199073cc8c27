package train

import (
	"sync"

	"github.com/muster/muster/train/internal/follow"
)

// listedCursor is a source as its feed's cursor. A feed moves the cursor a moment before it lists the new pieces. A status that was taken
// in between would show no lag, and would let the user delete files that have yet to be read.
type listedCursor struct {
	follow.Source
	// unlisted is held from an Apply until listed is called, and moved says so. Only the goroutine that appends uses moved.
	unlisted sync.Mutex
	moved    bool
}

// Apply moves the cursor, and holds back any status until listed is called.
func (c *listedCursor) Apply(change []byte) error {
	if !c.moved {
		c.unlisted.Lock()
		c.moved = true
	}
	return c.Source.Apply(change)
}

// listed says that the feed's call has returned, so it lists all the pieces that the cursor has passed.
func (c *listedCursor) listed() {
	if c.moved {
		c.moved = false
		c.unlisted.Unlock()
	}
}

// whileListed calls describe while the cursor and the feed agree.
func (c *listedCursor) whileListed(describe func()) {
	c.unlisted.Lock()
	defer c.unlisted.Unlock()
	describe()
}
