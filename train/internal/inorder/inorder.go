// Package inorder works on the items of a sequence side by side, and yields them in their order.
package inorder

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// Workers is how many workers keep this machine's cores busy. Beyond 16, taking the items in turn would hold the rest up.
func Workers() int { return min(runtime.GOMAXPROCS(0), 16) }

// Queue holds the items that are being worked on. There are at most two for each worker and two more, and their memory is used again.
// Its methods are for one goroutine.
type Queue[T any] struct {
	// Each slot is in free or in taken, or is lent to the caller.
	free, taken chan *slot[T]
	lent        *slot[T]
	// err has ended the sequence.
	err error

	// turn is held while an item is taken. It guards ended.
	turn  sync.Mutex
	ended bool

	stop    context.CancelFunc
	workers sync.WaitGroup
}

type slot[T any] struct {
	item T
	// done is given the outcome once the item is ready.
	done chan error
}

// Start returns a queue, which must be closed.
//
// The workers take turns to call take, which makes the next item out of a zero or an earlier one, and must return once its context ends.
// Each then calls work on its item, with its own number. The first error in the order of the items, such as io.EOF, ends the sequence.
func Start[T any](ctx context.Context, workers int, take func(context.Context, *T) error, work func(worker int, item *T) error) *Queue[T] {
	slots := 2*workers + 2
	q := &Queue[T]{free: make(chan *slot[T], slots), taken: make(chan *slot[T], slots)}
	for range slots {
		q.free <- &slot[T]{done: make(chan error, 1)}
	}
	ctx, q.stop = context.WithCancel(ctx)
	for worker := range workers {
		q.workers.Go(func() {
			for s := q.takeNext(ctx, take); s != nil; s = q.takeNext(ctx, take) {
				s.done <- carryingPanic(func() error { return work(worker, &s.item) })
			}
		})
	}
	return q
}

// panicked is a worker's panic on its way to the caller.
type panicked struct {
	value any
	stack []byte
}

func (p *panicked) Error() string { return fmt.Sprintf("%v\n\n%s", p.value, p.stack) }

// carryingPanic returns a panic as an error. The work may be a user's network, whose caller could not recover it on this goroutine.
func carryingPanic(work func() error) (err error) {
	defer func() {
		value := recover()
		if value != nil {
			err = &panicked{value, debug.Stack()}
		}
	}()
	return work()
}

// takeNext returns a slot with the next item, or nil if there is none.
func (q *Queue[T]) takeNext(ctx context.Context, take func(context.Context, *T) error) *slot[T] {
	q.turn.Lock()
	defer q.turn.Unlock()
	if q.ended {
		return nil
	}
	s, open := <-q.free
	if !open {
		return nil
	}
	q.taken <- s
	err := ctx.Err()
	if err == nil {
		err = take(ctx, &s.item)
	}
	if err != nil {
		q.ended = true
		s.done <- err
		return nil
	}
	return s
}

// Next returns the next item, which is valid until the next call, or the error that has ended the sequence.
// If the work on that item has panicked, so does Next.
func (q *Queue[T]) Next() (*T, error) {
	if q.err != nil {
		return nil, q.err
	}
	if q.lent != nil {
		q.free <- q.lent
	}
	q.lent = <-q.taken
	q.err = <-q.lent.done
	if _, isPanic := errors.AsType[*panicked](q.err); isPanic {
		panic(q.err)
	}
	if q.err != nil {
		return nil, q.err
	}
	return &q.lent.item, nil
}

// Close waits for the workers to end. It is the last call.
func (q *Queue[T]) Close() {
	q.stop()
	close(q.free)
	q.workers.Wait()
}
