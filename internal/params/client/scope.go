package client

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/params/frame"
)

// Scope identifies the caller of pulls and pushes: one attempt of a closure, or the program, which only reads.
type Scope struct {
	Cluster *Cluster
	// Header names the closure. The program's has no ticket.
	Header frame.Header
	// Slot is nil for the program.
	Slot Slot
	// Clock is not started for the program.
	Clock meter.Stopwatch

	pushes  atomic.Uint32
	failure atomic.Pointer[fault.Error]
	// pushing is held for reading during each push.
	pushing sync.RWMutex
	ended   bool
}

// Slot is a closure's turn on its worker. It is held from a pull until the next push has been queued. Another closure
// may start then without reading staler weights, because its pull follows that push down the same streams.
type Slot interface {
	// Hold waits for the slot, before a read.
	Hold()
	// Yield releases the slot to other closures, and waits for done.
	Yield(done <-chan struct{})
}

// ScopeKey is the context key of a *Scope.
type ScopeKey struct{}

func scopeOf(ctx context.Context) (*Scope, *fault.Error) {
	if s, ok := ctx.Value(ScopeKey{}).(*Scope); ok {
		return s, nil
	}
	return nil, fault.New(codes.FailedPrecondition, "a variable needs the context that the closure or the program was given")
}

// End waits for pushes in flight and refuses later ones. It returns the error of a failed push or a lost server, which
// fails the closure whatever the closure itself returned.
func (s *Scope) End() *fault.Error {
	s.pushing.Lock()
	defer s.pushing.Unlock()
	s.ended = true
	return s.failure.Load()
}

// Rewind readies the scope for the closure to run again from its beginning, and returns how many pushes it had made.
// The next pushes get the same names, so the partitions skip those that they have. Like End, it waits for pushes in flight,
// and returns the error that fails the closure whatever it does next.
func (s *Scope) Rewind() (pushes uint32, failure *fault.Error) {
	s.pushing.Lock()
	defer s.pushing.Unlock()
	return s.pushes.Swap(0), s.failure.Load()
}

// Do runs ops in one round trip. Its writes are the closure's next push.
func Do(ctx context.Context, ops []Op) error {
	s, err := scopeOf(ctx)
	if err != nil {
		return err
	}
	writes := false
	for i := range ops {
		writes = writes || ops[i].Kind.Writes()
	}
	if writes {
		s.pushing.RLock()
		defer s.pushing.RUnlock()
	}
	if err := s.do(ctx, ops, writes); err != nil {
		return s.fail(err, writes)
	}
	return nil
}

// Refuse fails the closure for a push that was invalid before it could be built.
func Refuse(ctx context.Context, why *fault.Error) error {
	if s, err := scopeOf(ctx); err == nil {
		return s.fail(why, true)
	}
	return why
}

func (s *Scope) fail(err *fault.Error, pushed bool) error {
	if fault.IsServerLost(err) {
		s.failure.Store(err)
	} else if pushed {
		s.failure.CompareAndSwap(nil, err)
	}
	return err
}

func (s *Scope) do(ctx context.Context, ops []Op, writes bool) *fault.Error {
	header := s.Header
	header.Generation, header.Session = s.Cluster.generation, s.Cluster.session
	switch {
	case ctx.Err() != nil:
		return fault.From(ctx.Err(), fault.Node{})
	case !writes:
	case header.Ticket == 0:
		return fault.New(codes.FailedPrecondition, "only a closure can change a variable, since the ledger names each push by its closure")
	case s.ended:
		return fault.New(codes.FailedPrecondition, "the closure has returned, and can push no more")
	case s.failure.Load() != nil:
		// A closure may not retry a failed push. The retry would get a new name, and count twice where the first try was applied.
		return s.failure.Load()
	default:
		header.Push = s.pushes.Add(1) - 1
	}
	for i := range ops {
		if err := ops[i].check(); err != nil {
			return err
		}
	}
	retryCtx := ctx
	if writes {
		retryCtx = context.Background()
	}
	// A resent push keeps its name, so the partitions that have already applied it skip it.
	return s.Cluster.retryOnNewMap(retryCtx, func(by *routes) *fault.Error {
		c := calls.Get().(*call)
		c.prepare(ops, by)
		err := c.cut(by, &header)
		if err == nil && len(c.requests) > 0 {
			err = s.exchange(ctx, c, writes)
		}
		if err == nil {
			c.recycle()
		}
		return err
	})
}

func (s *Scope) exchange(ctx context.Context, c *call, writes bool) *fault.Error {
	reads := !c.plans[len(c.plans)-1].Kind.Writes()
	s.Clock.Computed()
	if reads && s.Slot != nil {
		s.Slot.Hold()
		s.Clock.Skip()
	}
	if err := c.send(); err != nil {
		return err
	}
	defer s.Clock.Exchanged(c.bytes(writes))
	switch {
	case !writes:
		c.awaitOrAbandon(ctx)
	case reads || s.Slot == nil:
		<-c.done
	default:
		s.Slot.Yield(c.done)
	}
	return c.err
}
