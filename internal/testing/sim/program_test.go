package sim

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/coord/sched"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/params/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
)

type mode int

const (
	byPasses mode = iota
	byRounds
	byHand
	modes
)

func (m mode) String() string { return [...]string{"passes", "rounds", "by hand"}[m] }

const (
	epochs = 2
	// An epoch's last round is partial.
	pieces, roundSize = 5, 3
	bundleSize        = 2
	pushesPerPiece    = 2
	columns           = epochs * pieces * pushesPerPiece
	// A row of the model holds a weight and an embedding.
	modelWidth = 1 + 2
)

// keys has one key of each partition.
var keys = func() []uint64 {
	found := make([]uint64, partitions)
	for key := uint64(1); slices.Contains(found, 0); key++ {
		found[compute.Partition(compute.HashKey(key), partitions)] = key
	}
	return found
}()

// keysOf leaves a partition out of some pushes, so that ledgers have gaps.
func keysOf(column int) []uint64 {
	return slices.DeleteFunc(slices.Clone(keys), func(key uint64) bool { return column%3 == 0 && key == keys[column/3%partitions] })
}

func rateOf(piece int) float32 { return 1 / float32(1+piece/roundSize) }

// program is the user's part of a coordinator.
type program struct {
	group uint64
	// tally has a column for every push of the job, to which that push alone adds its epoch's amount.
	tally *pb.Variable
	// model is a joint table whose gradients depend on its weights, and count takes one from every push.
	model, count *pb.Variable
	// scrap is what the closures of a queue that fails add to.
	scrap *pb.Variable
	// churn, whose rows are evicted, and the dense total are only in a program that publishes.
	churn, total *pb.Variable
	// amounts is the program's state: one for each epoch begun, which it draws at random.
	amounts []byte
}

// work is what a closure does, and a feed's closure may do several. One with no amount adds to scrap.
type work struct{ epoch, piece, amount byte }

func decodeWork(args []byte) (jobs []work) {
	for b := range slices.Chunk(args, 3) {
		jobs = append(jobs, work{b[0], b[1], b[2]})
	}
	return jobs
}

func (c *coordinator) closure(a *attempt, jobs []work) *fault.Error {
	for _, job := range jobs {
		if err := c.do(a, job); err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) do(a *attempt, job work) *fault.Error {
	if job.amount == 0 {
		if err := a.do(shardtest.Add(c.scrap, 1)); err != nil {
			return err
		} else if job.piece == 0 {
			return errClosure
		}
		return a.do(shardtest.Add(c.scrap, 1))
	}
	weights := make([]float32, len(keys)*modelWidth)
	if c.world.mode == byRounds {
		if err := a.do(shardtest.Floats(frame.Pull, c.model, keys, weights)); err != nil {
			return err
		}
	}
	for push := range pushesPerPiece {
		if c.world.closureFault {
			c.world.closureFault = false
			return errClosure
		}
		column := (int(job.epoch)*pieces+int(job.piece))*pushesPerPiece + push
		rows := keysOf(column)
		tally, gradient := make([]float32, len(rows)*columns), make([]float32, len(rows)*modelWidth)
		for i := range rows {
			tally[i*columns+column] = -float32(job.amount)
		}
		for i := range gradient {
			gradient[i] = weights[(i+column)%len(weights)]*float32(column*column+1) + 0.1
		}
		toTally, toModel := shardtest.Floats(frame.Push, c.tally, rows, tally), shardtest.Floats(frame.Push, c.model, rows, gradient)
		if err := a.do(append(c.publishedOps(column, rows), shardtest.Add(c.count, 1), toTally, toModel)...); err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) declare() (err error) {
	if c.world.grouped {
		if c.group, err = c.manager.OpenGroup(ctx, 0, "trial"); err != nil {
			return err
		}
	}
	c.tally = &pb.Variable{Name: "tally", Kind: pb.Variable_TABLE, Size: columns, Optimizer: &pb.Optimizer{Kind: pb.Optimizer_SGD, Rate: 1}}
	normal := &pb.Init{Kind: pb.Init_NORMAL, Scale: 1}
	momentum := &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 0.01, Beta1: 0.9}
	rowwise := &pb.Optimizer{Kind: pb.Optimizer_ROWWISE_ADAGRAD, Rate: 0.1, Epsilon: 1e-7}
	c.model = &pb.Variable{Name: "model", Kind: pb.Variable_TABLE, Size: modelWidth, Parts: []*pb.Variable{
		{Name: "weight", Kind: pb.Variable_TABLE, Size: 1, Init: normal, Optimizer: momentum},
		{Name: "embedding", Kind: pb.Variable_TABLE, Size: modelWidth - 1, Init: normal, Optimizer: rowwise},
	}}
	c.count, c.scrap = &pb.Variable{Name: "count", Kind: pb.Variable_COUNTER}, &pb.Variable{Name: "scrap", Kind: pb.Variable_COUNTER}
	for _, v := range []**pb.Variable{&c.tally, &c.model, &c.count, &c.scrap} {
		(*v).Group = c.group
		if *v, err = c.manager.Declare(ctx, *v); err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) key(name string) recovery.Key { return recovery.Key{Group: c.group, Name: name} }

var keptKey = recovery.Key{Name: "trials", Kept: true}

func (c *coordinator) train() error {
	if err := c.declare(); err != nil {
		return err
	}
	if c.world.publishing {
		return c.followAndPublish()
	}
	if c.world.following {
		return c.follow()
	}
	c.world.checkTwins(c)
	c.amounts, _ = c.manager.Load(c.key("amounts"))
	if c.world.mode == byHand {
		return c.trainByHand()
	}
	for {
		if begun := len(c.amounts); begun > 0 {
			if err := c.pass(byte(begun-1), c.amounts[begun-1]); err != nil {
				return err
			}
			if err := c.endEpoch(); err != nil || begun == epochs {
				return err
			}
		}
		if err := c.storeAmount(c.drawAmount()); err != nil {
			return err
		}
	}
}

func (c *coordinator) drawAmount() byte { return byte(1 + c.world.random.IntN(255)) }

func (c *coordinator) storeAmount(amount byte) error {
	c.amounts = append(slices.Clip(c.amounts), amount)
	return c.manager.Store(ctx, c.key("amounts"), c.amounts)
}

// endEpoch may save the twins, and may run a group that records something which must never roll back.
func (c *coordinator) endEpoch() error {
	if c.world.saving {
		if err := c.manager.Save(ctx, c.group); err != nil {
			return err
		}
	}
	if !c.world.grouped {
		return nil
	}
	group, err := c.manager.OpenGroup(ctx, c.group, "inner")
	if err != nil {
		return err
	}
	trials, _ := c.manager.Load(keptKey)
	if err := c.manager.Store(ctx, keptKey, append(slices.Clip(trials), 1)); err != nil {
		return err
	}
	if c.newest() {
		c.world.promised.trials = len(trials) + 1
	}
	return c.manager.CloseGroup(ctx, group)
}

type completions int

func (s *completions) Settle([]byte, *fault.Error) { *s++ }

// run schedules some pieces and joins them.
func (c *coordinator) run(q *sched.Queue, job work, numbers []int, shape func(piece int, t *sched.Task)) error {
	var completed completions
	for _, piece := range numbers {
		t := &sched.Task{Args: []byte{job.epoch, byte(piece), job.amount}, Rate: rateOf(piece), Waiter: &completed}
		shape(piece, t)
		c.sched.Submit(q, t)
	}
	c.wait(func() bool { return q.Empty() && c.sched.Fenced(q) })
	if int(completed) != len(numbers) {
		c.world.failf("%d closures completed %d times", len(numbers), completed)
	}
	if err := c.sched.TakeError(q); err != nil {
		return err
	}
	return nil
}

func (c *coordinator) pass(epoch, amount byte) error {
	stream := ledger.Stream{Group: c.group, ID: compute.HashName("train", uint64(epoch))}
	q := c.sched.Open(stream, func() {})
	defer c.sched.Close(q)
	var bundles []*sched.Bundle
	run := func(due []int, round uint32) error {
		return c.run(q, work{epoch: epoch, amount: amount}, due, func(piece int, t *sched.Task) {
			t.Seq, t.Round, t.Speculative = uint64(piece), round, true
			if bundles != nil {
				t.Bundle = bundles[piece/bundleSize]
			}
		})
	}
	if c.world.mode == byPasses {
		skipped := func(piece int) bool { return c.manager.Finished(stream).Has(uint64(piece)) && !c.world.rerunWhole }
		due := slices.DeleteFunc(allPieces(), skipped)
		bundles = c.arrange(q, epoch, due)
		return run(due, 0)
	}
	last := c.manager.LastCommit(stream)
	bundles = c.arrange(q, epoch, allPieces()[last.GetEnd():])
	for round, first := last.GetRound()+1, int(last.GetEnd()); first < pieces; round, first = round+1, first+roundSize {
		end := min(first+roundSize, pieces)
		if err := run(allPieces()[first:end], round); err != nil {
			return err
		}
		if err := c.manager.Commit(ctx, stream, &pb.Commit{Round: round, Rate: rateOf(first), End: uint64(end)}); err != nil {
			return err
		}
	}
	return nil
}

// arrange has every other epoch run by bundles.
func (c *coordinator) arrange(q *sched.Queue, epoch byte, due []int) []*sched.Bundle {
	if epoch%2 == 0 {
		return nil
	}
	bundles := []*sched.Bundle{{Key: "a"}, {Key: "b"}, {Key: "c"}}
	for _, piece := range due {
		bundles[piece/bundleSize].Pieces++
	}
	c.sched.Arrange(q, &sched.Arrangement{Bundles: bundles, Ordered: true})
	return bundles
}

func allPieces() []int { return []int{0, 1, 2, 3, 4} }

// trainByHand joins each epoch, stores its progress, and asks for a checkpoint.
func (c *coordinator) trainByHand() error {
	q, seq := c.sched.Open(ledger.QueueOf(c.group, c.generation, 1), func() {}), uint64(0)
	shape := func(_ int, t *sched.Task) {
		t.Seq, t.Era = seq, c.manager.Era()
		seq++
	}
	for len(c.amounts) < epochs {
		job := work{epoch: byte(len(c.amounts)), amount: c.drawAmount()}
		if err := c.run(q, job, allPieces(), shape); err != nil {
			return err
		}
		if err := c.failOnPurpose(q, shape); err != nil {
			return err
		}
		if err := c.storeAmount(job.amount); err != nil {
			return err
		}
		c.checkpoint(true)
	}
	return nil
}

// failOnPurpose notes what scrap holds when a queue's error is returned. Nothing may change it afterwards.
func (c *coordinator) failOnPurpose(q *sched.Queue, shape func(int, *sched.Task)) error {
	err := c.run(q, work{}, []int{0, 1, 2}, shape)
	if failure, _ := errors.AsType[*fault.Error](err); failure == nil {
		return errors.New("a closure's error was lost")
	} else if failure.Message != errClosure.Message {
		return err
	}
	scrap := []int64{0}
	if err := c.peek(shardtest.Count(c.scrap, scrap)); err != nil {
		return err
	}
	return c.manager.Store(ctx, c.key("scrap"), []byte{byte(scrap[0])})
}
