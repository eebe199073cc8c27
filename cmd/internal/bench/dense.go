package bench

import (
	"context"
	"fmt"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/compute/kernel"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const (
	denseShards = 16
	denseRate   = 0.01
	// In dense and sparse, the gradient is this share of the weights.
	gradientShare = 0.01
)

func shardBytes() int { return 4 * shardFloats }

// denseGBPerStep counts a pull and a push of every shard.
func denseGBPerStep() float64 { return 2 * denseShards * float64(shardBytes()) / 1e9 }

type denseArgs struct {
	Shards []ps.Dense
	Steps  int
}

func dense(o options, config job.Config) int {
	buffers := freeList[[]float32]{create: func() []float32 { return make([]float32, shardFloats) }}
	step := closure.Register("bench.dense", func(ctx context.Context, a denseArgs) (none, error) {
		buffer := buffers.take()
		defer buffers.give(buffer)
		for i := range a.Steps * len(a.Shards) {
			shard := a.Shards[i%len(a.Shards)]
			if err := ps.Do(ctx, shard.PullOp(buffer)); err != nil {
				return none{}, err
			}
			kernel.Scale(buffer, buffer, gradientShare)
			if err := shard.Push(ctx, buffer); err != nil {
				return none{}, err
			}
		}
		return none{}, nil
	})
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		args := denseArgs{Steps: o.Steps}
		for i := range denseShards {
			shard, err := c.Dense(ctx, fmt.Sprint("shard-", i), shardFloats, ps.SGD(denseRate), ps.Constant(1))
			if err != nil {
				return nil, err
			}
			args.Shards = append(args.Shards, shard)
		}
		f := &feeder[denseArgs]{options: o, c: c, f: step, args: func(turn) denseArgs { return args }}
		return func() (figures, error) {
			result, err := f.rates(ctx, figures{"gb": denseGBPerStep()})
			if err != nil {
				return nil, err
			}
			last, err := args.Shards[denseShards-1].Pull(ctx)
			if err != nil {
				return nil, err
			}
			// Each step takes about a ten-thousandth off every weight.
			result["weight_lost"] = 1 - float64(last[shardFloats-1])
			result.addLimit("gb_per_s", copyLimit(o.Closures*o.Steps))
			if o.Transport != "tcp" {
				return result, nil
			}
			result["raw_tcp_gb_per_s"], err = rawTCP(ctx, o.Workers, (o.Closures*o.Steps+o.Workers-1)/o.Workers)
			result["share_of_raw_tcp"] = result["gb_per_s"] / result["raw_tcp_gb_per_s"]
			return result, err
		}, f.warmUp(ctx)
	})
}
