package client

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// call is some ops on their way: cut into requests, sent, and awaited together.
type call struct {
	plans    []plan
	requests []*request
	open     atomic.Int32
	done     chan struct{}

	mu  sync.Mutex
	err *fault.Error
}

// plan is an op with what is worked out once for all its partitions.
type plan struct {
	Op
	// The op can touch only this many partitions, from the first.
	first, partitions int
	counts            []float32
	narrow            bool
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// prepare lists the ops with the writes first, as a server wants them.
func (c *call) prepare(ops []Op, by *routes) {
	for _, writes := range [...]bool{true, false} {
		for i := range ops {
			if ops[i].Kind.Writes() == writes {
				c.plans = append(c.plans, newPlan(&ops[i], by))
			}
		}
	}
}

func newPlan(op *Op, by *routes) plan {
	partitions := len(by.owners)
	p := plan{Op: *op, partitions: partitions}
	if op.Variable.Kind() != pb.Variable_TABLE {
		p.first, p.partitions = op.Variable.Span(partitions)
	} else if op.Kind == frame.Push && op.Variable.Counted() {
		p.counts = make([]float32, len(op.Keys.ids))
		for _, place := range op.Keys.index {
			p.counts[place]++
		}
	}
	// Only what training moves is rounded: never a count, a lookup, a saved twin or weights being set.
	training := op.Kind == frame.Pull && !op.Variable.IsSaved() || op.Kind == frame.Push && p.counts == nil
	p.narrow = by.narrow && training && op.Variable.Kind() != pb.Variable_COUNTER
	return p
}

// cut makes the requests. A partition's ops stay in one, since it applies its share of a push whole.
func (c *call) cut(by *routes, header *frame.Header) *fault.Error {
	partitions := len(by.owners)
	header.Map = by.version
	for _, l := range by.legs {
		var r *request
		for _, partition := range l.partitions {
			for i := range c.plans {
				p := &c.plans[i]
				if (partition-p.first)&(partitions-1) >= p.partitions {
					continue
				}
				lo, hi := p.extent(partition, partitions)
				if lo == hi {
					continue
				}
				if r == nil {
					r = newRequest(c, l.link, header)
					c.requests = append(c.requests, r)
				}
				p.addTo(r, partition, lo, hi)
			}
			if r == nil || max(r.size, r.wanted) < pb.ChunkBytes {
				continue
			}
			if max(r.size, r.wanted) > variable.MaxShareBytes+2*pb.ChunkBytes {
				return fault.New(codes.ResourceExhausted, "one pull or push may move at most %d MiB per partition: use smaller batches, or more partitions", variable.MaxShareBytes>>20)
			}
			r = nil
		}
	}
	return nil
}

// extent returns the rows of a table, or the elements of anything else, that a partition holds.
func (p *plan) extent(partition, partitions int) (lo, hi int) {
	if p.Variable.Kind() == pb.Variable_TABLE {
		return p.Keys.span(partition, partitions)
	}
	return p.Variable.Block(partition, partitions)
}

func (p *plan) addTo(r *request, partition, lo, hi int) {
	switch width := p.Variable.Size(); {
	case p.Variable.Kind() == pb.Variable_COUNTER:
		r.addCounter(p, partition)
	case p.Variable.Kind() == pb.Variable_DENSE:
		r.addFloats(p, partition, nil, p.Floats[lo:hi])
	case p.counts != nil:
		r.addCounted(p, partition, p.Keys.ids[lo:hi], p.Floats[lo*width:hi*width], p.counts[lo:hi])
	default:
		r.addFloats(p, partition, p.Keys.ids[lo:hi], p.Floats[lo*width:hi*width])
	}
}

// bytes counts keys as pulled, unless the call writes too.
func (c *call) bytes(writes bool) (pulled, pushed int) {
	for _, r := range c.requests {
		pulled, pushed = pulled+r.wanted, pushed+r.size
	}
	if !writes {
		return pulled + pushed, 0
	}
	return pulled, pushed
}

func (c *call) send() {
	c.open.Store(int32(len(c.requests)))
	for _, r := range c.requests {
		r.seal()
		r.link.enqueue(r)
	}
}

// awaitOrAbandon is for a call that changes nothing. Even when ctx ends, no reply is written to the caller's memory afterwards.
func (c *call) awaitOrAbandon(ctx context.Context) {
	select {
	case <-c.done:
	case <-ctx.Done():
		for _, r := range c.requests {
			r.link.abandon(r, fault.From(ctx.Err(), fault.Node{}))
		}
		<-c.done
	}
}

// finish accounts for one request.
func (c *call) finish(err *fault.Error) {
	if err != nil {
		c.mu.Lock()
		if fault.Outranks(err, c.err) {
			c.err = err
		}
		c.mu.Unlock()
	}
	if c.open.Add(-1) == 0 {
		c.done <- struct{}{}
	}
}

// recycle is only for a call that succeeded.
func (c *call) recycle() {
	for _, r := range c.requests {
		r.recycle()
	}
	clear(c.plans)
	c.plans, c.requests = c.plans[:0], c.requests[:0]
	calls.Put(c)
}
