package client

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
)

// call is one round trip of some ops. They are cut into requests, which are sent and awaited together.
type call struct {
	plans    []plan
	requests []*request
	open     atomic.Int32
	done     chan struct{}
	// diverged is a write that holds a NaN or an infinity, if one has been found.
	diverged *plan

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

// prepare plans the ops with the writes first, which is the order that a server requires.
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
	// Only training's pulls and gradients are rounded to bfloat16. Counts, lookups, saved twins and weights being set are not.
	training := op.Kind == frame.Pull && !op.Variable.IsSaved() || op.Kind == frame.Push && p.counts == nil
	p.narrow = by.narrow && training && op.Variable.Kind() != pb.Variable_COUNTER
	return p
}

// cut splits the call into requests. A partition's ops stay in one request, because it applies its share of a push atomically.
func (c *call) cut(by *routes, header *frame.Header) *fault.Error {
	partitions := len(by.owners)
	header.Map = by.version
	for _, l := range by.servers {
		var r *request
		for _, partition := range l.partitions {
			for i := range c.plans {
				p := &c.plans[i]
				if (partition-p.first)&(partitions-1) >= p.partitions {
					continue
				}
				lo, hi := p.extent(partition, partitions)
				// Every partition hears the time, as rows must expire also where no key is pushed any more.
				if lo == hi && p.Events == 0 {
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
				return fault.New(codes.ResourceExhausted,
					"one pull or push may move at most %d MiB per partition: use smaller batches, or more partitions",
					variable.MaxShareBytes>>20)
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
	switch width := p.unit(); {
	case p.Variable.Kind() == pb.Variable_COUNTER:
		r.addCounter(p, partition)
	case p.Variable.Kind() == pb.Variable_DENSE:
		r.addFloats(p, partition, nil, p.Floats[lo*width:hi*width])
	case p.counts != nil:
		r.addCounted(p, partition, p.Keys.ids[lo:hi], p.Floats[lo*width:hi*width], p.counts[lo:hi])
	default:
		r.addFloats(p, partition, p.Keys.ids[lo:hi], p.Floats[lo*width:hi*width])
	}
}

// bytes returns how much the call pulls and pushes. The keys that it sends count as pulled, unless it also writes.
func (c *call) bytes(writes bool) (pulled, pushed int) {
	for _, r := range c.requests {
		pulled, pushed = pulled+r.wanted, pushed+r.size
	}
	if !writes {
		return pulled + pushed, 0
	}
	return pulled, pushed
}

// checkFinite notes a write whose floats are not all finite.
func (c *call) checkFinite(op *plan, floats []float32) {
	if !kernel.AllFinite(floats) {
		c.noteDiverged(op)
	}
}

func (c *call) noteDiverged(op *plan) { c.diverged = cmp.Or(c.diverged, op) }

// send queues all the requests, or none if the push has diverged.
func (c *call) send() *fault.Error {
	for _, r := range c.requests {
		r.seal()
	}
	if c.diverged != nil {
		for _, r := range c.requests {
			r.region.Free()
		}
		return c.diverged.errDiverged()
	}
	c.open.Store(int32(len(c.requests)))
	for _, r := range c.requests {
		r.link.enqueue(r)
	}
	return nil
}

// awaitOrAbandon waits for a call that only reads, or abandons it when ctx ends. No reply is written to the caller's
// memory after it has returned.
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

// recycle returns the call to the pool. Only a call that has succeeded may be recycled.
func (c *call) recycle() {
	for _, r := range c.requests {
		r.recycle()
	}
	clear(c.plans)
	c.plans, c.requests = c.plans[:0], c.requests[:0]
	calls.Put(c)
}
