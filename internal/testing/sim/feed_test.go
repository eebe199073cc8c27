package sim

import (
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
)

// The log that a feed follows has an event for each piece of each epoch of the other programs. A feed's piece is a few events.
const logEvents = epochs * pieces

// offset is the cursor: how many events have been taken. A change is how many more, so one that is lost or applied twice shows.
type offset int

func (o *offset) Apply(change []byte) error {
	*o += offset(change[0])
	return nil
}

func (o *offset) Snapshot() ([]byte, error) { return []byte{byte(*o)}, nil }

func (o *offset) Restore(snapshot []byte) error {
	*o = offset(snapshot[0])
	return nil
}

// follower runs a feed the way package coord does.
type follower struct {
	*coordinator
	stream ledger.Stream
	feed   *recovery.Feed
	queue  *sched.Queue
	taken  offset
	// failure is that of an append.
	failure error
}

// follow trains on the log, and returns once it has caught up with its end.
func (c *coordinator) follow() (err error) {
	c.amounts = []byte{3, 5}
	f := &follower{coordinator: c, stream: ledger.Stream{Group: c.group, ID: compute.HashName("events")}}
	if f.feed, err = c.manager.OpenFeed(ctx, f.stream, &f.taken); err != nil {
		return err
	}
	f.queue = c.sched.Open(f.stream, func() {})
	defer c.sched.Close(f.queue)
	c.spawn(func() { c.manager.SweepFeeds(ctx) })
	c.spawn(f.keepAppending)
	c.spawn(func() { c.wait(f.noteDeletable) })
	if c.world.mode == byRounds {
		err = f.runRounds()
	} else {
		err = f.runPieces()
	}
	for err == nil && c.world.idles && len(f.feed.State().Uncovered) > 0 && c.newest() && c.view.fatal == nil {
		c.checkpoint(false)
	}
	return err
}

func (f *follower) keepAppending() {
	for f.taken < logEvents && f.failure == nil {
		f.sleep(1 + f.world.random.IntN(40))
		end := int(f.taken)
		var cut [][]byte
		for _, size := range f.arrival() {
			var piece []byte
			for ; len(piece) < 3*size && end < logEvents; end++ {
				piece = append(piece, byte(end/pieces), byte(end%pieces), f.amounts[end/pieces])
			}
			if piece != nil {
				cut = append(cut, piece)
			}
		}
		f.failure = f.feed.Append(ctx, []byte{byte(end - int(f.taken))}, cut)
		if f.failure == nil && f.feed.Rebased() {
			f.spawn(func() { f.manager.SweepFeeds(ctx) })
		}
	}
}

// arrival returns the sizes of the next pieces. Without rounds they are random, so each coordinator would cut the log in its own way.
// With rounds they depend only on the cursor, so that the model can be compared.
func (f *follower) arrival() []int {
	if f.world.mode == byRounds {
		return map[offset][]int{0: {1}, 1: {1, 1, 1, 1}, 5: {2}, 7: {1}, 8: {1, 1}}[f.taken]
	}
	return pick(f.world, [][]int{{}, {1}, {1}, {2}, {1, 1}, {2, 1}})
}

func firstEvent(piece []byte) int { return int(piece[0])*pieces + int(piece[1]) }

// noteDeletable is called after every step. It believes any coordinator, as a user would believe its status.
func (f *follower) noteDeletable() (done bool) {
	if state := f.feed.State(); len(state.Uncovered) > 0 {
		f.world.promised.deletable = max(f.world.promised.deletable, firstEvent(state.Uncovered[0].Data))
	}
	return false
}

// settled is a piece's sched.Waiter.
type settled func(err *fault.Error)

func (s settled) Settle(_ []byte, err *fault.Error) { s(err) }

func (f *follower) submit(number uint64, round uint32) {
	piece := slices.Clone(f.feed.Piece(number))
	if firstEvent(piece) < f.world.promised.deletable && f.newest() {
		f.world.failf("%s needs event %d, which has been deleted", f.name, firstEvent(piece))
	}
	finish := settled(func(err *fault.Error) {
		if err == nil && round == 0 {
			f.feed.Finish(number, number+1)
		}
	})
	f.sched.Submit(f.queue, &sched.Task{Args: piece, Seq: number, Round: round, Rate: 1, Speculative: true, Waiter: finish})
}

// await waits for a piece from a number on. It reports false at the log's end, or with an error.
func (f *follower) await(from uint64) (piece uint64, stored bool, err error) {
	f.wait(func() bool {
		piece, stored = f.feed.Next(from)
		return stored || f.queue.Failed() || f.failure != nil || f.taken >= logEvents
	})
	if f.queue.Failed() {
		return 0, false, f.join()
	}
	return piece, stored && f.failure == nil, f.failure
}

func (f *follower) join() error {
	f.wait(func() bool { return f.queue.Empty() && f.sched.Fenced(f.queue) })
	if err := f.sched.TakeError(f.queue); err != nil {
		return err
	}
	return nil
}

func (f *follower) runPieces() error {
	for next := uint64(0); ; {
		piece, stored, err := f.await(next)
		if err != nil {
			return err
		}
		if !stored {
			return f.join()
		}
		f.submit(piece, 0)
		next = piece + 1
	}
}

func (f *follower) runRounds() error {
	last := f.manager.LastCommit(f.stream)
	for round, from := last.GetRound()+1, last.GetEnd(); ; round++ {
		if _, stored, err := f.await(from); !stored {
			return err
		}
		to := f.feed.RoundEnd(from, roundSize)
		for piece := from; piece < to; piece++ {
			f.submit(piece, round)
		}
		if err := f.join(); err != nil {
			return err
		}
		if err := f.manager.Commit(ctx, f.stream, &pb.Commit{Round: round, Rate: 1, End: to}); err != nil {
			return err
		}
		f.feed.Finish(from, to)
		from = to
	}
}
