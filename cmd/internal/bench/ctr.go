package bench

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
	"github.com/muster/muster/worker"
)

var ctrLayers = []int{ctrInputs, 256, 128, 1}

type ctrArgs struct {
	Table   ps.Table
	Network ps.Dense
	Turn    turn
}

func ctr(o options, config job.Config) int {
	declare, set := registerTable(ctrWidth), registerSet()
	data := worker.NewResource(func(_ context.Context, seed uint64) ([]clickBatch, error) {
		return clickBatches(rand.New(rand.NewPCG(seed, 0)), pools*poolBatches), nil
	})
	models := freeList[*deepFM]{create: newDeepFM}
	step := closure.Register("bench.ctr", func(ctx context.Context, a ctrArgs) (none, error) {
		batches, err := data.Get(ctx, o.Seed)
		if err != nil {
			return none{}, err
		}
		model := models.take()
		defer models.give(model)
		return none{}, model.train(ctx, a, batches)
	})
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		random, model := rand.New(rand.NewPCG(o.Seed, 1)), newDeepFM()
		model.randomize(random)
		heldOut, l := clickBatches(random, 1)[0], &model.lookups[0]
		l.reset(heldOut.ids, ctrWidth)
		if o.HeldOut != "" {
			if err := heldOut.write(o.HeldOut); err != nil {
				return nil, fmt.Errorf("--held-out: %w", err)
			}
		}
		table, err := declare(ctx, c)
		if err != nil {
			return nil, err
		}
		weights, err := c.Dense(ctx, "network", len(model.weights), adagrad())
		if err != nil {
			return nil, err
		}
		if err := runOnce(ctx, c, set, setArgs{weights, model.weights}); err != nil {
			return nil, err
		}
		f := &feeder[ctrArgs]{options: o, c: c, f: step, args: func(t turn) ctrArgs { return ctrArgs{table, weights, t} }}
		return func() (figures, error) {
			result, err := f.rates(ctx, figures{"examples": tableBatch})
			if err != nil {
				return nil, err
			}
			result.addLimit("examples_per_s", products{tableBatch, ctrLayers, true}.limit(1+o.Closures*o.Steps/2))
			err = ps.Do(ctx, table.PullOp(&l.keys, l.rows), weights.PullOp(model.weights))
			result["held_out_log_loss"] = model.loss(l, heldOut)
			return result, err
		}, f.warmUp(ctx)
	})
}

func (m *deepFM) train(ctx context.Context, a ctrArgs, batches []clickBatch) error {
	ops := make([]ps.Op, 0, 4)
	for step := range a.Turn.Steps {
		l, batch := &m.lookups[step%2], batches[a.Turn.pooled(step)]
		l.reset(batch.ids, ctrWidth)
		if err := ps.Do(ctx, append(ops, a.Table.PullOp(&l.keys, l.rows), a.Network.PullOp(m.weights))...); err != nil {
			return err
		}
		m.loss(l, batch)
		m.differentiate(l)
		ops = append(ops[:0], a.Table.PushOp(&l.keys, l.grad), a.Network.PushOp(m.grad))
	}
	return ps.Do(ctx, ops...)
}
