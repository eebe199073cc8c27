package bench

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/worker"
)

type sparseArgs struct {
	Table ps.Table
	Turn  turn
}

func sparse(o options, config job.Config) int {
	declare := registerTable(tableWidth)
	data := worker.NewResource(func(_ context.Context, seed uint64) ([][]uint64, error) {
		return sparseBatches(seed, pools*poolBatches), nil
	})
	trainers := freeList[*sparseTrainer]{create: newSparseTrainer}
	step := closure.Register("bench.sparse", func(ctx context.Context, a sparseArgs) (none, error) {
		batches, err := data.Get(ctx, o.Seed)
		if err != nil {
			return none{}, err
		}
		trainer := trainers.take()
		defer trainers.give(trainer)
		return none{}, trainer.train(ctx, a, batches)
	})
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		table, err := declare(ctx, c)
		if err != nil {
			return nil, err
		}
		f := &feeder[sparseArgs]{options: o, c: c, f: step, args: func(t turn) sparseArgs { return sparseArgs{table, t} }}
		return func() (figures, error) { return f.rates(ctx, figures{"ids": batchIDs}) }, f.warmUp(ctx)
	})
}

func sparseBatches(seed uint64, count int) [][]uint64 {
	weights, random := newZipf(), rand.New(rand.NewPCG(seed, 0))
	batches := make([][]uint64, count)
	for b := range batches {
		batches[b] = weights.ranks(random)
		for i, rank := range batches[b] {
			batches[b][i] = rowOf(rank)
		}
	}
	return batches
}

type sparseTrainer struct {
	// One lookup is pushed while the other is pulled.
	lookups [2]lookup
	// spread holds one row for each id of a chunk. A chunk is small enough for the L1 cache.
	spread []float32
}

// newSparseTrainer gives both lookups the same rows and gradients, so that a step touches half the memory. A batch's rows are used
// before the next pull, and its gradients are sent before the next are computed.
func newSparseTrainer() *sparseTrainer {
	shared := lookup{rows: make([]float32, batchIDs*tableWidth), grad: make([]float32, batchIDs*tableWidth)}
	return &sparseTrainer{lookups: [2]lookup{shared, shared}, spread: make([]float32, 256*tableWidth)}
}

func (t *sparseTrainer) train(ctx context.Context, a sparseArgs, batches [][]uint64) error {
	ops := make([]ps.Op, 0, 2)
	for step := range a.Turn.Steps {
		l := &t.lookups[step%2]
		l.reset(batches[a.Turn.pooled(step)], tableWidth)
		if err := ps.Do(ctx, append(ops, a.Table.PullOp(&l.keys, l.rows))...); err != nil {
			return err
		}
		t.differentiate(l)
		ops = append(ops[:0], a.Table.PushOp(&l.keys, l.grad))
	}
	return ps.Do(ctx, ops...)
}

// differentiate gives every id its row, scales that, and sums the results for each distinct id.
func (t *sparseTrainer) differentiate(l *lookup) {
	clear(l.grad)
	for index := range slices.Chunk(l.index(), len(t.spread)/tableWidth) {
		spread := t.spread[:len(index)*tableWidth]
		kernel.Gather(spread, l.rows, index, tableWidth)
		kernel.Scale(spread, spread, gradientShare)
		kernel.ScatterAdd(l.grad, spread, index, tableWidth)
	}
}
