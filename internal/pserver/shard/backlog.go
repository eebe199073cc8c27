package shard

import (
	"slices"

	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/variable"
)

// A copy that follows is never read, so it need not run the optimizer before it acknowledges a push. It enters the push in
// its ledger, and keeps the writes to tables in a backlog. Later it applies many of one partition's together, in order.
// That takes the work off the worker's path, and a row that several of them share is fetched from memory once.
//
// Whatever looks at such a copy's rows, or makes it the primary, applies its backlog first.

// backlogBytes is about how much a server keeps for all the partitions that it follows.
const backlogBytes = 16 << 20

// limitBacklogs divides backlogBytes among the partitions that follow. The caller holds the write lock.
func (c *contents) limitBacklogs() {
	following := slices.DeleteFunc(slices.Clone(c.partitions), func(p *partition) bool { return p == nil || !p.follows })
	for i, p := range following {
		// The limits differ, from a half to one and a half times their mean, so that the partitions do not all catch up at once.
		mean := backlogBytes / len(following)
		p.backlogLimit = mean/2 + mean*i/len(following)
	}
}

// postpone applies a forwarded push, except that its writes to tables join the backlog. The caller holds mu.
func (p *partition) postpone(h *frame.Header, ops []frame.Share) {
	if frame.PushSize(ops) > p.backlogLimit {
		p.catchUp()
		p.write(ops, h.Rate)
		return
	}
	later := ops[:0]
	for i := range ops {
		if share := p.shares[ops[i].Variable]; variable.TableOf(share) != nil {
			later = append(later, ops[i])
		} else {
			share.Write(&ops[i], h.Rate)
		}
	}
	if len(later) == 0 {
		return
	}
	p.backlog = frame.AppendPush(p.backlog, h, later)
	p.overdue.Store(len(p.backlog) > p.backlogLimit)
}

// catchUp applies the backlog. The caller holds mu.
func (p *partition) catchUp() {
	var push frame.Request
	for rest := frame.Aligned(p.backlog); len(rest) > 0; {
		// Parse cannot fail on what AppendPush has written.
		rest, _ = push.Parse(rest)
		p.write(push.Shares, push.Rate)
	}
	p.backlog = p.backlog[:0]
	p.overdue.Store(false)
}

// CatchUp applies the backlogs that have passed their limits. Call it after each Follow, once the acknowledgement is sent.
func (s *Shard) CatchUp() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, p := range s.partitions {
		if p != nil && p.overdue.Load() {
			p.mu.Lock()
			p.catchUp()
			p.mu.Unlock()
		}
	}
}
