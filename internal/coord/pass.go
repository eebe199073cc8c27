package coord

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/internal/closures"
	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/params/variable"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/transport/rpc"
)

// passBit is set in the ids of passes' streams, and in no other.
const passBit = 1 << 63

// Pass has the fields of coordinator.Pass, which describes them.
type Pass struct {
	Name          string
	Epoch, Pieces int
	Round         int
	Rate          func(piece int) float32
	Profile       string
	Locality      func(piece int) string
	Bundle        func(piece int) string
	Interleave    int
}

// Work is what a pass does with each piece.
type Work struct {
	Function *closures.Function
	Args     func(piece int) ([]byte, error)
	Result   func(piece int, value []byte) error
	// Whole runs even the pieces that have finished before, and gives their results in order.
	Whole bool
}

// passRun feeds a pass's pieces to a queue of their own, a window at a time.
type passRun struct {
	Pass
	Work
	coord   *Coordinator
	stream  ledger.Stream
	queue   *sched.Queue
	changed rpc.Bell
	// poll notices workers that join while no piece finishes.
	poll *time.Ticker
	// arrived is guarded by the coordinator's lock.
	arrived []*piece
	// bundles is set, by their keys, for a pass over bundles that keeps the order of its pieces.
	bundles map[string]*sched.Bundle
}

type piece struct {
	sched.Task
	run   *passRun
	value []byte
}

// Settle implements sched.Waiter. An error comes through the queue.
func (p *piece) Settle(value []byte, err *fault.Error) {
	if err == nil {
		p.value, p.run.arrived = value, append(p.run.arrived, p)
		p.run.changed.Ring()
	}
}

func (p Pass) check(whole bool) error {
	if err := variable.CheckName(p.Name); err != nil {
		return fault.New(codes.InvalidArgument, "pass: %v", err)
	}
	if p.Pieces < 0 || p.Round < 0 || p.Epoch < 0 || p.Interleave < 0 {
		return fault.New(codes.InvalidArgument, "pass %q: its epoch, pieces, round and interleave cannot be negative", p.Name)
	}
	if whole && p.Round > 0 {
		return fault.New(codes.InvalidArgument,
			"pass %q gathers results, so it cannot have rounds: a round that is committed cannot run again", p.Name)
	}
	return nil
}

// Run returns when every piece has finished, or when no piece can change a parameter any more.
func (g *Group) Run(ctx context.Context, pass Pass, work Work) (err error) {
	if err := cmp.Or(pass.check(work.Whole), g.coord.checkFunction(work.Function)); err != nil {
		return err
	}
	r := g.newRun(pass, work)
	defer r.poll.Stop()
	if err := g.open(r); err != nil {
		return err
	}
	finished := false
	defer func() { r.close(finished) }()
	switch {
	case pass.Round > 0:
		err = r.feedRounds(ctx)
	case pass.Bundle != nil && !work.Whole:
		err = r.feedBundles(ctx)
	default:
		r.arrangeInOrder(0)
		err = r.feed(ctx, 0, pass.Pieces, 0)
	}
	finished = err == nil
	return err
}

func (g *Group) newRun(pass Pass, work Work) *passRun {
	return &passRun{
		Pass: pass, Work: work, coord: g.coord, stream: g.passStream(pass.Name, pass.Epoch),
		changed: rpc.NewBell(), poll: time.NewTicker(4 * schedulerTick),
	}
}

func (g *Group) passStream(name string, epoch int) ledger.Stream {
	return ledger.Stream{Group: g.id, ID: compute.HashName(name, uint64(epoch)) | passBit}
}

func (g *Group) open(r *passRun) error {
	g.coord.mu.Lock()
	defer g.coord.mu.Unlock()
	if g.ended {
		return errEnded
	}
	if g.passes[r.stream.ID] {
		return fault.New(codes.AlreadyExists,
			"epoch %d of pass %q has been run already, so its pushes would be skipped: give each pass its own name or epoch",
			r.Epoch, r.Name)
	}
	g.passes[r.stream.ID] = true
	r.queue = g.coord.sched.Open(r.stream, r.changed.Ring)
	return nil
}

// close ends the pass's queue. After a failure it waits until the servers refuse the pass's closures.
// After success it need not, because whatever still runs is a copy of a closure that has finished.
func (r *passRun) close(finished bool) {
	r.coord.mu.Lock()
	r.coord.sched.Close(r.queue)
	r.coord.mu.Unlock()
	if !finished {
		r.coord.flush()
	}
}

func (r *passRun) feedRounds(ctx context.Context) error {
	last := r.coord.manager.LastCommit(r.stream)
	r.arrangeInOrder(int(last.GetEnd()))
	for round, from := last.GetRound()+1, int(last.GetEnd()); from < r.Pieces; round++ {
		to := from + min(r.Round, r.Pieces-from)
		if err := r.runRound(ctx, from, to, round); err != nil {
			return err
		}
		from = to
	}
	return nil
}

func (r *passRun) runRound(ctx context.Context, from, to int, round uint32) error {
	if err := r.feed(ctx, from, to, round); err != nil {
		return err
	}
	rate, err := r.rate(from)
	if err != nil {
		return err
	}
	return r.coord.manager.Commit(ctx, r.stream, &pb.Commit{Round: round, Rate: rate, End: uint64(to)})
}

func (r *passRun) rate(piece int) (float32, error) {
	if r.Rate == nil {
		return 1, nil
	}
	rate := r.Rate(piece)
	if !(rate > 0 && rate <= math.MaxFloat32) {
		return 0, fault.New(codes.InvalidArgument,
			"pass %q: the rate of piece %d must be a finite number above 0, not %v", r.Name, piece, rate)
	}
	return rate, nil
}

// feed runs a range of pieces, a window at a time. The window is large enough to keep the workers busy. It is
// small enough that each piece's rate is asked for shortly before it runs, and that few results wait for an earlier one.
func (r *passRun) feed(ctx context.Context, from, to int, round uint32) error {
	var finished ledger.Ranges
	if !r.Whole && round == 0 {
		finished = r.coord.manager.Finished(r.stream)
	}
	early := map[int][]byte{}
	for next, due, open := from, from, 0; ; {
		arrived, window, err := r.collect()
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, p := range arrived {
			if r.Whole {
				early[int(p.Seq)] = p.value
				continue
			}
			open--
			if r.Result != nil {
				err = cmp.Or(err, r.Result(int(p.Seq), p.value))
			}
		}
		for value, ok := early[due]; ok && err == nil; value, ok = early[due] {
			delete(early, due)
			err = r.Result(due, value)
			due++
			open--
		}
		for ; next < to && open < window && err == nil; next++ {
			if !finished.Has(uint64(next)) {
				err = r.submit(next, next, round, r.bundleOf(next))
				open++
			}
		}
		if err != nil || open == 0 {
			return err
		}
		if err := r.awaitChange(ctx); err != nil {
			return err
		}
	}
}

func (r *passRun) awaitChange(ctx context.Context) error {
	select {
	case <-r.changed:
	case <-r.poll.C:
	case <-ctx.Done():
	case <-r.coord.ctx.Done():
		return errClosed
	}
	return nil
}

func (r *passRun) collect() (arrived []*piece, window int, err error) {
	c := r.coord
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure := c.sched.TakeError(r.queue); failure != nil {
		return nil, 0, failure
	}
	arrived, r.arrived = r.arrived, nil
	return arrived, c.window(), nil
}

// window is how many pieces of a pass may be queued at once. The caller holds the lock.
func (c *Coordinator) window() int { return 16 + 4*c.sched.Slots() }

// submit queues a piece, with the rate of a position in the order of starting.
func (r *passRun) submit(number, position int, round uint32, bundle *sched.Bundle) (err error) {
	p := &piece{run: r}
	p.Task = sched.Task{
		Function: r.Function.Number(), Seq: uint64(number), Round: round, Speculative: true, Shallow: round == 0 && !r.Whole, Waiter: p,
		Bundle: bundle,
	}
	if p.Args, err = r.Args(number); err != nil {
		return err
	}
	if p.Rate, err = r.rate(position); err != nil {
		return err
	}
	if r.Locality != nil {
		p.Locality = r.Locality(number)
	}
	c := r.coord
	c.mu.Lock()
	defer c.mu.Unlock()
	p.Profile = cmp.Or(r.Profile, c.live.DefaultProfile)
	if !r.queue.Failed() {
		c.sched.Submit(r.queue, &p.Task)
	}
	return nil
}
