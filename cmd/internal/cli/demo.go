package cli

import (
	"os"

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
}

func demoCommand(demo Demo) *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Train on a generated click log, in a few seconds", Args: arguments(),
		Example: "  muster demo\n  muster demo --chaos",
	}
	chaos := cmd.Flags().Bool("chaos", false, "kill a worker, a server and the coordinator on the way")
	folder := cmd.Flags().String("out", "", "the job's folder, a `DIR` (default a new temporary one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if storage.Remote(*folder) {
			return setting.Invalid(
				"--out: the demo writes its data to the job's folder, which must be one of the file system, not %q", *folder)
		}
		out := console.New(cmd.OutOrStdout())
		defer out.EndProgress()
		config, inherited := job.Inherited()
		if !inherited {
			config = demo.Cluster
			config.Out = *folder
			if config.Out == "" {
				if config.Out, err = os.MkdirTemp("", "muster-demo-"); err != nil {
					return err
				}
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
