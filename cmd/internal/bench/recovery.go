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

// The timings come from the trainer's pulse, so looking more often would only take its cores.
const lookEvery = 10 * time.Millisecond

// recovery does harm to two endless jobs in turn: the demo's training with one copy of each partition, and steady pushes with two.
func recovery(o options, config job.Config) int {
	switch {
	case config.Role != "" && config.Cluster.Replicas > 1:
		return job.Run(config, pushSteadily(config.Out))
	case config.Role != "":
		return job.Run(config, trainOnClicks(config.Out))
	}
	// There must be a checkpoint to restore. How faults are detected is left as it is.
	config.Checkpoint.Every = time.Second
	var withCopies []figures
	copied, copiedOptions := config, o
	copied.Cluster.Replicas, copied.Cluster.Servers, copiedOptions.Servers = 2, 3, 3
	if code := underDrill(copiedOptions, copied, func(ctx context.Context, d drill) error {
		for range o.Repeats {
			pauses, err := d.runWithCopies(ctx)
			withCopies = append(withCopies, pauses)
			if err != nil {
				return err
			}
		}
		return nil
	}); code != 0 {
		return code
	}
	return underDrill(o, config, func(ctx context.Context, d drill) error {
		return o.report(ctx, d.folder, func() (figures, error) {
			result := withCopies[0]
			withCopies = withCopies[1:]
			return result, d.run(ctx, result)
		})
	})
}

// underDrill supervises a job in a folder of its own for as long as a drill takes.
func underDrill(o options, config job.Config, harm func(context.Context, drill) error) int {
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
	err = harm(ctx, drill{options: o, folder: folder})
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

// drill signals the nodes that the status in its own folder lists.
type drill struct {
	options
	folder string
}

func (d drill) run(ctx context.Context, result figures) (err error) {
	if result["killed_server_s"], err = d.kill(ctx, "ps"); err != nil {
		return err
	}
	if result["killed_coordinator_s"], err = d.kill(ctx, "coordinator"); err != nil {
		return err
	}
	return d.freeze(ctx, result)
}

// victim returns a node of a role once the job is training, has a checkpoint and is whole.
func (d drill) victim(ctx context.Context, role string) (pid int, err error) {
	err = await(ctx, "training and a checkpoint", lookEvery, func() bool {
		status, err := job.ReadStatus(d.folder)
		return err == nil && status.Checkpoint != "" && !readPulse(d.folder).Rose.IsZero()
	})
	if err != nil {
		return 0, err
	}
	status, err := d.awaitWhole(ctx, d.folder)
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
func (d drill) kill(ctx context.Context, role string) (float64, error) {
	pid, err := d.victim(ctx, role)
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return 0, fmt.Errorf("kill the %s: %w", role, err)
	}
	resumed := func(p pulse) bool { return p.Rose.After(killed) && p.Started.After(killed) }
	after, err := d.awaitPulse(ctx, "training after the death of the "+role, resumed)
	return after.Rose.Sub(killed).Seconds(), err
}

// freeze times the end of the epoch under way, for which the worker's closures must have run elsewhere.
// It also times the worker's being declared lost, which a closure that is not in a pass waits for.
func (d drill) freeze(ctx context.Context, result figures) error {
	// An epoch that has just begun is sure to give the worker closures.
	called := time.Now()
	before, err := d.awaitPulse(ctx, "an epoch", func(p pulse) bool { return p.EpochEnded.After(called) && p.EpochSeconds > 0 })
	if err != nil {
		return err
	}
	pid, err := d.victim(ctx, "worker")
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze a worker: %w", err)
	}
	frozen := time.Now()
	after, err := d.awaitPulse(ctx, "an epoch with a frozen worker", func(p pulse) bool { return p.EpochEnded.After(frozen) })
	if err == nil {
		err = await(ctx, "a frozen worker to be lost", lookEvery, func() bool {
			status, err := job.ReadStatus(d.folder)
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

func (d drill) awaitPulse(ctx context.Context, what string, wanted func(pulse) bool) (latest pulse, err error) {
	err = await(ctx, what, lookEvery, func() bool {
		latest = readPulse(d.folder)
		return wanted(latest)
	})
	return latest, err
}
