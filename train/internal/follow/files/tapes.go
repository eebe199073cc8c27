package files

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

const mostTapes, tapeLife = 16, 5 * time.Minute

// tapes keeps files open that can only be read forwards, such as gzip or one large row group.
// Otherwise each range of one would be reached by decoding all before it.
type tapes[T io.Closer] struct {
	mu     sync.Mutex
	idle   []*tape[T]
	closed bool
}

// tape is one open file, and how far it has been read.
type tape[T io.Closer] struct {
	in  T
	key string
	at  int64
	// end cancels the context under which it was opened, which must outlive the call that opened it.
	end    context.CancelFunc
	expiry *time.Timer
}

// openTape calls open with a context that ctx ends only during this call.
func openTape[T io.Closer](ctx context.Context, key string, at int64, open func(context.Context) (T, error)) (*tape[T], error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	in, err := open(life)
	if err != nil {
		end()
		return nil, err
	}
	return &tape[T]{in: in, key: key, at: at, end: end}, nil
}

func (t *tape[T]) close() {
	t.end()
	_ = t.in.Close() // It was only read.
}

// take returns the tape of a key that is nearest before a place, or nil. The caller must keep or close it.
func (p *tapes[T]) take(key string, place int64) (best *tape[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.idle {
		if t.key == key && t.at <= place && (best == nil || t.at > best.at) {
			best = t
		}
	}
	if best != nil {
		p.remove(best)
	}
	return best
}

func (p *tapes[T]) remove(t *tape[T]) {
	t.expiry.Stop()
	p.idle = slices.DeleteFunc(p.idle, func(other *tape[T]) bool { return other == t })
}

func (p *tapes[T]) keep(t *tape[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.expiry = time.AfterFunc(tapeLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if slices.Contains(p.idle, t) {
			p.discard(t)
		}
	})
	p.idle = append(p.idle, t)
	if len(p.idle) > mostTapes || p.closed {
		p.discard(p.idle[0])
	}
}

func (p *tapes[T]) discard(t *tape[T]) {
	p.remove(t)
	t.close()
}

func (p *tapes[T]) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for len(p.idle) > 0 {
		p.discard(p.idle[0])
	}
}
