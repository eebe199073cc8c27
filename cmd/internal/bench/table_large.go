package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/ps"
)

const (
	largeRows = 10_000_000
	// rawRowBytes counts a row's weights and Adagrad's sums.
	rawRowBytes = 2 * 4 * tableWidth
	// The usual speed is taken for about as long as a checkpoint lasts.
	usualPerRow = 300 * time.Nanosecond
	// Between two of the checkpoints, one row in this many changes.
	changeOneIn = 100
)

// touch is one step's ids: Count of them, from First at intervals of Every, or else drawn evenly below Among.
type touch struct {
	Table                      ps.Table
	First, Every, Count, Among uint64
}

func (t touch) ids() []uint64 {
	ids, random := make([]uint64, t.Count), rand.New(rand.NewPCG(t.First, 0))
	for i := range ids {
		ids[i] = t.First + uint64(i)*t.Every
		if t.Among > 0 {
			ids[i] = random.Uint64N(t.Among)
		}
	}
	return ids
}

// registerTouch returns a closure that pulls and pushes some rows, and gives the seconds of the slower call.
func registerTouch() *closure.Func[touch, float64] {
	lookups := freeList[*lookup]{create: func() *lookup { return new(lookup) }}
	return closure.Register("bench.touch", func(ctx context.Context, t touch) (slowest float64, err error) {
		l := lookups.take()
		defer lookups.give(l)
		l.reset(t.ids(), tableWidth)
		// The rows are their own gradient.
		for _, op := range []ps.Op{t.Table.PullOp(&l.keys, l.rows), t.Table.PushOp(&l.keys, l.rows)} {
			start := time.Now()
			if err := ps.Do(ctx, op); err != nil {
				return 0, err
			}
			slowest = max(slowest, time.Since(start).Seconds())
		}
		return slowest, nil
	})
}

// beforeLoss is what the first coordinator leaves for the one that restores.
type beforeLoss struct {
	Figures figures
	Sample  []float32
	// Killed is in nanoseconds since 1970.
	Killed int64
}

type largeTable struct {
	options
	folder string
	c      *coordinator.Coordinator
	step   *closure.Func[touch, float64]
	table  ps.Table
	passes int
}

// table grows a table, trains and checkpoints it, kills its servers, and times the restore.
func table(o options, config job.Config) int {
	config.Checkpoint.Every = 0
	step := registerTouch()
	return job.Run(config, func(ctx context.Context, c *coordinator.Coordinator) (err error) {
		started, l := time.Now(), &largeTable{options: o, folder: config.Out, c: c, step: step}
		if l.table, err = c.Table(ctx, "embeddings", tableWidth, adagrad(), ps.Normal(0.01)); err != nil {
			return err
		}
		state := coordinator.NewKept[beforeLoss](c, "figures")
		before, found, err := state.Load()
		switch {
		case err != nil:
			return err
		case found:
			return o.report(ctx, l.folder, func() (figures, error) { return before.Figures, l.checkRestore(ctx, before, started) })
		case c.Resumed() != "":
			return errors.New("the job was restarted, so its figures would mean nothing")
		}
		before.Figures = figures{}
		for _, phase := range []func(context.Context, figures) error{l.grow, l.train, l.change} {
			if err := phase(ctx, before.Figures); err != nil {
				return err
			}
		}
		return l.loseServers(ctx, state, before)
	})
}

// pass returns the seconds of the slowest pull or push.
func (l *largeTable) pass(ctx context.Context, steps int, args func(step uint64) touch, stepped func()) (slowest float64, err error) {
	l.passes++
	err = coordinator.RunPass(ctx, l.c, coordinator.Pass{Name: "touch", Epoch: l.passes, Pieces: steps}, l.step,
		func(step int) touch { return args(uint64(step)) },
		func(_ int, seconds float64) {
			slowest = max(slowest, seconds)
			stepped()
		})
	return slowest, err
}

// sweep touches the table's rows at an interval.
func (l *largeTable) sweep(ctx context.Context, every int) (slowest float64, err error) {
	rows := (l.Rows + every - 1) / every
	return l.pass(ctx, (rows+batchIDs-1)/batchIDs, func(step uint64) touch {
		count := min(batchIDs, uint64(rows)-step*batchIDs)
		return touch{Table: l.table, First: step * batchIDs * uint64(every), Every: uint64(every), Count: count}
	}, func() {})
}

func (l *largeTable) grow(ctx context.Context, result figures) error {
	if err := await(ctx, "the workers", time.Millisecond, func() bool { return l.c.Workers() >= l.Workers }); err != nil {
		return err
	}
	start := time.Now()
	slowest, err := l.sweep(ctx, 1)
	result["grown_rows_per_s"], result["slowest_call_growing_ms"] = float64(l.Rows)/time.Since(start).Seconds(), 1000*slowest
	return err
}

// trainDuring returns the steps a second, and the slowest call's milliseconds, of training that lasts as long as other does.
func (l *largeTable) trainDuring(ctx context.Context, other func() error) (rate, slowestMs float64, err error) {
	var steps atomic.Int64
	var done atomic.Bool
	var training errgroup.Group
	training.Go(func() error {
		for !done.Load() {
			first := uint64(l.passes * stepsInPass)
			slowest, err := l.pass(ctx, stepsInPass, func(step uint64) touch {
				return touch{Table: l.table, First: first + step, Count: batchIDs, Among: uint64(l.Rows)}
			}, func() { steps.Add(1) })
			slowestMs = max(slowestMs, 1000*slowest)
			if err != nil {
				return err
			}
		}
		return nil
	})
	start := time.Now()
	err = other()
	rate = float64(steps.Load()) / time.Since(start).Seconds()
	done.Store(true)
	err = errors.Join(err, training.Wait())
	return rate, slowestMs, err
}

func (l *largeTable) train(ctx context.Context, result figures) (err error) {
	result["usual_steps_per_s"], result["slowest_call_usual_ms"], err = l.trainDuring(ctx, func() error {
		time.Sleep(time.Duration(l.Rows) * usualPerRow)
		return nil
	})
	if err != nil {
		return err
	}
	if result["memory_over_raw"], err = l.overRaw(ctx, "rss"); err != nil {
		return err
	}
	result["checkpoint_steps_per_s"], result["slowest_call_checkpoint_ms"], err = l.trainDuring(ctx, func() (err error) {
		result["checkpoint_training_s"], _, err = l.checkpoint(ctx)
		return err
	})
	result["checkpoint_speed_over_usual"] = result["checkpoint_steps_per_s"] / result["usual_steps_per_s"]
	return err
}

// change compares the second checkpoint, which is full when two are kept, with one after a few rows have changed.
func (l *largeTable) change(ctx context.Context, result figures) error {
	seconds, full, err := l.checkpoint(ctx)
	if err != nil {
		return err
	}
	if _, err := l.sweep(ctx, changeOneIn); err != nil {
		return err
	}
	deltaSeconds, delta, err := l.checkpoint(ctx)
	if err != nil {
		return err
	}
	result["full_mib"], result["full_mib_per_s"] = full, full/seconds
	result["delta_s"], result["delta_over_full"] = deltaSeconds, delta/full
	result["peak_memory_over_raw"], err = l.overRaw(ctx, "peak")
	return err
}

// checkpoint takes a checkpoint, and returns its seconds and MiB.
func (l *largeTable) checkpoint(ctx context.Context) (seconds, mib float64, err error) {
	start := time.Now()
	if err := l.c.Checkpoint(ctx); err != nil {
		return 0, 0, err
	}
	seconds = time.Since(start).Seconds()
	mib, err = newestCheckpointMiB(l.folder)
	return seconds, mib, err
}

func (l *largeTable) serverPIDs(ctx context.Context) (pids []int, err error) {
	status, err := l.awaitWhole(ctx, l.folder)
	for _, node := range status.Nodes {
		if node.Role == "ps" && node.PID > 0 {
			pids = append(pids, node.PID)
		}
	}
	return pids, err
}

// overRaw divides a figure of the servers' memory by the table's raw bytes.
func (l *largeTable) overRaw(ctx context.Context, figure string) (ratio float64, err error) {
	pids, err := l.serverPIDs(ctx)
	for _, pid := range pids {
		ratio += residentMiB(pid)[figure] * (1 << 20) / rawRowBytes / float64(l.Rows)
	}
	return ratio, err
}

// sample reads rows that have changed since the full checkpoint, and rows that have not.
func (l *largeTable) sample(ctx context.Context) ([]float32, error) {
	return l.table.Pull(ctx, touch{Count: batchIDs, Among: uint64(l.Rows)}.ids())
}

// loseServers kills the servers, and returns the error that makes the job restart.
func (l *largeTable) loseServers(ctx context.Context, state coordinator.State[beforeLoss], before beforeLoss) error {
	pids, err := l.serverPIDs(ctx)
	if err != nil {
		return err
	}
	if before.Sample, err = l.sample(ctx); err != nil {
		return err
	}
	before.Killed = time.Now().UnixNano()
	if err := state.Store(ctx, before); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			return fmt.Errorf("kill a server: %w", err)
		}
	}
	var lost error
	err = await(ctx, "the servers to be lost", lookEvery, func() bool {
		_, lost = l.table.Rows(ctx)
		return lost != nil
	})
	return errors.Join(lost, err)
}

// checkRestore times the restore from the kill, so the figure includes the start of the new processes.
func (l *largeTable) checkRestore(ctx context.Context, before beforeLoss, started time.Time) error {
	result := before.Figures
	result["restore_s"] = started.Sub(time.Unix(0, before.Killed)).Seconds()
	result["restore_mib_per_s"] = result["full_mib"] * (1 + result["delta_over_full"]) / result["restore_s"]
	rows, err := l.table.Rows(ctx)
	if err != nil {
		return err
	}
	sample, err := l.sample(ctx)
	if err != nil {
		return err
	}
	if int(rows) != l.Rows || !slices.Equal(sample, before.Sample) {
		return fmt.Errorf("the restored table, of %d rows, is not the one that was saved", rows)
	}
	if result["restored_peak_memory_over_raw"], err = l.overRaw(ctx, "peak"); err != nil {
		return err
	}
	return measureDisk(l.folder, result)
}
