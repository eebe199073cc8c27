package bench

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const (
	scorerName = "bench.idle"
	// The supervisor tells the coordinator in this variable when it began to start the cluster.
	launchVariable   = "MUSTER_BENCH_LAUNCH"
	roundtripWarmUps = 50
)

var profiles = map[string]coordinator.Profile{
	"cached":   {Cached: 1},
	"weighted": {Load: 1, Speed: 1, Cached: 1},
	"scorer":   {Scorer: scorerName},
}

func noop(o options, config job.Config) int {
	nothing := closure.Register("bench.noop", func(context.Context, none) (none, error) { return none{}, nil })
	var routing []coordinator.Option
	if o.Profile != "" {
		coordinator.RegisterScorer(scorerName, func(w coordinator.Candidate) (float64, bool) { return 1 - w.Load, true })
		config.Scheduling.Profiles = profiles
		routing = append(routing, coordinator.WithProfile(o.Profile), coordinator.WithLocality("bench"))
	}
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		f := &feeder[none]{options: o, c: c, f: nothing, args: func(turn) none { return none{} }, routing: routing}
		return func() (figures, error) { return f.rates(ctx, nil) }, f.warmUp(ctx)
	})
}

// registerFetch returns a function that schedules one closure and waits for its result.
func registerFetch() func(context.Context, *coordinator.Coordinator) error {
	one := closure.Register("bench.one", func(context.Context, none) (int, error) { return 1, nil })
	return func(ctx context.Context, c *coordinator.Coordinator) error {
		remote, err := coordinator.Schedule(ctx, c, one, none{})
		if err != nil {
			return err
		}
		result, err := remote.Fetch(ctx)
		if err == nil && result != 1 {
			return fmt.Errorf("a closure that returns 1 gave %d", result)
		}
		return err
	}
}

func roundtrip(o options, config job.Config) int {
	fetch := registerFetch()
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		sample := func(count int) (figures, error) {
			milliseconds := make([]float64, count)
			for i := range milliseconds {
				start := time.Now()
				if err := fetch(ctx, c); err != nil {
					return nil, err
				}
				milliseconds[i] = 1e3 * time.Since(start).Seconds()
			}
			return figures{"p50_ms": percentile(milliseconds, 50), "p99_ms": percentile(milliseconds, 99)}, nil
		}
		_, err := sample(roundtripWarmUps)
		return func() (figures, error) { return sample(o.Closures) }, err
	})
}

// startup times the first result, which includes the wait for every node to join.
// Its import_s ends when the coordinator's process has loaded.
func startup(o options, config job.Config) int {
	loaded := time.Now()
	if config.Role == "" {
		if err := os.Setenv(launchVariable, loaded.Format(time.RFC3339Nano)); err != nil {
			return complain(err, exitFailed)
		}
	}
	fetch := registerFetch()
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		launched, err := time.Parse(time.RFC3339Nano, os.Getenv(launchVariable))
		return func() (figures, error) {
			err := fetch(ctx, c)
			return figures{"import_s": loaded.Sub(launched).Seconds(), "first_result_s": time.Since(launched).Seconds()}, err
		}, err
	})
}

func counter(o options, config job.Config) int {
	add := closure.Register("bench.counter", func(ctx context.Context, total ps.Counter) (none, error) {
		return none{}, total.Add(ctx, 1)
	})
	return o.measure(config, func(ctx context.Context, c *coordinator.Coordinator) (timedRun, error) {
		total, err := c.Counter(ctx, "total")
		if err != nil {
			return nil, err
		}
		f := &feeder[ps.Counter]{options: o, c: c, f: add, args: func(turn) ps.Counter { return total }}
		return func() (figures, error) {
			result, err := f.rates(ctx, nil)
			if err != nil {
				return nil, err
			}
			counted, err := total.Value(ctx)
			result["miscount"] = float64(counted - int64(f.scheduled))
			return result, err
		}, f.warmUp(ctx)
	})
}
