package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/internal/demo"
	"github.com/muster/muster/job"
)

// The timings come from the trainer's progress, so looking more often would only take its cores.
const lookEvery = 10 * time.Millisecond

// recovery injects faults into two endless jobs in turn: steady pushes with two copies of each partition, and the demo's
// training with one.
func recovery(o options, config job.Config) int {
	switch {
	case config.Role != "" && config.Cluster.Replicas > 1:
		return job.Run(config, pushSteadily(config.Out))
	case config.Role != "":
		return job.Run(config, trainOnClicks(config.Out))
	}
	// There must be a checkpoint to restore. Fault detection keeps its defaults.
	config.Checkpoint.Every = time.Second
	var withCopies []figures
	copied, copiedOptions := config, o
	copied.Cluster.Replicas, copied.Cluster.Servers, copiedOptions.Servers = 2, 3, 3
	if code := withFaults(copiedOptions, copied, func(ctx context.Context, in injector) error {
		for range o.Repeats {
			pauses, err := in.runWithCopies(ctx)
			withCopies = append(withCopies, pauses)
			if err != nil {
				return err
			}
		}
		return nil
	}); code != 0 {
		return code
	}
	return withFaults(o, config, func(ctx context.Context, in injector) error {
		return o.report(ctx, in.folder, func() (figures, error) {
			result := withCopies[0]
			withCopies = withCopies[1:]
			return result, in.run(ctx, result)
		})
	})
}

// withFaults supervises a job in a folder of its own until inject returns.
func withFaults(o options, config job.Config, inject func(context.Context, injector) error) int {
	folder, err := os.MkdirTemp("", "muster-bench-")
	if err != nil {
		return complain(err, exitFailed)
	}
	defer os.RemoveAll(folder)
	config.Out = folder
	if config.Cluster.Replicas == 1 {
		if err := demo.WriteTrainingLog(filepath.Join(folder, clickFile), clickRows); err != nil {
			return complain(err, exitFailed)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ended := make(chan int, 1)
	go func() {
		ended <- job.Run(config, nil)
		cancel()
	}()
	err = inject(ctx, injector{options: o, folder: folder})
	if ctx.Err() != nil {
		// The job has said why it ended.
		return max(<-ended, exitFailed)
	}
	if err = errors.Join(err, job.Stop(context.Background(), folder)); err != nil {
		return complain(err, exitFailed)
	}
	<-ended
	return 0
}

// injector signals the nodes that the status in its own folder lists.
type injector struct {
	options
	folder string
}

func (in injector) run(ctx context.Context, result figures) (err error) {
	if result["killed_server_s"], err = in.kill(ctx, "ps"); err != nil {
		return err
	}
	if result["killed_coordinator_s"], err = in.kill(ctx, "coordinator"); err != nil {
		return err
	}
	return in.freeze(ctx, result)
}

// victim returns a node of a role once the job is training, has a checkpoint and is whole.
func (in injector) victim(ctx context.Context, role string) (pid int, err error) {
	err = await(ctx, "training and a checkpoint", lookEvery, func() bool {
		status, err := job.ReadStatus(in.folder)
		return err == nil && status.Checkpoint != "" && !readProgress(in.folder).Rose.IsZero()
	})
	if err != nil {
		return 0, err
	}
	status, err := in.awaitWhole(ctx, in.folder)
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(status.Nodes, func(n job.Node) bool { return n.Role == role && n.PID > 0 })
	if at < 0 {
		return 0, fmt.Errorf("the status lists no %s", role)
	}
	return status.Nodes[at].PID, nil
}

// kill returns the seconds until a new coordinator has seen the count of examples rise.
// The trainer reads that count five times a second, so the figure is up to 0.2 s too high.
func (in injector) kill(ctx context.Context, role string) (float64, error) {
	pid, err := in.victim(ctx, role)
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return 0, fmt.Errorf("kill the %s: %w", role, err)
	}
	resumed := func(p progress) bool { return p.Rose.After(killed) && p.Started.After(killed) }
	after, err := in.awaitProgress(ctx, "training after the death of the "+role, resumed)
	return after.Rose.Sub(killed).Seconds(), err
}

// freeze times the end of the epoch under way, for which the worker's closures must have run elsewhere.
// It also times how long the worker takes to be declared lost, since a closure outside a pass has to wait for that.
func (in injector) freeze(ctx context.Context, result figures) error {
	// An epoch that has just begun is sure to give the worker closures.
	called := time.Now()
	before, err := in.awaitProgress(ctx, "an epoch", func(p progress) bool { return p.EpochEnded.After(called) && p.EpochSeconds > 0 })
	if err != nil {
		return err
	}
	pid, err := in.victim(ctx, "worker")
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze a worker: %w", err)
	}
	frozen := time.Now()
	after, err := in.awaitProgress(ctx, "an epoch with a frozen worker", func(p progress) bool { return p.EpochEnded.After(frozen) })
	if err == nil {
		err = await(ctx, "a frozen worker to be lost", lookEvery, func() bool {
			status, err := job.ReadStatus(in.folder)
			return err == nil && !slices.ContainsFunc(status.Nodes, func(n job.Node) bool { return n.PID == pid })
		})
	}
	result["frozen_worker_lost_s"] = time.Since(frozen).Seconds()
	result["frozen_worker_s"], result["usual_epoch_s"] = after.EpochEnded.Sub(frozen).Seconds(), before.EpochSeconds
	if ctx.Err() != nil {
		// The supervisor has ended its nodes.
		return err
	}
	return errors.Join(err, syscall.Kill(pid, syscall.SIGCONT))
}

func (in injector) awaitProgress(ctx context.Context, what string, wanted func(progress) bool) (latest progress, err error) {
	err = await(ctx, what, lookEvery, func() bool {
		latest = readProgress(in.folder)
		return wanted(latest)
	})
	return latest, err
}
