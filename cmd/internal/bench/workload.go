package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/job"
)

// patience bounds every wait for the cluster.
const patience = 5 * time.Minute

type workload struct {
	// closures and steps are the defaults, or 0 where the flag does not apply.
	closures, steps int
	// run is called in every process. It must be the first to register the workload's closures: if importing
	// this package registered one, the programs that do not link it could not join a job of muster.
	run func(options, job.Config) (exitCode int)
}

var workloads = map[string]workload{
	"noop":      {closures: 10_000, run: noop},
	"roundtrip": {closures: 2000, run: roundtrip},
	"counter":   {closures: 4000, run: counter},
	"dense":     {closures: 60, steps: 1, run: dense},
	"sparse":    {closures: 80, steps: 20, run: sparse},
	"mlp":       {steps: 45, run: mlp},
	"ctr":       {closures: 40, steps: 10, run: ctr},
	"startup":   {run: startup},
	"recovery":  {run: recovery},
	"table":     {run: table},
	"serve":     {run: serving},
	"fresh":     {run: fresh},

	"python-noop": {closures: 10_000, run: pythonNoop},
	"torch":       {closures: 40, steps: 10, run: pythonTorch},
}

type (
	// A setup declares a workload's variables and warms up.
	setup    func(context.Context, *coordinator.Coordinator) (timedRun, error)
	timedRun func() (figures, error)
)

// measure runs the job whose coordinator repeats a timed run and prints the line.
func (o options) measure(config job.Config, prepare setup) int {
	return job.Run(config, func(ctx context.Context, c *coordinator.Coordinator) error {
		if c.Resumed() != "" {
			return errors.New("the job was restarted, so its figures would mean nothing")
		}
		if err := await(ctx, "the workers", time.Millisecond, func() bool { return c.Workers() >= o.Workers }); err != nil {
			return err
		}
		run, err := prepare(ctx, c)
		if err != nil {
			return err
		}
		return o.report(ctx, config.Out, run)
	})
}

func await(ctx context.Context, what string, every time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}

// none is the argument or result of a closure that has none.
type none struct{}

// turn says which batches a closure takes. Each worker of the peer reads a stream of its own.
// Here there are as many streams, and closures take turns at them.
type turn struct{ Stream, First, Steps int }

// feeder schedules one closure over and over.
type feeder[A any] struct {
	options
	c       *coordinator.Coordinator
	f       *closure.Func[A, none]
	args    func(turn) A
	routing []coordinator.Option
	// scheduled counts the closures of all runs.
	scheduled int
}

func (f *feeder[A]) warmUp(ctx context.Context) error {
	_, err := f.run(ctx, 4*f.Workers)
	return err
}

// run returns the seconds that some closures take to finish.
func (f *feeder[A]) run(ctx context.Context, closures int) (float64, error) {
	start := time.Now()
	for range closures {
		next := turn{Stream: f.scheduled % f.Workers, First: f.scheduled / f.Workers * f.Steps, Steps: f.Steps}
		if _, err := coordinator.Schedule(ctx, f.c, f.f, f.args(next), f.routing...); err != nil {
			return 0, err
		}
		f.scheduled++
	}
	err := f.c.Join(ctx)
	return time.Since(start).Seconds(), err
}

// rates times a run, and turns each amount per step into a rate.
func (f *feeder[A]) rates(ctx context.Context, perStep figures) (figures, error) {
	before := meter.LoopbackBytes()
	seconds, err := f.run(ctx, f.Closures)
	if err != nil {
		return nil, err
	}
	steps := float64(f.Closures * f.Steps)
	result := figures{
		"closures_per_s":          float64(f.Closures) / seconds,
		"steps_per_s":             steps / seconds,
		"loopback_bytes_per_step": (meter.LoopbackBytes() - before) / steps,
	}
	if !f.overTCP() {
		result["loopback_bytes_per_step"] = math.NaN()
	}
	for name, amount := range perStep {
		result[name+"_per_s"] = amount * steps / seconds
	}
	return result, nil
}

// freeList keeps the buffers of closures that have finished. Unlike a sync.Pool it never
// drops one, which would put the cost of a new one on the clock.
type freeList[T any] struct {
	create func() T
	mu     sync.Mutex
	free   []T
}

func (s *freeList[T]) take() T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.free) == 0 {
		return s.create()
	}
	last := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return last
}

func (s *freeList[T]) give(spare T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, spare)
}
