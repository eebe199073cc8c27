package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/internal/console"
	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train"
)

// Demo is the job that "muster demo" runs.
type Demo struct {
	Cluster job.Config
	Program func(folder string, chaos bool, out *console.Console, observer train.Observer) job.Program
	// Follow is the demo of a stream, which starts commands of its own in a folder.
	Follow func(ctx context.Context, folder string, out *console.Console) error
}

func demoCommand(demo Demo) *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Train on a generated click log, in a few seconds", Args: arguments(),
		Example: "  muster demo\n  muster demo --chaos\n  muster demo --follow",
	}
	chaos := cmd.Flags().Bool("chaos", false, "kill a worker, a server and the coordinator on the way")
	follow := cmd.Flags().Bool("follow", false, "learn from a stream whose tastes shift, serve the model meanwhile, and kill a server")
	cmd.MarkFlagsMutuallyExclusive("chaos", "follow")
	folder := cmd.Flags().String("out", "", "the job's folder, a `DIR` (default a new temporary one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if storage.Remote(*folder) {
			return setting.Invalid(
				"--out: the demo writes its data to the job's folder, which must be one of the file system, not %q", *folder)
		}
		out := console.New(cmd.OutOrStdout())
		defer out.EndProgress()
		if *follow {
			return demo.follow(cmd.Context(), *folder, out)
		}
		config, inherited := job.Inherited()
		if !inherited {
			config = demo.Cluster
			if config.Out, err = demoFolder(*folder); err != nil {
				return err
			}
			out.Line("training on a generated click log in %s, with a coordinator, %d workers and %d parameter servers",
				config.Out, config.Cluster.Workers, config.Cluster.Servers)
			announceDashboard(out)
		}
		code := job.Run(config, demo.Program(config.Out, *chaos, out, narrate(out)))
		// A demo that succeeds offers the dashboard itself, among its last lines.
		if !inherited && code != 0 {
			offerDashboard(out, config.Out, code)
		}
		return exit(code)
	}
	return cmd
}

func demoFolder(named string) (string, error) {
	if named != "" {
		return named, nil
	}
	return os.MkdirTemp("", "muster-demo-")
}

// follow ends the demo's commands before it obeys a signal.
func (demo Demo) follow(ctx context.Context, named string, out *console.Console) error {
	folder, err := demoFolder(named)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err = demo.Follow(ctx, folder, out)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
