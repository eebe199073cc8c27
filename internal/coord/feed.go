package coord

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/transport/rpc"
)

const (
	// feedEpoch tells a feed's stream from that of any pass of its name.
	feedEpoch = -1
	// Append waits while this many pieces are unfinished, or two windows if that is more.
	maxBacklog = 1024
	// A feed keeps the pieces that a restore could need, up to these limits. From half of either on it is crowded:
	// checkpoints are then taken every crowdedEvery, whatever the job's own setting, until the oldest one has moved on.
	maxUncovered, maxUncoveredBytes = 1 << 17, 64 << 20
	crowdedEvery                    = time.Second
)

// Feed is a pass with no end. The public coordinator.Feed describes it.
type Feed struct {
	group   *Group
	name    string
	journal *recovery.Feed
	// appended wakes Run.
	appended  rpc.Bell
	appending atomic.Bool

	// The rest is guarded by the coordinator's lock. full says that Append waits for checkpoints.
	full bool
	// started is when Run was called.
	started time.Time
	// ended is why Run has returned.
	ended error
}

// OpenFeed finds or begins a feed in the group.
func (g *Group) OpenFeed(ctx context.Context, name string, cursor recovery.Cursor) (*Feed, error) {
	if err := variable.CheckName(name); err != nil {
		return nil, fault.New(codes.InvalidArgument, "feed: %v", err)
	}
	c, f := g.coord, &Feed{group: g, name: name, appended: rpc.NewBell()}
	if err := g.reserveFeed(f); err != nil {
		return nil, err
	}
	journal, err := c.manager.OpenFeed(ctx, g.passStream(name, feedEpoch), cursor)
	if err != nil {
		return nil, blameFolder(ctx, err)
	}
	c.sweep.Ring()
	c.mu.Lock()
	defer c.mu.Unlock()
	f.journal = journal
	return f, nil
}

func (g *Group) reserveFeed(f *Feed) error {
	g.coord.mu.Lock()
	defer g.coord.mu.Unlock()
	if g.ended {
		return errEnded
	}
	if slices.ContainsFunc(g.feeds, func(other *Feed) bool { return other.name == f.name }) {
		return fault.New(codes.AlreadyExists, "feed %q has been opened already, and a run of the job opens a feed once", f.name)
	}
	g.feeds = append(g.feeds, f)
	return nil
}

// State returns the feed's present state.
func (f *Feed) State() recovery.FeedState { return f.journal.State() }

// Piece returns the piece for which Run has called one of its work's functions.
func (f *Feed) Piece(number int) []byte { return f.journal.Piece(uint64(number)) }

// Append waits for room, and then stores pieces and a change of the cursor.
func (f *Feed) Append(ctx context.Context, change []byte, pieces [][]byte) error {
	if f.appending.Swap(true) {
		return fault.New(codes.FailedPrecondition, "feed %q: only one goroutine at a time may call Append", f.name)
	}
	defer f.appending.Store(false)
	if err := f.awaitRoom(ctx, len(pieces) > 0); err != nil {
		return err
	}
	if err := f.journal.Append(ctx, change, pieces); err != nil {
		return blameFolder(ctx, err)
	}
	f.appended.Ring()
	if f.journal.Rebased() {
		f.group.coord.sweep.Ring()
	}
	return nil
}

func (f *Feed) awaitRoom(ctx context.Context, needed bool) error {
	c := f.group.coord
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { f.full = false }()
	for {
		if f.group.ended || c.ctx.Err() != nil {
			return errEnded
		}
		if err := cmp.Or(ctx.Err(), f.ended); err != nil || !needed {
			return err
		}
		state := f.State()
		if crowded(state) {
			c.reschedule.Ring()
		}
		f.full = fullness(state) >= 1
		if !f.full && state.Unfinished() < max(maxBacklog, 2*c.window()) {
			return nil
		}
		if err := c.await(ctx, &f.group.changed); err != nil {
			return err
		}
	}
}

// fullness is the share of its limits that a feed has used.
func fullness(state recovery.FeedState) float64 {
	return max(float64(len(state.Uncovered))/maxUncovered, float64(state.Bytes)/maxUncoveredBytes)
}

// crowded reports whether a feed holds many pieces, and checkpoints would free some.
func crowded(state recovery.FeedState) bool {
	return fullness(state) >= 0.5 && state.Finished.Has(state.First)
}

// openFeeds lists those of every group. The caller holds the lock.
func (c *Coordinator) openFeeds() (feeds []*Feed) {
	for g := range c.groups {
		for _, f := range g.feeds {
			if f.journal != nil {
				feeds = append(feeds, f)
			}
		}
	}
	return feeds
}

func (c *Coordinator) crowded() bool {
	return slices.ContainsFunc(c.openFeeds(), func(f *Feed) bool { return crowded(f.State()) })
}

// feedsBusy reports whether any feed that has not ended has an unfinished piece.
func (c *Coordinator) feedsBusy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.openFeeds(), func(f *Feed) bool { return f.ended == nil && f.State().Unfinished() > 0 })
}

// CaughtUp reports whether the job runs feeds, and they have nothing to do. A feed counts only once it has run for
// a second, so that a program which crashes whenever it starts to follow is not taken for one that waits for data.
func (c *Coordinator) CaughtUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	feeds := c.openFeeds()
	return len(feeds) > 0 && c.lost == nil && !slices.ContainsFunc(feeds, func(f *Feed) bool {
		return f.started.IsZero() || time.Since(f.started) < time.Second || f.ended != nil || f.State().Unfinished() > 0
	})
}

// feedsWaiting says why a feed takes no more pieces, or returns "". A backlog is no reason, as it clears by itself.
func (c *Coordinator) feedsWaiting() string {
	for _, f := range c.openFeeds() {
		if !f.full {
			continue
		}
		state := f.State()
		if !state.Finished.Has(state.First) {
			return fmt.Sprintf("waiting for piece %d of feed %q to finish: it holds too many later ones", state.First, f.name)
		}
		why := cmp.Or(c.checkpointError, c.checkpointSkipped, "they are being taken")
		return fmt.Sprintf("waiting for checkpoints, as feed %q holds %d pieces for a restore: %s", f.name, len(state.Uncovered), why)
	}
	return ""
}

// keepSweeping deletes old entries of the journals, which on S3 would hold up the next Append for seconds.
func (c *Coordinator) keepSweeping() {
	for {
		select {
		case <-c.sweep:
			c.manager.SweepFeeds(c.ctx)
		case <-c.ctx.Done():
			return
		}
	}
}

// Run runs the unfinished pieces, and then each as it is appended. It returns an error, once no piece can change a parameter any more.
// Unless ahead is nil, it says how many pieces from the oldest unfinished one on may be under way.
func (f *Feed) Run(ctx context.Context, round int, rate func(piece int) float32, ahead func() int, work Work) (err error) {
	g, c := f.group, f.group.coord
	if round < 0 {
		return fault.New(codes.InvalidArgument, "feed %q: its round cannot be negative", f.name)
	}
	if err := cmp.Or(c.checkFunction(work.Function), f.start()); err != nil {
		return err
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		f.ended = cmp.Or(err, error(errEnded))
		g.changed.raise()
	}()
	r := g.newRun(Pass{Name: f.name, Epoch: feedEpoch, Round: round, Rate: rate}, work)
	defer r.poll.Stop()
	r.changed = f.appended
	if err := g.open(r); err != nil {
		return err
	}
	defer r.close(false)
	if round > 0 {
		return f.runRounds(ctx, r)
	}
	return f.runPieces(ctx, r, ahead)
}

func (f *Feed) start() error {
	c := f.group.coord
	c.mu.Lock()
	defer c.mu.Unlock()
	if !f.started.IsZero() {
		return fault.New(codes.AlreadyExists, "feed %q has been run already, and a run of the job runs a feed once", f.name)
	}
	f.started = time.Now()
	if c.lost != nil {
		return c.lost
	}
	return nil
}

func (f *Feed) runPieces(ctx context.Context, r *passRun, ahead func() int) error {
	// open has the numbers of the pieces that are under way, in order.
	var open []uint64
	for next := uint64(0); ; {
		arrived, window, err := r.collect()
		if err = cmp.Or(err, r.deliver(arrived)); err != nil {
			return err
		}
		for _, p := range arrived {
			f.finish(p.Seq, p.Seq+1)
			open = slices.DeleteFunc(open, func(number uint64) bool { return number == p.Seq })
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		for len(open) < window {
			number, stored := f.journal.Next(next)
			if !stored || ahead != nil && len(open) > 0 && int(number-open[0]) >= ahead() {
				break
			}
			if err := r.submit(int(number), int(number), 0, nil); err != nil {
				return err
			}
			next, open = number+1, append(open, number)
		}
		if err := r.awaitChange(ctx); err != nil {
			return err
		}
	}
}

func (f *Feed) runRounds(ctx context.Context, r *passRun) error {
	last := r.coord.manager.LastCommit(r.stream)
	round, from := last.GetRound(), last.GetEnd()
	if finished := f.State().Finished; len(finished) > 0 && finished[len(finished)-1] > from {
		return fault.Because(fault.Incompatible, codes.FailedPrecondition,
			"feed %q has run without rounds, so it cannot have them now", f.name)
	}
	for {
		// A queue can fail while it is empty, as when a server is lost.
		if _, _, err := r.collect(); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		if _, stored := f.journal.Next(from); !stored {
			if err := r.awaitChange(ctx); err != nil {
				return err
			}
			continue
		}
		if round == math.MaxUint32 {
			return fault.New(codes.ResourceExhausted, "feed %q has had %d rounds, which is the most: go on in a new job", f.name, round)
		}
		round++
		to := f.journal.RoundEnd(from, uint64(r.Round))
		if err := r.runRound(ctx, int(from), int(to), round); err != nil {
			return err
		}
		f.finish(from, to)
		from = to
	}
}

func (f *Feed) finish(from, to uint64) {
	f.journal.Finish(from, to)
	f.group.coord.mu.Lock()
	defer f.group.coord.mu.Unlock()
	f.group.changed.raise()
}
