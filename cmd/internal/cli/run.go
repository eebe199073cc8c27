package cli

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/cmd/internal/jobfile"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

const (
	runFolder   = "muster-out"
	sweepFolder = "muster-sweep"
	tryUsage    = "try each value of a key, as `KEY=V1,V2,...`, or draw from KEY=MIN..MAX[:log]; may be repeated"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [JOB.yaml]",
		Short: "Train on a supervised local cluster; run it again to resume",
		Example: `  muster run --train clicks.csv --label clicked
  muster run --train 'logs/*.tsv.gz' --test later.tsv --label 1 --model deepfm --workers 4 --out clicks
  muster run job.yaml --set train.learning_rate=0.02
  muster run --role worker --join 10.0.0.1:7000 --secret-file secret`,
	}
	return trainingCommand(cmd, launcher{fallback: runFolder}, allFlags)
}

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep [JOB.yaml]",
		Short: "Try settings side by side, rank them on held-out rows and keep the best model",
		Example: `  muster sweep --train clicks.csv --label clicked --try model.type=linear,deepfm --try train.learning_rate=0.01,0.05
  muster sweep job.yaml --try train.learning_rate=0.001..0.5:log --set sweep.trials=30`,
	}
	cmd.Flags().StringArray("try", nil, tryUsage)
	return trainingCommand(cmd, launcher{fallback: sweepFolder, sweeps: true}, allFlags)
}

// Coordinator returns the command that runs a job on workers and servers which are started apart from it.
func Coordinator() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "coordinator [JOB.yaml]",
		Short: "Run a training job, or a sweep, on workers and servers that join it. Start it again when it exits with the restart code.",
		Example: `  coordinator --train clicks.csv --label clicked --out /shared/clicks --listen 10.0.0.1:7000 --ps 2
  while coordinator job.yaml --listen 10.0.0.1:7000 --ps 2; [ $? -eq 138 ]; do :; done`,
	}
	cmd.Flags().StringArray("try", nil, tryUsage)
	trainingCommand(cmd, launcher{fallback: runFolder, role: pb.RoleCoordinator}, flagsFor(setting.Coordinator))
	// It is accepted so that one list of flags serves both this and muster run.
	cmd.Flags().Lookup("workers").Hidden = true
	return cmd
}

// launcher holds what differs between the commands that train.
type launcher struct {
	// role is played if neither a flag nor a scheduler gives one, and fallback is the folder if the user names none.
	role, fallback string
	sweeps         bool
}

func trainingCommand(cmd *cobra.Command, l launcher, filter flagFilter) *cobra.Command {
	flags := addJobFlags(cmd, filter)
	cmd.Flags().Lookup("out").Usage = fmt.Sprintf("the job's folder, a `DIR`; use it again to resume (default %s)", l.fallback)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		err := arguments("[JOB.yaml]")(cmd, args)
		if err != nil && cmd.Flags().Changed("train") {
			return fmt.Errorf("%w: put a glob in quotes, or give --train for each file", err)
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return l.run(flags, args, console.New(cmd.OutOrStdout()))
	}
	return cmd
}

// run resolves the settings and plays the process's role. A supervisor's child resolves nothing, as it is handed the result.
func (l launcher) run(flags clusterFlags, args []string, out *console.Console) exit {
	if config, inherited := job.Inherited(); inherited {
		return l.runChild(config, out)
	}
	src, err := flags.source(args)
	if err != nil {
		return refuse(job.Config{Out: flags.config.Out}, err)
	}
	config, start, err := l.prepare(src)
	if err != nil {
		return refuse(config, err)
	}
	if !leads(config.Role) {
		return exit(job.Run(config, nil))
	}
	if config.Out == "" {
		config.Out = l.fallback
		out.Line("the job's folder is %s; --out names another", config.Out)
	}
	if l.role == "" {
		announceDashboardOf(config, out)
	}
	var code int
	if config.Role == "" {
		code = launch.RunCluster(launch.Config(config), start.ForChildren())
	} else {
		code = job.Run(config, l.program(start, config.Out, out))
	}
	offerDashboard(out, config.Out, code)
	if isStop(code) {
		out.Line("stopped; the same command resumes the job")
	}
	return exit(code)
}

func (l launcher) runChild(config job.Config, out *console.Console) exit {
	if config.Role != pb.RoleCoordinator {
		return exit(job.Run(config, nil))
	}
	start, err := jobfile.Inherit(launch.InheritedExtra(), config.Out)
	if err != nil {
		return refuse(config, err)
	}
	announceDashboardOf(config, out)
	return exit(job.Run(config, l.program(start, config.Out, out)))
}

// isStop reports whether a job's exit code is that of a stop, which no restart code may be.
func isStop(code int) bool {
	const signalled = 128
	return slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM}, syscall.Signal(code-signalled))
}

func (l launcher) program(start *jobfile.Start, folder string, out *console.Console) job.Program {
	settings := start.Settings
	return func(ctx context.Context, c *coordinator.Coordinator) error {
		live, stop := start.Follow(ctx, folder, c.Logger())
		defer stop()
		defer out.EndProgress()
		j := train.Job{Config: settings.Trainer, Out: folder, Observer: narrate(out)}
		j.LearningRate, j.Publish = live.LearningRate, live.Publish
		switch hasTrials := len(settings.Sweep.Try) > 0; {
		case hasTrials && (l.sweeps || l.role == pb.RoleCoordinator):
			return narratedSweep(j, settings, out).Run(ctx, c)
		case hasTrials:
			out.Line("the sweep section is for muster sweep: this trains one model")
		}
		// A sweep may have had this folder before.
		job.Report(ctx, func(s *job.Status) { s.Trials = nil })
		return j.Run(ctx, c)
	}
}
