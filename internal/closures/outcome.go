package closures

import (
	"context"
	"sync"

	"github.com/muster/muster/internal/fault"
)

// Outcome is a future for a closure's result or error. The zero value has neither yet.
type Outcome struct {
	mu      sync.Mutex
	settled bool
	// done is made only for a waiter, as most results are never fetched.
	done  chan struct{}
	value []byte
	err   *fault.Error
}

// Settle sets the result or the error, and wakes the waiters. It must be called at most once.
func (o *Outcome) Settle(value []byte, err *fault.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settled, o.value, o.err = true, value, err
	if o.done != nil {
		close(o.done)
	}
}

// Wait returns the outcome when there is one.
func (o *Outcome) Wait(ctx context.Context) ([]byte, error) {
	o.mu.Lock()
	if !o.settled && o.done == nil {
		o.done = make(chan struct{})
	}
	settled, done := o.settled, o.done
	o.mu.Unlock()
	if !settled {
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if o.err != nil {
		return nil, o.err
	}
	return o.value, nil
}
